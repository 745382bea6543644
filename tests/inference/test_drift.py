import json

import numpy as np
import polars as pl
import pytest
from helpers.commands import SMALL, mlpx, prepared, train
from helpers.sample_data import arrays, churn, table

from mlpx.data.rows import Rows
from mlpx.data.summary import Summary
from mlpx.inference import drift
from mlpx.inference.drift import DriftMonitor

ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run, and new rows from the same source."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("drift"))
        run = train(*churn(rows=1000), *SMALL)
        churn(rows=600, seed=1)
        return run, pl.read_csv("t.csv")


def drifted(run, file, code):
    findings = json.loads(mlpx("drift", run, file, "--json", code=code).out)
    assert all(list(each) == ["column", "drifted", "reason"] for each in findings)
    return {each["column"]: each["reason"] for each in findings if each["drifted"]}


def watching(*overrides):
    """Gives a function from columns of numbers to those that drifted. It trains nothing."""
    data = prepared(*overrides, *SMALL)

    def found(**columns):
        watch = DriftMonitor(data.encoder, Summary.from_json(json.loads(data.summary_json)))
        index = np.arange(len(next(iter(columns.values()))))
        for part in np.array_split(index, 3):
            watch.add(Rows(len(index), columns), part, np.empty((len(part), 0), int))
        return [finding.column for finding in watch.findings() if finding.drifted]

    return found


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 5, 25, 600])
def test_rows_from_the_same_source_have_not_drifted_though_they_are_later(trained, rows):
    run, frame = trained
    frame[:rows].with_columns(pl.col("joined").str.replace("^202", "204")).write_csv("new.csv")
    assert mlpx("drift", run, "new.csv").out == "none of 5 columns drifted\n"
    assert "drifted" not in mlpx("predict", run, "new.csv").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "change", "reason", "strong"),
    [
        ("size", pl.col("size") * 1.8 + 32, "outside the training range", True),
        ("size", pl.col("size") + 5, "the median is 5", False),
        ("size", pl.when(ROW % 4 > 0).then("size"), "25% of its values are blank", True),
        ("age", pl.col("age") / 100, "the median is 0.", True),
        ("plan", pl.when(ROW % 3 > 0).then("plan").otherwise(pl.lit("a")), 'are "a"', False),
        ("plan", pl.when(ROW % 5 > 0).then("plan").otherwise(pl.lit("z")), 'such as "z"', True),
        ("joined", pl.col("joined").str.replace("^202", "198"), "2022-12-25 to 2024-", True),
    ],
)
def test_drift_is_found_and_named_unasked_if_it_is_strong(trained, column, change, reason, strong):
    run, frame = trained
    frame.with_columns(change.alias(column)).write_csv("new.csv")
    found = drifted(run, "new.csv", 1)
    assert list(found) == [column]
    assert reason in found[column]
    for command in ("predict", "evaluate"):
        assert (f'"{column}" has drifted' in mlpx(command, run, "new.csv").err) == strong


def test_a_season_of_a_series_is_no_drift_until_its_unit_changes():
    generator, day = np.random.default_rng(0), np.arange(1200.0)
    heat = 12 - 14 * np.cos(day / 365 * 2 * np.pi) + generator.normal(0, 3, 1200)
    price = generator.normal(size=1200)
    data = table(day=day[:1000], heat=heat[:1000], price=price[:1000], y=heat[:1000] + price[:1000])
    found = watching(*data, "dataset.split=ordered", "dataset.numeric=[day]")
    winter = {"day": day[1060:1130], "heat": heat[1060:1130], "price": price[1060:1130]}
    assert found(**winter) == []
    assert found(**winter | {"heat": winter["heat"] * 1.8 + 32}) == ["heat"]
    assert found(**winter | {"price": winter["price"] + 2}) == ["price"]


def test_a_few_new_groups_are_no_drift():
    generator = np.random.default_rng(0)
    height = generator.normal(size=106).repeat(20)
    data = table(who=np.arange(100).repeat(20), height=height[:2000], y=generator.normal(size=2000))
    found = watching(*data, "dataset.split=group", "dataset.group=who")
    assert found(height=height[2000:]) == []
    assert found(height=height[2000:] * 100) == ["height"]


def test_a_long_sorted_file_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(drift, "SAMPLE_ROWS", 300)
    x = np.random.default_rng(0).normal(size=6000)
    found = watching(*table(x=x[:1000], y=x[:1000] ** 2))
    assert found(x=np.sort(x[1000:])) == []
    assert found(x=np.append(x[1000:], x[:1000] + 10)) == ["x"]


@pytest.mark.slow
@pytest.mark.parametrize(("width", "name"), [(4, "column_2"), (300, "row mean")])
def test_arrays_are_compared_by_column_or_if_wide_as_a_whole(width, name):
    x = np.random.default_rng(0).normal(size=(200, width))
    run = train(arrays(x=x[:100], y=np.arange(100) % 2), *SMALL)
    arrays("same.npz", x=x[100:])
    arrays("moved.npz", x=x[100:] + 3 * (np.arange(width) % 4 == 1))
    assert not drifted(run, "same.npz", 0)
    assert name in drifted(run, "moved.npz", 1)
