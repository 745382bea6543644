import numpy as np
import pytest

from mlpx.tasks.binary import Binary
from mlpx.tasks.calibration import best_threshold
from mlpx.tasks.intervals import intervals, widened
from mlpx.tasks.metrics import Predictions, score
from mlpx.tasks.regression import Regression


def classes(generator, rows):
    probabilities = 1 / (1 + np.exp(generator.normal(1, 2, rows)))
    truth = (generator.random(rows) < probabilities) * 1
    return Predictions(truth, (probabilities > 0.5) * 1, np.c_[1 - probabilities, probabilities], 1)


def numbers(generator, rows):
    signal, noise = generator.normal(size=(2, rows, 1))
    return Predictions(signal + noise / 2, signal)


@pytest.mark.slow
@pytest.mark.parametrize(("draw", "task"), [(classes, Binary), (numbers, Regression)])
def test_intervals_hold_the_true_score_about_95_times_in_100(draw, task):
    generator = np.random.default_rng(0)
    true = score(draw(generator, 300_000), task.metrics)
    found = [
        intervals(draw(generator, 300), {"loss": np.ones(300)}, task.metrics, None, None)
        for _ in range(300)
    ]
    for metric, value in true.items():
        assert 0.9 < np.mean([each[metric][0] < value < each[metric][1] for each in found]) < 0.99


def test_copies_in_groups_do_not_narrow_an_interval():
    once = numbers(np.random.default_rng(0), 200)
    groups = np.tile(np.arange(200), 9)
    plain = intervals(once, {"loss": np.ones(200)}, ["rmse"], None, None)
    assert intervals(once.take(groups), {"loss": np.ones(1800)}, ["rmse"], groups, None)[
        "rmse"
    ] == pytest.approx(plain["rmse"])


def test_a_perfect_score_on_few_rows_is_not_certain():
    truth = np.arange(20) % 2
    predictions = Predictions(truth, truth, np.eye(2)[truth], 1)
    low, high = intervals(predictions, {"loss": np.ones(20)}, ["accuracy"], None, None)["accuracy"]
    assert (low, high) == pytest.approx((0.839, 1), abs=0.001)  # Wilson's, for 20 of 20.


def test_the_best_threshold_follows_the_weights_and_needs_enough_rows():
    probabilities = np.repeat([0.9, 0.5, 0.5, 0.1], [20, 10, 40, 30])
    positive = np.repeat([True, True, False, False], [20, 10, 40, 30])
    assert best_threshold(positive, probabilities, np.ones(100)) == pytest.approx(0.7)
    assert best_threshold(positive, probabilities, 1 + 9 * positive) == pytest.approx(0.3)
    assert best_threshold(positive[27:], probabilities[27:], np.ones(73)) is None


def test_a_shift_widens_one_side_within_the_metrics_bounds():
    found = widened({"rmse": [2, 3], "accuracy": [0.5, 0.875]}, {"rmse": -0.5, "accuracy": 0.25})
    assert found == {"rmse": [1.5, 3], "accuracy": [0.5, 1]}


def test_a_perfect_share_rests_on_the_rows_that_it_counts_and_no_loss_goes_below_zero():
    truth = (np.arange(150) < 5).astype(int)
    predicted = (np.arange(150) < 3).astype(int)
    predictions = Predictions(truth, predicted, np.eye(2)[truth], positive=1)
    losses = np.where(np.arange(150) == 4, 9.0, 0.001)
    found = intervals(predictions, {"loss": losses}, ["precision", "roc_auc"], None, None)
    assert found["precision"] == pytest.approx([0.4385, 1], abs=1e-3)
    assert found["roc_auc"] == pytest.approx([0.5655, 1], abs=1e-3)
    assert widened(found, dict.fromkeys(found, -1.0))["loss"][0] == 0 < found["loss"][0]
