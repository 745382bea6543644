import numpy as np
import pytest

from mlpx.data.guess.extrapolation import has_predictive_tail, is_trend

NOISE, OTHER = np.random.default_rng(0).normal(size=(2, 600))
STEPS = np.arange(600.0)
SKEWED = np.exp(1.5 * NOISE)


@pytest.mark.parametrize(
    ("values", "target", "expected"),
    [
        (STEPS // 200, OTHER, True),
        (np.where(STEPS % 9, -STEPS, np.nan), OTHER, True),
        (NOISE.cumsum(), NOISE.cumsum() + OTHER, True),  # Yesterday's price.
        (np.where(STEPS == 99, 1e4, NOISE.cumsum()), NOISE.cumsum() + OTHER, True),  # An outlier.
        (STEPS + 20 * NOISE, STEPS + 200 * OTHER, True),
        (STEPS + 80 * NOISE, STEPS + 200 * OTHER, False),  # Spring's warmth, one cause of many.
        (NOISE, OTHER, False),
    ],
)
def test_trends(values, target, expected):
    assert is_trend(values, target[:, None]) is expected


def test_with_classes_only_a_steady_drift_is_a_trend():
    assert is_trend(STEPS + NOISE, np.empty((600, 0)))
    assert not is_trend(STEPS + 80 * NOISE, np.empty((600, 0)))


@pytest.mark.parametrize(
    ("values", "target", "expected"),
    [
        (SKEWED, SKEWED + OTHER, True),
        (np.where(STEPS % 9, -SKEWED, np.nan), SKEWED * 1e9, True),
        (SKEWED, np.log(SKEWED), False),
        (SKEWED, OTHER, False),
        (NOISE, NOISE, False),
        (np.where(STEPS % 100, NOISE, 1e4), NOISE, False),
        (STEPS * 0, OTHER, False),
    ],
)
def test_tails(values, target, expected):
    assert has_predictive_tail(values, np.stack([target, STEPS * 0], axis=1), 3) is expected
