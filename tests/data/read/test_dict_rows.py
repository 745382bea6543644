"""Rows that come as dicts are read as a table's are, and each as if it came alone."""

import datetime as dt
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import SMALL, train
from helpers.sample_data import churn, customers, table

import mlpx
from mlpx.data.read.dict_rows import RowError, _flattened

pytestmark = pytest.mark.filterwarnings("ignore::mlpx.warnings.MlpxWarning")
ROW = {
    "size": 50.5,
    "age": 30,
    "plan": "a",
    "town": "town 1",
    "joined": "2023-05-06 07:30",
    "due": "13/02/2024",
    "share": "30%",
    "member": True,
    "wait": "1h 30m",
    "room.number": 3,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("trained"))
        (columns, amount), n = customers(), np.arange(300)
        columns |= {
            "age": [-999 if row % 9 == 0 else age for row, age in enumerate(columns["age"])],
            "due": [f"{1 + row * 11 % 28:02}/{1 + row % 12:02}/2024" for row in n],
            "share": [f"{row % 90}%" for row in n],
            "member": n % 2 == 0,
            "wait": [f"{1 + row % 5}h {row % 59}m" for row in n],
            "room.number": n % 4,
        }
        settings = "dataset.categorical=[room.number]", "dataset.missing={size:[77],plan:[b]}"
        run = train(*table(**columns, y=amount), *SMALL, *settings, "dataset.split=random")
        return mlpx.load(run.path)


CELLS = {
    "size": [3, np.float32(0.1), "12.5", "1.234", " 7 ", "1e2", 77, "77", 1e200, None, "NA", ""],
    "age": [-999, "-999", float("nan")],
    "plan": ["é", "e\u0301", "A", " a", "b", "new", "", None, 1],
    "joined": [
        "2024-02-29",
        "2023-05-06T07:30:15",
        "2023-05-06T07:30:15+02:00",
        "9999-12-31",
        dt.date(2023, 5, 6),
        dt.datetime(2023, 5, 6, 7, 30, 15),
        None,
    ],
    "due": ["01/02/2024", "2024-01-02"],
    "share": [0.3, "0.3"],
    "member": [False, "TRUE", "no", 1],
    "wait": ["PT2H", dt.timedelta(days=1, minutes=5)],
    "room.number": [2.0, "2", "2.0", 9],
}


@pytest.mark.slow
@pytest.mark.parametrize("column", CELLS)
def test_a_cell_is_read_as_in_a_table_whatever_its_neighbours(model, column):
    rows = [ROW | {column: cell} for cell in CELLS[column]]
    together = model.encode(rows)
    for place, row in enumerate(rows):
        frame = pl.DataFrame([row])
        for given in (row, frame, pd.DataFrame([row]), pl.concat([frame, frame])):
            for found, expected in zip(model.encode(given), together, strict=True):
                np.testing.assert_array_equal(found[0], expected[place], str(row[column]))


def test_other_ways_to_write_a_row(model):
    nested = {key.upper(): cell for key, cell in ROW.items() if key != "room.number"}
    same = [
        nested | {"room": {"number": 3}, "other": [1, "x"]},
        ROW | {"size": Decimal("50.5"), "age": np.int8(30), "wait": np.timedelta64(90, "m")},
        ["c1", *ROW.values()],
    ]
    assert model.predict(same).equals(model.predict([ROW] * 3))
    assert model.predict(ROW | {"age": pd.NA}).equals(model.predict(ROW | {"age": None}))


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("size", "large", '"large" in "size" is not a number'),
        ("size", [1, 2], "holds a list"),
        ("plan", "\ud800", "half a Unicode character"),
        ("share", 30, "no percent sign"),
        ("due", "01/31/2024", "date_order=dmy"),  # Training had the day first.
        ("joined", "13/02/2024", "such as 2024-01-31"),  # Training showed no order.
        ("joined", "2023-02-30", "not a date"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(model, column, cell, words):
    with pytest.raises(RowError, match=f"^row 4: .*{words}") as caught:
        model.predict([ROW, ROW | {"size": "NA"}, ROW, ROW | {column: cell}, ROW])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row, error.column) == (4, column)


def test_rows_of_the_wrong_form(model):
    misspelt = {key.replace("size", "sise"): cell for key, cell in ROW.items()}
    for rows, words in [
        ([ROW, misspelt], 'row 2 has no column "size". Did you mean "sise"'),
        ([ROW, 5], "row 2 must give each column"),
        ([[1, 2]], "row 1 has 2 values"),
        ([], "no rows"),
    ]:
        with pytest.raises(mlpx.UsageError, match=words):
            model.predict(rows)


def test_free_text_is_read_as_in_a_table():
    generator = np.random.default_rng(0)
    words = generator.choice(["good", "bad", "the", "film", "was", "very", "not", "so"], (200, 9))
    notes = [" ".join(row) for row in words]
    run = train(*table(note=notes, y=(words == "good").sum(1) / 2), *SMALL, "dataset.text=[note]")
    model, rows = mlpx.load(run.path), [{"note": note} for note in (*notes[:5], None, "", "é!")]
    expected = model.predict(pl.DataFrame(rows))
    assert model.predict(rows).equals(expected)
    assert pl.concat(map(model.predict, rows)).equals(expected)


def test_no_row_is_taken_for_totals():
    frame = pl.DataFrame(np.random.default_rng(0).uniform(1, 99, (60, 3)).round(2), list("aby"))
    frame.write_csv(Path("t.csv"))
    model = mlpx.train("dataset.target=y", *SMALL, data="t.csv")
    with_totals = pl.concat([frame, frame.sum()])
    assert model.predict(with_totals)["prediction"].null_count() == 0
    assert len(model.predict(with_totals)) == len(model.features(with_totals)) == 61
    assert model.predict(with_totals.to_dicts())["prediction"].null_count() == 0


def test_an_unused_key_is_not_unpacked():
    class Untouchable(list):
        def __iter__(self):
            raise AssertionError

    row = {"k" * 30_000: Untouchable(), "M": {"A": 1, "other": Untouchable()}}
    assert dict(_flattened(row, {"m"}))["m.a"] == 1


@pytest.mark.slow
def test_a_huge_number_is_no_date():
    model = mlpx.load(train(*churn(), *SMALL).path)
    row = {name: values[1] for name, values in customers()[0].items()}
    with pytest.raises(RowError, match="joined"):
        model.predict(row | {"joined": 10**400})
