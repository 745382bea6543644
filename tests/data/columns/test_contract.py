"""What every type of column must do. A new type needs only an entry in EXAMPLES."""

import json
from dataclasses import fields

import numpy as np
import polars as pl
import pytest

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.columns.registry import COLUMN_TYPES
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import load_dataset
from mlpx.data.read.with_schema import labelled_rows, open_like
from mlpx.data.rows import is_blank
from mlpx.warnings import Warnings

EXAMPLES = {
    "numeric": ["1.5", "-2", "30", "4.25"],
    "date": ["2024-01-31", "2023-07-04 10:30", "2022-12-25", "2024-03-01"],
    "duration": ["3 days 17:03:42", "0 days 00:00:05", "-1 days +23:00:00", "12 days"],
    "categorical": ["red", "green", "blue", "dark red"],
}
ROWS = np.arange(40)

# Free text is fitted to the targets, which takes a whole run: see test_text.py.
pytestmark = pytest.mark.parametrize("kind", [kind for kind in COLUMN_TYPES if kind != "text"])


def fitted(kind, **settings):
    frame = pl.DataFrame({"c": [*EXAMPLES[kind], None] * 8, "y": ROWS % 3 / 2})
    frame.write_csv("t.csv")
    config = Config(DatasetConfig(path="t.csv", target="y", **settings))
    source = load_dataset(config.dataset, "auto")
    return frame, source, TableEncoder.fit(source, ROWS, "standard", lambda *_: "usual")


def test_it_is_detected_and_can_be_asked_for(kind):
    assert kind in {field.name for field in fields(DatasetConfig)}
    _, source, encoder = fitted(kind)
    assert [(c.type, c.missing) for c in source.schema.features] == [(kind, 8)]
    np.testing.assert_array_equal(is_blank(source.rows.features["c"]), ROWS % 5 == 4)
    assert fitted(kind, **{kind: ("c",)})[2].to_json()["inputs"] == encoder.to_json()["inputs"]


def test_its_inputs_are_finite_and_tell_its_values_apart(kind):
    _, source, encoder = fitted(kind)
    with Warnings() as found:
        inputs = np.hstack(encoder.encode(source.rows, ROWS))
    assert np.isfinite(inputs).all()
    assert len(np.unique(inputs, axis=0)) == 5
    assert not found.messages()


def test_a_stored_encoder_reads_one_row_as_training_did(kind):
    frame, source, encoder = fitted(kind)
    stored = TableEncoder.from_json(json.loads(json.dumps(encoder.to_json(), allow_nan=False)))
    assert stored == encoder
    for row in range(5):
        rows, _ = labelled_rows(
            open_like(frame[row], DatasetConfig(), stored.schema),
            DatasetConfig(),
            stored.schema,
            source.store,
        )
        np.testing.assert_array_equal(
            np.hstack(stored.encode(rows, ROWS[:1])),
            np.hstack(encoder.encode(source.rows, ROWS[[row]])),
        )
