"""A stored run of each format, which every later version must open, predict from and resume.

Never write a released format's folder again: add a migration. The data is the Palmer penguins.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import Run, mlpx

from mlpx.storage.migrations import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    shutil.copytree(Path(__file__).parent / f"format_{request.param}", ".", dirs_exist_ok=True)
    return Run(Path("run"))


def test_it_predicts_and_scores_as_it_did(stored):
    answers, before = stored.predict("penguins.csv"), pl.read_csv("answers.csv")
    assert answers["prediction"].equals(before["prediction"])
    np.testing.assert_allclose(answers.drop("prediction"), before.drop("prediction"), atol=1e-5)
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
