"""Which weights a run keeps when its monitor ties, is undefined, or training diverges."""

from pathlib import Path

import numpy as np
import pytest
from helpers.commands import CROSSED, RANDOM, SMALL, mlpx, refused, train
from helpers.sample_data import table

pytestmark = pytest.mark.slow

DRAW = np.random.default_rng(0)
A = DRAW.normal(size=600)


@pytest.mark.parametrize("model", [SMALL, CROSSED])
def test_the_loss_decides_between_epochs_that_tie(model):
    given = *table(a=A, y=np.where(A > 1.5, "rare", "usual")), *model, "task.threshold=0.9999"
    tied, by_loss = train(*given, "trainer.monitor=f1"), train(*given)
    assert {line["validation_f1"] for line in tied.history} == {0}
    assert tied.result["best_epoch"] == by_loss.result["best_epoch"] == 4


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "precision", "recall"])
def test_a_monitor_that_the_validation_rows_leave_undefined_is_refused(metric):
    given = table(a=A, y=np.where((A > 0) & (np.arange(600) < 300), "yes", "no"))
    late = "dataset.split=ordered", f"trainer.monitor={metric}"
    assert "is undefined on the validation rows" in refused("train", *given, *SMALL, *late)


@pytest.mark.parametrize("keep", ["best", "late"])
def test_a_run_that_diverged_predicts_from_its_best_epoch(keep):
    sgd = "optimizer=sgd", "optimizer.learning_rate=3", "optimizer.warmup=0.9", "trainer.epochs=30"
    run = train(*table(a=A, y=2 * A), *SMALL, *sgd, f"trainer.keep={keep}", code=1)
    losses = [line["validation_loss"] for line in run.history]
    assert (run.result["status"], run.result["best_epoch"]) == ("diverged", np.argmin(losses) + 1)
    assert "the run diverged" in mlpx("predict", run, "t.csv").err
    assert run.evaluate()["r2"] > 0.95
    mlpx("report", run)


def test_a_loss_may_go_below_zero():
    Path("low.py").write_text(
        "def loss(outputs, targets): return ((outputs - targets)**2).mean(1) - 5"
    )
    run = train(*table(a=A, y=2 * A), *SMALL, "task.loss=low.loss")
    low, high = run.result["interval"]["loss"]
    assert low < run.result["test"]["loss"] < high < 0
    assert "validation_loss" in run.out


@pytest.mark.parametrize("name", ["prodigy", "dadapt_adamw", "dog", "dowg"])
def test_an_optimizer_that_tunes_itself_learns_at_its_default(name):
    run = train("dataset=penguins", "model=mlp", f"optimizer.name={name}", "trainer.epochs=40")
    assert run.result["test"]["accuracy"] > 0.95


def test_rprop_is_refused_a_schedule():
    given = "train", *RANDOM, "optimizer.name=rprop"
    assert "follows no schedule" in refused(*given, "optimizer.schedule=cosine")


def test_late_keeps_half_as_many_epochs_again_as_the_best():
    given = *table(a=A[:100], b=A[100:200], y=A[:100] + A[200:300]), "model=mlp"
    run = train(*given, "trainer.keep=late", "trainer.epochs=40", "optimizer.learning_rate=1e-3")
    best = np.argmin([line["validation_loss"] for line in run.history]) + 1
    assert best < run.result["best_epoch"] == best * 3 // 2
