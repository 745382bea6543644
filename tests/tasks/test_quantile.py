"""task=quantile, through each way of using a run."""

import html
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from helpers.commands import SMALL, mlpx, refused, train
from helpers.sample_data import table
from sklearn.metrics import mean_pinball_loss

from mlpx import load
from mlpx.comparison.candidates import runs_in
from mlpx.comparison.ranking import rank
from mlpx.inference.server.app import service
from mlpx.runs.folder import RunFolder

LEVELS = 0.1, 0.5, 0.9
COLUMNS = [f"quantile_{level}" for level in LEVELS]


def noisy(name="t.csv", rows=1500, seed=0):
    """The noise grows with x."""
    generator = np.random.default_rng(seed)
    x = generator.uniform(0, 1, rows).round(3)
    return table(name, x=x, y=(10 * x + (0.2 + 2 * x) * generator.normal(size=rows)).round(3))


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_default_table_model_covers_new_rows_and_follows_the_noise():
    run = train(*noisy(), "task=quantile")
    noisy("new.csv", 4000, 1)
    new, found, scores = pl.read_csv("new.csv"), run.predict("new.csv"), run.evaluate("new.csv")
    assert found.columns == COLUMNS
    losses = []
    for level, column in zip(LEVELS, found, strict=True):
        assert scores[f"coverage_{level}"] == pytest.approx((new["y"] <= column).mean(), abs=1e-3)
        assert scores[f"coverage_{level}"] == pytest.approx(level, abs=0.03)
        losses.append(mean_pinball_loss(new["y"], column, alpha=level))
    assert scores["pinball_loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    widths = (found[COLUMNS[2]] - found[COLUMNS[0]]).to_numpy()
    assert np.abs(widths / (2.563 * (0.2 + 2 * new["x"].to_numpy())) - 1).mean() < 0.15


def test_quantiles_never_cross_and_export_alike():
    close = "task.quantiles=[0.51,0.49,0.5]", "optimizer.learning_rate=0"
    run = train(*noisy(rows=200), *SMALL, "task=quantile", *close)
    table("far.csv", x=(x := np.linspace(-20, 20, 81)))
    found = run.predict("far.csv")
    assert found.columns == ["quantile_0.49", "quantile_0.5", "quantile_0.51"]
    assert (np.diff(found.to_numpy()) >= 0).all()
    mlpx("export", run, "-o", "m.onnx")
    [exported] = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(exported, found.to_numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_it_is_explained_reported_served_resumed_and_fine_tuned():

    run = train(*noisy(rows=200), *SMALL, "task=quantile", "trainer.require=[coverage_0.9>0.5]")
    model, rows = load(run.path), pl.read_csv("t.csv").head(3)
    for target, column in ((None, COLUMNS[1]), (COLUMNS[2], COLUMNS[2])):
        reasons = model.explain(rows, target=target)
        total = reasons["baseline"] + reasons["effect_x"]
        np.testing.assert_allclose(total, model.predict(rows)[column], rtol=1e-6)
    assert model.explain(rows, column="x").columns == ["x", *COLUMNS]
    mlpx("report", run)
    page = html.unescape(Path(run.path, "report.html").read_text())
    assert "predicted quantiles" in page and "coverage_0.9" in page
    reply = service(model).openapi()["paths"]["/predict"]["post"]["responses"]["200"]
    assert list(reply["content"]["application/json"]["example"][0]) == COLUMNS
    mlpx("resume", run, "trainer.epochs=6")
    assert "new head" not in train(f"model.init_from={run}", "trainer.epochs=1").err
    other = train(f"model.init_from={run}", "trainer.epochs=1", "task.quantiles=[0.2,0.5,0.8]")
    assert "with a new output layer" in other.err


def test_what_does_not_suit_it_is_refused():
    given = *noisy(rows=100), *SMALL
    assert "takes no such setting" in refused("train", *given, "task.quantiles=[0.2]")
    for setting, message in (
        ("task.quantiles=[]", "at least one"),
        ("task.quantiles=[0,0.5]", "above 0"),
        ("trainer.monitor=coverage_0.7", "no metric coverage_0.7"),
        ("task.threshold=0.5", "no meaning"),
    ):
        assert message in refused("train", *given, "task=quantile", setting)
    run = train(*given, "task=quantile")
    assert "takes no interval" in refused("predict", run, "t.csv", "--interval", "0.9")


def test_a_coverage_can_be_monitored():
    run = train(*noisy(rows=200), *SMALL, "task=quantile", "trainer.monitor=coverage_0.9")
    assert 0 < run.result["validation"]["coverage_0.9"] <= 1


def test_a_typed_task_wins_over_the_earlier_runs():
    data = *noisy(rows=200), *SMALL
    for before, after in (("quantile", "regression"), ("regression", "quantile")):
        earlier = train(*data, f"task={before}")
        assert train(f"model.init_from={earlier.path}", f"task={after}").result["task"] == after


def test_only_runs_with_the_same_quantiles_are_ranked_together():
    data = *noisy(rows=200), *SMALL
    sets = "[0.1,0.9]", "[0.9,0.1]", "[0.01,0.99]"
    runs = [train(*data, "task=quantile", f"task.quantiles={each}") for each in sets]
    entries = (entry for run in (*runs, train(*data)) for entry in runs_in(RunFolder(run.path)))
    assert [len(ranking.candidates) for ranking in rank(entries)] == [1, 1, 1]
