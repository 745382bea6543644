"""`list` and `tag`."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from helpers.commands import RANDOM, mlpx, refused

import mlpx as library


def listed(*conditions):
    where = (word for condition in conditions for word in ("--where", condition))
    runs = json.loads(mlpx("list", *where, "--json").out)
    assert runs == library.list_runs(where=conditions)
    return [int(Path(run["run"]).name) for run in runs]


@pytest.fixture
def _runs(variant):
    def days_ago(days):
        return (datetime.now(UTC) - timedelta(days)).isoformat()

    variant({"tags": ["paper"]}, started=days_ago(9), test={"accuracy": 0.9})
    variant({"seed": 1}, started=days_ago(1), status="failed", test={"accuracy": None})
    variant({"seed": 2}, started="2020-03-15T12:00:00+00:00", test={"accuracy": 0.5})


@pytest.mark.usefixtures("_runs")
def test_runs_are_found_by_tag_status_date_and_score():
    assert listed() == [1, 0, 2]
    assert listed("tags=paper") == listed("accuracy>0.5") == listed("test.accuracy=0.9") == [0]
    assert listed("status=failed,diverged") == listed("age<7d") == [1]
    assert listed("started=2020-03") == listed("started<=2020") == listed("seed>=2") == [2]
    assert listed("started>2020", "status=finished") == [0]
    assert listed("status=running") == listed("tags=paper", "seed=1") == []
    assert 'Did you mean "paper"' in mlpx("list", "--where", "tags=papre").err
    for condition, hint in {
        "status=faild": 'Did you mean "failed"',
        "started>03/15/2020": "started>=2027-01-31",
        "age<7": "age<7d",
        "test.acuracy>0.5": 'Did you mean "accuracy"',
        "accuracy>high": "needs a number",
    }.items():
        assert hint in refused("list", "--where", condition)


@pytest.mark.usefixtures("_runs")
def test_labels_change_nothing_else_and_reach_compare():
    before = Path("outputs/00/result.json").read_bytes()
    mlpx("tag", "outputs/00", "outputs/02", "--add", "v 2", "--note", "a\x1b[2J")
    [run] = library.tag("outputs/00", remove="paper")
    assert (run["tags"], run["note"]) == (["v 2"], "a\x1b[2J")
    assert "a\\x1b[2J" in mlpx("list").out
    assert (listed("tags=v 2"), listed("tags=paper")) == ([0, 2], [])
    assert library.compare(where="tags=v 2")[0]["runs"] == 2
    assert library.tag("outputs/00", note="")[0]["note"] is None
    assert Path("outputs/00/result.json").read_bytes() == before
    assert "there is no run" in refused("tag", "outputs/00", "outputs/9", "--add", "x")
    assert listed("tags=x") == []


@pytest.mark.usefixtures("_runs")
def test_a_damaged_run_is_named_and_the_rest_are_listed():
    Path("outputs/01/result.json").write_text("{")
    assert "outputs/01" in mlpx("list").err
    assert listed() == [0, 2]


def test_no_run_is_an_empty_list():
    Path("empty").mkdir()
    assert listed() == library.list_runs("empty") == []
    assert "there is no run" in refused("list", "absent")


def test_a_sweep_stands_for_its_trials():
    mlpx("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=outputs/s")
    assert [run["tags"] for run in library.tag("latest", add="a")] == [["a"], ["a"]]
    assert sorted(listed("tags=a")) == [0, 1]
