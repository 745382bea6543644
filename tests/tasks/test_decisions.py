"""Calibration, thresholds and costs: in training, and given later."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers.commands import RANDOM, SMALL, VARIANTS, Run, mlpx, prepared, refused, train
from helpers.repository import ROOT
from helpers.sample_data import table
from safetensors.numpy import load_file

from mlpx.reports.decision_charts import threshold_rows
from mlpx.tasks.metrics import Predictions
from mlpx.training import score as scoring

generator = np.random.default_rng(0)
X = generator.normal(size=600).round(3)
CHURN = np.where(X + generator.normal(size=600) > 1, "Yes", "No")
GRADES = np.array(["a", "b", "c"])[np.digitize(X + generator.normal(size=600), [-0.5, 1])]
QUICK, COSTS = "optimizer.learning_rate=0.03", "task.costs={Yes:5,No:1}"


@pytest.mark.slow
def test_runs_with_and_without_smoothing_are_calibrated_alike():
    mlpx("train", "-m", *RANDOM, "task.label_smoothing=0,0.0001,0.1", "hydra.sweep.dir=s")
    none, little, much = (Run(Path("s", n)).result for n in "012")
    assert all(run["decision"]["sharpness"] != 1 for run in (none, little, much))
    assert none["validation"]["log_loss"] == pytest.approx(little["validation"]["log_loss"], 1e-3)
    alone = train(*RANDOM).result  # Outside a sweep too, as `compare` ranks such runs.
    assert alone["validation"] == pytest.approx(none["validation"], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", [SMALL, VARIANTS, (*VARIANTS, "model.tested_folds=last")])
def test_no_row_is_scored_by_what_was_fitted_to_it(model, monkeypatch):
    fitted, scored, fits, checked = scoring._Scorer._fitted, scoring.Fitted.scored, [], []

    def fitting(self, pooled, rows):
        fits.append((fitted(self, pooled, rows), set(rows.positions)))
        return fits[-1][0]

    def answering(self, by_variant, rows):
        assert next(seen for fit, seen in fits if fit is self).isdisjoint(rows.positions)
        checked.extend(rows.positions)
        return scored(self, by_variant, rows)

    monkeypatch.setattr(scoring._Scorer, "_fitted", fitting)
    monkeypatch.setattr(scoring.Fitted, "scored", answering)
    run = train(*table(x=X, y=CHURN), *model, QUICK, "task.threshold=auto")
    result, stored = run.result, load_file(run.path / "predictions.safetensors")
    assert len(checked) == result["rows"]["validation"] + result["rows"]["test"]
    assert np.array_equal(stored["validation/truth"], CHURN[stored["validation/row"]] == "Yes")
    widest = max(fits, key=lambda pair: len(pair[1]))[0]
    assert result["decision"] == widest.task.decision


@pytest.mark.parametrize(("y", "costs"), [(CHURN, {"Yes": 5}), (GRADES, {"a": 0.5, "c": 4})])
def test_the_decision_is_the_one_that_costs_least(y, costs):
    task = prepared(*table(x=X, y=y), "model=mlp").task.with_decision_overrides(
        {"task.costs": costs}
    )
    probabilities = generator.dirichlet(np.ones(len(task.classes)), 500)
    at_stake = probabilities * [costs.get(name, 1) for name in task.classes]
    expected_costs = at_stake.sum(1, keepdims=True) - at_stake
    assert np.array_equal(
        task.predictions(np.log(probabilities)).predicted, expected_costs.argmin(1)
    )


def test_costs_allow_for_class_weights_that_calibration_has_not_taken_out():
    weighted = "task.class_weights={Yes:5}", "task.calibrate=false"
    assert prepared(*table(x=X, y=CHURN), "model=mlp", *weighted, COSTS).task.threshold == 0.5


@pytest.mark.slow
def test_costs_given_later_equal_those_given_in_training():
    rows = table(x=X, y=CHURN)
    plain, costly = train(*rows, *VARIANTS, QUICK), train(*rows, *VARIANTS, QUICK, COSTS)
    before, result = (plain.path / "result.json").read_bytes(), costly.result
    assert "cost" not in plain.result["test"]
    assert result["baseline"]["test"]["cost"] == pytest.approx(np.mean(CHURN == "No"))
    assert result["test"]["cost"] < 0.8 * result["baseline"]["test"]["cost"]
    assert "for the best constant prediction" in costly.out
    assert plain.evaluate(COSTS) == pytest.approx(costly.evaluate())
    assert plain.evaluate("t.csv", COSTS) == pytest.approx(costly.evaluate("t.csv"))
    predictions = plain.predict("t.csv", COSTS)
    assert predictions.equals(costly.predict("t.csv"))
    assert predictions.equals(plain.predict("t.csv", f"task.threshold={1 / 6}"))

    # A threshold decides, and the costs of training still score it.
    usual = costly.evaluate("task.threshold=0.5")
    assert usual["accuracy"] == plain.result["test"]["accuracy"]
    assert usual["cost"] > result["test"]["cost"]
    auto = train(*rows, *VARIANTS, QUICK, "task.threshold=auto")
    assert plain.evaluate("task.threshold=auto") == pytest.approx(auto.evaluate())
    assert plain.predict("t.csv", "task.threshold=auto").equals(auto.predict("t.csv"))

    mlpx("export", plain, "-o", "m.onnx", COSTS)
    chosen, _ = onnxruntime.InferenceSession("m.onnx").run(None, {"x": X})
    assert chosen.tolist() == predictions["prediction"].to_list()
    mlpx("report", plain, COSTS)
    page = (plain.path / "report.html").read_text()
    assert page.index("test cost") < page.index("accuracy")
    assert all(
        text in page for text in ("0.167 (in use)", "gains curve", "best constant prediction")
    )
    assert (plain.path / "result.json").read_bytes() == before


def test_a_folder_of_format_1_takes_costs_and_keeps_its_loss():
    shutil.copytree(ROOT / "tests/runs/format_1/penguins", ".", dirs_exist_ok=True)
    run = Run(Path("run"))
    predictions = run.predict("penguins.csv", "task.costs={male:9}")
    assert predictions["prediction"].eq("male").equals(predictions["probability_male"] >= 0.1)
    assert "too old" in refused("predict", run, "penguins.csv", "task.threshold=auto")
    assert run.result["config"]["task"]["loss"] == "mse"  # Which that format ignored for classes.
    assert run.evaluate()["loss"] == pytest.approx(run.result["test"]["loss"], abs=1e-5)


def test_the_table_of_thresholds():
    truth, probabilities = np.array([1, 0, 1, 0]), np.array([0.95, 0.65, 0.35, 0.05])
    predictions = Predictions(
        truth, (probabilities >= 0.25) * 1, np.c_[1 - probabilities, probabilities], 1, costs=[1, 3]
    )
    header, *lines = threshold_rows(predictions, 0.25)
    rows = {line[0]: dict(zip(header, line, strict=True)) for line in lines}
    shown = ("flagged", "found", "false alarms", "missed", "cost")
    assert [rows["0.25 (in use)"][key] for key in shown] == ["75.0%", "2", "1", "0", "0.2500"]
    assert [rows["0.7"][key] for key in shown] == ["25.0%", "1", "0", "1", "0.7500"]


@pytest.mark.parametrize(
    ("y", "overrides", "message"),
    [
        (CHURN, ["task.costs={Yse:5}"], 'task.costs names "Yse"'),
        (CHURN, ["task.costs={Yes:0,No:0}"], "above 0"),
        (CHURN, ["task.costs={Yes:1,yes:2}"], "twice"),
        (CHURN, [COSTS, "task.threshold=0.3"], "not both"),
        (CHURN, ["trainer.monitor=cost"], "needs task.costs"),
        (GRADES, ["task.threshold=0.3"], "task.threshold has no meaning"),
        (GRADES, ["task.output=sigmoid"], "must be softmax"),
        (X, [COSTS], "task.costs has no meaning"),
    ],
)
def test_refusals(y, overrides, message):
    assert message in refused("inspect", *table(x=X * 2, y=y), "model=mlp", *overrides)


def test_mse_trains_a_sigmoid_for_each_class():
    run = train(*table(x=X, y=GRADES), *SMALL, QUICK, "task.loss=mse", "task.calibrate=false")
    weights = {name.rpartition("/")[2]: array for name, array in run.weights.items()}
    scale = json.loads((run.path / "encoder.json").read_text())["inputs"]["numbers"][0]["scale"]
    x = (X[:, None] - scale["centre"]) * scale["factor"]
    hidden = (x @ weights["hidden.0.dense.kernel"] + weights["hidden.0.dense.bias"]).clip(0)
    outputs = 1 / (1 + np.exp(-hidden @ weights["output.kernel"] - weights["output.bias"]))
    scores, one_hot = run.evaluate("t.csv"), GRADES[:, None] == np.array([["a", "b", "c"]])
    assert scores["loss"] == pytest.approx(np.mean((outputs - one_hot) ** 2), abs=1e-5)
    assert scores["accuracy"] > 0.5
    expected = outputs / outputs.sum(1, keepdims=True)
    np.testing.assert_allclose(run.predict("t.csv").drop("prediction"), expected, atol=1e-5)
    mlpx("export", run, "-o", "m.onnx")
    _, probabilities = onnxruntime.InferenceSession("m.onnx").run(None, {"x": X})
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
