"""A run's folder reveals no row, and still knows its rows where their data is at hand."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import CROSSED, SMALL, mlpx, prepared, train
from helpers.sample_data import table
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from mlpx.data.hashing import matrix_hashes
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.privacy import microaggregated, outer_range
from mlpx.data.scaling import Scale

DRAW = np.random.default_rng(0)


def staff(rows):
    salary = DRAW.integers(20_000, 90_000, rows) + DRAW.integers(1, 99, rows) / 100
    return {"salary": salary, "age": DRAW.integers(20, 65, rows), "y": DRAW.normal(size=rows)}


def test_no_stored_hash_can_be_matched_without_the_key(monkeypatch):
    run, data = train(*(given := (*table(**staff(300)), *CROSSED))), prepared(*given)
    rows = data.train.numbers, data.train.codes
    arrays = [a for file in run.path.rglob("*.safetensors") for a in load_file(file).values()]
    words = np.concatenate([array.ravel() for array in arrays if array.dtype == np.uint64])
    stored = load_file(run.path / "learnt_rows.safetensors")
    assert TrainedRows.from_arrays(stored).recognise(*rows).all()
    monkeypatch.setenv("MLPX_CACHE", "another machine")
    others = TrainedRows(in_file=np.zeros(300, bool)).adding(*rows, data.train.positions).hashes
    assert not np.isin([matrix_hashes(*rows), others], words).any()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [30, 31])
def test_no_summary_gives_a_single_rows_value(rows):
    columns = staff(rows)
    run = train(*table(**columns), *CROSSED, "model.bins=32", "model.standardise=true")
    texts = " ".join(file.read_text() for file in run.path.glob("*.json"))
    numbers = [float(each) for each in re.findall(r"\d+\.\d+", texts)]
    assert not np.isclose(np.array(numbers)[:, None], columns["salary"], rtol=0, atol=1e-3).any()
    slopes = run.weights["0/batch_stats/inputs.numbers.slope"]
    assert np.count_nonzero(slopes[1]) < rows / 5  # Bins have five rows or more.
    assert len(json.loads((run.path / "summary.json").read_text())["columns"][0]["marks"]) > 4


@given(st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 2)), min_size=1, max_size=60))
def test_blurring_keeps_the_order_and_the_range_holds_every_value(values):
    rising = np.sort(values)
    low, high = outer_range(rising)
    assert low <= rising[0] <= rising[-1] <= high
    assert (np.diff([low - 1e-6, *microaggregated(rising), high + 1e-6]) >= 0).all()


def test_under_another_key_rows_are_known_from_the_data_or_there_is_a_warning(
    monkeypatch,
):
    columns = staff(300)
    run = train(*table(**{name: cells[:200] for name, cells in columns.items()}), *SMALL)
    later = table("all.csv", **columns)[0], f"model.init_from={run}"
    monkeypatch.setenv("MLPX_CACHE", "another machine")
    assert "trained on 140 of these 300" in mlpx("evaluate", run, "all.csv").err
    assert "has trained on 140 of these rows" in mlpx("inspect", *later).out
    Path("t.csv").rename("moved.csv")
    assert "trained on 140 of these 200" in mlpx("evaluate", run, "moved.csv").err
    assert "140 rows that" in mlpx("inspect", *later).err


@pytest.mark.parametrize("scaling", ["standard", "robust"])
@pytest.mark.parametrize("others", [0, 50])
def test_no_scale_reveals_the_largest_value(scaling, others):
    values = np.r_[np.zeros(999 - others), DRAW.uniform(0, 900, others), 73123.45]
    scale = Scale.fit(values, scaling)
    guesses = 2 / scale.factor, scale.centre + 20 / scale.factor, scale.centre * 1000
    assert not np.isclose(guesses, 73123.45, rtol=1e-3).any()
