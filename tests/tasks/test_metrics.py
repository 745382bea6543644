from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

from mlpx.tasks.binary import Binary
from mlpx.tasks.calibration import calibrate, softmax
from mlpx.tasks.metrics import Predictions, as_loss, score


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (5, None)])
def test_class_metrics_equal_scikit_learns(seed, classes, positive):
    generator = np.random.default_rng(seed)
    truth = generator.integers(0, classes, 200)
    votes = generator.integers(1, 5, (200, classes)) + np.eye(classes)[truth]  # With many ties.
    probabilities = votes / votes.sum(1, keepdims=True)
    predicted, ranked = probabilities.argmax(1), (np.eye(classes)[truth], probabilities)
    options = {"average": "macro"} if positive is None else {"pos_label": positive}
    ranked = ranked if positive is None else (truth == positive, probabilities[:, positive])
    expected = {
        "accuracy": sk.accuracy_score(truth, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted),
        "precision": sk.precision_score(truth, predicted, **options),
        "recall": sk.recall_score(truth, predicted, **options),
        "f1": sk.f1_score(truth, predicted, **options),
        "log_loss": sk.log_loss(truth, probabilities),
        "roc_auc": sk.roc_auc_score(*ranked),
        "average_precision": sk.average_precision_score(*ranked),
    }
    costs = list(range(1, classes + 1))
    missed = sk.confusion_matrix(truth, predicted) * (1 - np.eye(classes))
    expected["cost"] = missed.sum(1) @ costs / 200
    found = score(
        Predictions(truth, predicted, probabilities, positive, costs=costs), Binary.metrics
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("targets", [1, 3])
def test_regression_metrics_equal_scikit_learns(targets):
    truth, noise = np.random.default_rng(0).normal(size=(2, 50, targets))
    formulas = {
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
    }
    expected = {name: formula(truth, truth + noise) for name, formula in formulas.items()}
    assert score(Predictions(truth, truth + noise), formulas) == pytest.approx(expected)


def test_an_undefined_metric_is_none_and_never_best():
    zeros = np.zeros(4, int)
    found = score(
        Predictions(zeros, zeros, np.full((4, 2), 0.5), 1), ["precision", "recall", "roc_auc"]
    )
    assert set(found.values()) == {None}
    assert score(Predictions(np.ones((3, 1)), np.zeros((3, 1))), ["r2"]) == {"r2": None}
    assert min([None, np.nan, 0.6, 0.7], key=partial(as_loss, "roc_auc")) == 0.7
    assert min([None, np.nan, 0.6, 0.7], key=partial(as_loss, "rmse")) == 0.6


def test_an_unseen_label_counts_as_wrong():
    predictions = Predictions(np.array([1, -1]), np.array([1, 1]), np.array([[0.0, 1], [0, 1]]), 1)
    found = score(predictions, ["accuracy", "precision", "log_loss"])
    assert (found["accuracy"], found["precision"]) == (0.5, 0.5)
    assert found["log_loss"] > 10


def test_calibration_undoes_a_temperature_and_class_weights():
    generator, weights = np.random.default_rng(0), [1.0, 5.0, 2.0]
    logits = generator.normal(0, 2, (20_000, 3))
    truth = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    bent = (logits + np.log(weights)) / 2
    sharpness, offsets = calibrate(bent, truth, np.ones(len(truth)), np.bincount(truth), weights)
    np.testing.assert_allclose(softmax(sharpness * bent + offsets), softmax(logits), atol=0.03)


def test_calibration_gives_a_rare_class_its_share_back_after_smoothing():
    generator = np.random.default_rng(0)
    probabilities = 1 / (1 + np.exp(generator.normal(4.5, 1.2, 20_000)))
    truth = (generator.random(20_000) < probabilities) * 1
    smoothed = np.log(np.c_[1 - probabilities, probabilities] * 0.9 + 0.05)
    sharpness, offsets = calibrate(smoothed, truth, np.ones(len(truth)), np.bincount(truth), None)
    found = softmax(sharpness * smoothed + offsets)[:, 1]
    assert found.mean() == pytest.approx(truth.mean(), rel=0.05)
    assert sk.log_loss(truth, found) < 1.05 * sk.log_loss(truth, probabilities)
