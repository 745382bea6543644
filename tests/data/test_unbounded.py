import numpy as np
import pytest

from mlpx.data.unbounded import has_telling_tail, is_trend

NOISE, OTHER = np.random.default_rng(0).normal(size=(2, 600))
STEPS = np.arange(600.0)
SKEWED = np.exp(1.5 * NOISE)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (STEPS // 200, True),
        (-STEPS + 40 * NOISE, True),
        (np.where(STEPS % 9, STEPS + 40 * NOISE, np.nan), True),
        (NOISE + (STEPS > 540) * 9, True),
        (NOISE, False),
        (np.sin(STEPS / 10), False),
        (STEPS * 0, False),
        (STEPS * np.nan, False),
    ],
)
def test_trends(values, expected):
    assert is_trend(values) is expected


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
    assert has_telling_tail(values, np.stack([target, STEPS * 0], axis=1)) is expected
