"""What every task in the registry must do."""

import json

import numpy as np
import pytest
from helpers.commands import prepared
from helpers.sample_data import table

from mlpx.nn.activations import OUTPUTS
from mlpx.reports.run_charts import PREDICTION_CHARTS
from mlpx.tasks import TASKS
from mlpx.tasks.metrics import METRICS, as_loss

X = np.random.default_rng(0).normal(size=200)
TARGETS = {
    "binary": {"y": X > 0},
    "multiclass": {"y": np.digitize(X, [-1, 0, 1])},
    "multilabel": {"y": X > 0, "z": abs(X) > 1},
    "regression": {"y": X * 50 + 7},
    "quantile": {"y": X * 50 + 7},
    "autoencoder": {"y": X > 0},
}


@pytest.fixture(params=[name for name in TASKS if name != "custom"])  # That one has no metrics.
def data(request):
    targets = TARGETS[request.param]
    path, _ = table(x=X, **targets)
    unguessed = request.param in ("quantile", "autoencoder")
    asked = [f"task={request.param}"] * unguessed
    data = prepared(path, f"dataset.target=[{','.join(targets)}]", "model=mlp", *asked)
    assert data.task.name == request.param
    return data


def perfect(data):
    targets, width = data.test.targets, data.task.output_width
    if data.task.name == "multilabel":
        return np.log(targets.astype(float).clip(1e-9, 1 - 1e-9))
    if targets.ndim == 1:
        return np.log(np.eye(width)[targets] + 1e-9)
    return np.broadcast_to(targets, (len(targets), width)).astype(float)


def test_it_names_only_what_exists(data):
    task = data.task
    assert {task.main_metric, task.ranking_metric, *task.headline_metrics} <= set(task.metrics)
    assert set(task.metrics) <= METRICS.keys()
    assert set(task.output_layers) <= OUTPUTS.keys()
    assert set(task.settings) <= vars(task.config).keys()
    assert set(task.charts) <= PREDICTION_CHARTS.keys()


def test_perfect_outputs_have_no_loss_and_beat_the_baseline(data):
    task = data.task
    scores, baseline = (
        task.scores(perfect(data), data.test),
        task.baseline(task.predictions_for(perfect(data), data.test)),
    )
    assert scores["loss"] == pytest.approx(0, abs=1e-6)
    for metric in task.headline_metrics:
        assert as_loss(metric, scores[metric]) < as_loss(metric, baseline[metric])
    metric_terms = task.metric_terms(perfect(data), data.test.targets).mean(0)
    assert task.main_score(metric_terms) == pytest.approx(scores[task.main_metric], abs=1e-4)


def test_it_predicts_alike_after_json_and_as_an_ensemble_of_copies(data):
    task, outputs = data.task, perfect(data)
    again = type(task).from_json(json.loads(json.dumps(task.to_json())), task.config)
    combined = again.combine(np.stack([outputs] * 3))
    before, after = (
        t.output_columns(t.predictions(e)) for t, e in ((task, outputs), (again, combined))
    )
    assert before.columns == after.columns
    np.testing.assert_allclose(
        before.cast(float).to_numpy(), after.cast(float).to_numpy(), atol=1e-9
    )
