"""What is stored of a table's reading, and all that follows it: own rows, old runs and ONNX."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import onnxruntime
import pytest
from helpers.table_reading import plain, trained

from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import load_dataset
from mlpx.nn.backends.onnx_graph import Graph
from mlpx.runs import migrations

DRAW, ROWS = np.random.default_rng(0), np.arange(120)
COLUMNS = {
    "age": np.where(ROWS % 12, DRAW.integers(18, 90, 120), 999),
    "share": [f"{n % 50}%" for n in ROWS],
    "engine": [f"{900 + n * 7} CC" for n in ROWS],
    "born": [f"{1 + n % 28}/03/{40 + n % 55}" if n % 9 else "31/12/9999" for n in ROWS],
    "wait": [f"{n % 4} days 0{n % 7}:10:00" for n in ROWS],
    "region": np.resize(["north", "north", "nOrth", "South", "void"], 120),
    "member": np.resize(["True", "False"], 120),
    "shop_code": ROWS % 13,
    "rooms": np.resize(["1", "2", "3"] * 10 + ["4+"], 120),
    "name": [f"person {n}" for n in ROWS],
    "visit": np.resize(["2024-01-31", "2024-02-01"], 120),
    "person": ROWS // 3,
    "height": DRAW.normal(size=120),
    "late": np.where(ROWS % 11, 1, 2),
    "weight": 1 + ROWS % 3,
    "y": np.where(ROWS % 11, DRAW.normal(9, 1, 120).round(2), -999),
}
SETTINGS = {
    "ignore": ("visit", "person", "height"),
    "weight": "weight",
    "missing": {"region": ("void",), "engine": ("907",)},
}
FORMAT_1 = ("name", "kind", "missing", "reason", "convention")


def contents(source):
    rows = source.rows
    columns = rows.features | source.ignored | {"y": rows.targets[0], "weight": rows.weights}
    described = source.schema, source.notes, source.warnings, source.spellings, list(rows.lines)
    return {name: plain(values) for name, values in columns.items()}, described


def test_a_stored_schema_gives_the_dataset_that_was_trained_on():
    read = trained(COLUMNS, **SETTINGS)
    schema = read.encoder.schema
    assert [c.type for c in schema.features if c.name == "late"] == ["ignored"]
    # Nothing is decided anew, so the setting that decided it no longer matters.
    again = load_dataset(replace(read.settings, find_markers=False), "auto", schema)
    assert contents(again) == contents(read.dataset)


def test_unused_columns_keep_their_categories_and_dates():
    read = trained(COLUMNS, **SETTINGS)
    assert list(read.dataset.ignored) == ["member", "visit", "person"]
    assert plain(read.dataset.ignored["person"])[2:4] == ["0", "1"]
    assert np.ptp(read.dataset.ignored["visit"]) == 86_400
    assert set(read.encoder.vocabularies) == {"region", "member", "shop_code", "rooms"}
    assert "person 1" not in str(read.encoder.to_json())
    assert list(read.later(**COLUMNS)[0].lines) == list(ROWS + 1)


def test_the_order_of_columns_changes_no_bit():
    inputs = []
    for names in (list(COLUMNS), DRAW.permutation(list(COLUMNS)).tolist()):
        read = trained({name: COLUMNS[name] for name in names}, **SETTINGS)
        inputs.append(np.hstack(read.encoder.encode(read.dataset.rows, ROWS)))
    np.testing.assert_array_equal(*inputs)


def as_format_1(encoder):
    stored = encoder.to_json()
    for key in ("features", "targets"):
        stored["layout"][key] = [{f: c[f] for f in FORMAT_1} for c in stored["layout"][key]]
    del stored["layout"]["split_by"]
    data = {"scheme": {"group": None, "clock": []}, "migrated": {"literal": False}}
    record = {"config": {"task": {"threshold": None}}, "data": data}
    return TableEncoder.from_json(migrations.encoder(stored, record))


@pytest.mark.parametrize(
    ("cells", "later", "value"),
    [
        ([30, 45], "30%", 0.3),
        (COLUMNS["age"], "999", 999),
        (["1950-01-31", "2000-01-01"], "25/01/65 09:00 EST", datetime(2065, 1, 25, 9)),
        (["1950-01-31", "2000-01-01"], "1753-01-01", datetime(1753, 1, 1)),
    ],
    ids=range(4),
)
def test_a_schema_of_format_1_reads_as_it_did(cells, later, value):
    read = trained(cells)
    if isinstance(value, datetime):
        value = (value - datetime(1970, 1, 1)).total_seconds()
    assert read.reads([later], as_format_1(read.encoder)) == [value]


def test_a_schema_of_format_1_keeps_its_categories_and_labelled_rows():
    labels = ["Yes", "yes", "No", "NA"] * 3
    read = trained(
        {"c": ["north", "south"] * 6, "x": ["1.5", "2", "NA"] * 4, "y": labels}, find_markers=False
    )
    old = as_format_1(read.encoder)
    assert plain(load_dataset(read.settings, "auto", old.schema).rows.targets[0]) == labels
    rows, _ = read.later(old, c=["North"], x=[1])
    assert old.encode(rows, ROWS[:1])[1].tolist() == [[0]]


def test_the_onnx_graph_encodes_as_prediction_does():
    read = trained(COLUMNS, **SETTINGS)
    encoder, graph = read.encoder, Graph(set(COLUMNS))
    numbers, codes = encoder.onnx_inputs(graph, read.settings)
    graph.output("numbers", numbers, encoder.widths[0])
    graph.output("codes", codes, len(encoder.widths[2]))
    session = onnxruntime.InferenceSession(graph.model({}).SerializeToString())
    born = np.array(["9999-12-31", "1753-01-01", "0001-01-01", "1965-02-01"], "datetime64[us]")
    later = {
        "age": np.array([999, 30, np.nan, 907]),
        "share": np.array([0.3, 0.1, 0, 0.2]),
        "engine": np.array([999.0, 907, 1000, 1200]),
        "born": born,
        "wait": np.array([0, 60, 90_000, -5], "timedelta64[s]").astype("timedelta64[us]"),
        "region": np.array(["NORTH", "nOrth", "south", "Void"], object),
        "member": np.array(["1", "0.0", "FALSE", "maybe"], object),
        "shop_code": np.array(["1", "12.0", "99", "0"], object),
        "rooms": np.array(["1", "4+", "true", ""], object),
    }
    rows, _ = read.later(**{n: list(v) if v.dtype == object else v for n, v in later.items()})
    feed = later | {name: later[name].astype(np.int64) / 1e6 for name in ("born", "wait")}
    wanted = encoder.encode(rows, ROWS[:4])
    for found, expected in zip(session.run(None, feed), wanted, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
