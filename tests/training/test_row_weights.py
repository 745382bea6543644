"""A row of weight w counts as w rows do, in every score, baseline, interval and ranking."""

import json

import numpy as np
import pytest
from helpers.commands import CROSSED, SMALL, mlpx, train
from helpers.sample_data import table
from safetensors.numpy import load_file
from sklearn import metrics

pytestmark = pytest.mark.slow

DRAW = np.random.default_rng(0)
X, CITY = DRAW.normal(size=900), DRAW.random(900) < 0.5
WEIGHTS = np.where(CITY, 19, 1)
SIGNAL = np.where(CITY, X, DRAW.normal(size=900))  # Only the heavy rows can be predicted.
TARGETS = {
    "binary": {"y": SIGNAL > 0.5},
    "multiclass": {"y": np.digitize(SIGNAL, [-0.5, 0.5])},
    "regression": {"y": SIGNAL + 3 * CITY},
    "multilabel": {"y": SIGNAL > 0.5, "z": SIGNAL > -0.5},
}


def weighted(task, *overrides):
    path, _ = table(x=X, w=WEIGHTS, **TARGETS[task])
    names = ",".join(TARGETS[task])
    return train(path, f"dataset.target=[{names}]", "dataset.weight=w", *overrides)


@pytest.mark.parametrize("task", TARGETS)
def test_scores_and_baselines_are_those_of_repeated_rows(task):
    costs = {"binary": ["task.costs={true:10}"], "multilabel": ["task.costs={y:3}"]}.get(task, [])
    run = weighted(task, *SMALL, *costs)
    rows = np.repeat(range(900), WEIGHTS)
    table("repeated.csv", x=X[rows], **{name: y[rows] for name, y in TARGETS[task].items()})
    by_weight, by_repeat = (run.evaluate(file) for file in ("t.csv", "repeated.csv"))
    for key in run.result["test"]:
        assert by_weight[key] == pytest.approx(by_repeat[key], rel=1e-5), key
    printed = (mlpx("evaluate", run, file).out.splitlines() for file in ("t.csv", "repeated.csv"))
    lines = [
        [line for line in each if line.split()[:1] in (["accuracy"], ["rmse"])] for each in printed
    ]
    assert lines[0][0].split() == lines[1][0].split()


def test_a_runs_own_scores_intervals_and_curves_are_weighted():
    run = weighted("binary", *CROSSED[:2], "model.folds=3", "optimizer.learning_rate=0.03")
    stored, result = load_file(run.path / "predictions.safetensors"), run.result
    truth, said, weights = (
        stored["test/truth"],
        stored["test/predicted"],
        WEIGHTS[stored["test/row"]],
    )
    accuracy = metrics.accuracy_score(truth, said, sample_weight=weights)
    assert result["test"]["accuracy"] == pytest.approx(accuracy)
    assert result["interval"]["accuracy"][0] > np.mean(truth == said) + 0.1
    for name in ("train_accuracy", "validation_accuracy"):
        assert run.history[-1][name] == pytest.approx(accuracy, abs=0.03)
    moved = run.evaluate("task.threshold=0.2")["accuracy"]
    flagged = stored["test/probabilities"][:, 1] >= 0.2
    assert moved == pytest.approx(metrics.accuracy_score(truth, flagged, sample_weight=weights))


def test_the_mean_baseline_is_the_weighted_mean():
    baseline = weighted("regression", *CROSSED).result["baseline"]["test"]
    assert baseline["r2"] == pytest.approx(0, abs=1e-9)


def test_runs_with_other_weights_are_ranked_apart():
    runs = weighted("binary", *SMALL), train("dataset.path=t.csv", "dataset.target=y", *SMALL)
    assert [each["group"] for each in json.loads(mlpx("compare", *runs, "--json").out)] == [0, 1]


def test_row_weights_train_after_class_weights_of_the_same_shape():
    balanced = *SMALL, "task.class_weights=balanced"
    data = table(x=X, w=WEIGHTS, **TARGETS["binary"])
    plain = train(*data, "dataset.ignore=[w]", *balanced)
    assert weighted("binary", *balanced).result["test"]["loss"] != plain.result["test"]["loss"]
