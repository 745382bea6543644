"""Stored runs of each format, which every later version must open, predict from and resume.

Never rewrite a released format's folder: add a migration. Beside each run, `predictions.csv` and
`expected.json` hold what the version that wrote it gave for `predict`, `evaluate` and `resume`.
The data is made up, except for the Palmer penguins.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import Run, mlpx, refused
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file

from mlpx.runs.migrations import FORMAT

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CASES = sorted(file.parent.relative_to(HERE).as_posix() for file in HERE.glob("*/*/expected.json"))
SWEEPS = [case for case in CASES if case.endswith(("sweep", "search"))]


def unpack(case):
    shutil.copytree(HERE / case, ".", dirs_exist_ok=True)
    return Run(Path("run")), json.loads(Path("expected.json").read_text())


def assert_ends_as(run, expected):
    rows = load_file(run.path / "predictions.safetensors")["test/row"]
    assert (run.result["task"], run.result["rows"]) == (expected["task"], expected["rows"])
    assert rows.tolist() == expected["test_rows"]
    for part in ("validation", "test"):
        assert run.result[part] == pytest.approx(expected[part], abs=2e-3)


@pytest.mark.parametrize("case", CASES)
def test_it_predicts_and_scores_on_the_rows_that_it_had(case):
    run, expected = unpack(case)
    assert_frame_equal(run.predict("new.csv"), pl.read_csv("answers.csv"), rel_tol=1e-4)
    if expected["evaluate"] is None:
        assert "no test score until it has finished" in refused("evaluate", run)
        return
    scores = run.evaluate()
    assert scores.pop("labels", {}).keys() == expected["evaluate"].pop("labels", {}).keys()
    assert scores == pytest.approx(expected["evaluate"], abs=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if case not in SWEEPS])
def test_it_resumes_on_the_rows_that_it_had(case):
    run, expected = unpack(case)
    mlpx("resume", run, "trainer.epochs=4")
    assert run.result["format"] == FORMAT
    assert_ends_as(run, expected["resumed"])


@pytest.mark.parametrize("case", SWEEPS)
def test_a_trial_that_had_not_started_gets_the_rows_of_the_others(case):
    sweep, expected = unpack(case)
    shutil.rmtree(sweep.path / "1")
    assert mlpx("resume", sweep).out.count("ranked by") == 1
    assert_ends_as(Run(sweep.path / "1"), expected["resumed"])


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    shutil.copytree(HERE / f"format_{request.param}/penguins", ".", dirs_exist_ok=True)
    return Run(Path("run"))


def test_it_predicts_and_scores_as_it_did(stored):
    predictions, before = stored.predict("penguins.csv"), pl.read_csv("answers.csv")
    assert predictions["prediction"].equals(before["prediction"])
    np.testing.assert_allclose(predictions.drop("prediction"), before.drop("prediction"), atol=1e-5)
    scores = stored.result["test"] | {"rows": stored.result["rows"]["test"]}
    assert stored.evaluate() == pytest.approx(scores, abs=1e-5)


def test_it_resumes(stored):
    before = stored.history
    mlpx("resume", stored, "trainer.epochs=6")
    assert stored.history[:5] == before
    assert stored.history[5]["train_loss"] < before[0]["train_loss"]


def test_it_is_ranked_reported_exported_and_repeated(stored):
    assert "ranked by validation log_loss" in mlpx("compare", stored).out
    mlpx("report", stored)
    mlpx("export", stored, "-o", "model.onnx")
    mlpx("train", "--from", stored)


@pytest.mark.parametrize("stored", range(2, FORMAT + 1), indirect=True)
def test_it_explains_bounds_and_watches_as_it_did(stored):
    effects = pl.read_csv(mlpx("explain", stored, "penguins.csv").out.encode(), n_rows=3)
    assert_frame_equal(effects, pl.read_csv("effects.csv"), abs_tol=1e-4)
    sets = stored.predict("penguins.csv", "--interval", "0.9")["classes"]
    assert sets.equals(pl.read_csv("sets.csv")["classes"])
    mlpx("drift", stored, "penguins.csv")
