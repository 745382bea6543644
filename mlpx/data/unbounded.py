"""Finds the columns that a model must be able to follow beyond a clip or its last bin.

`targets` has a column for each number to predict, and none when the task has classes.
"""

import numpy as np

from mlpx.data.scaling import Scale, apply_scales

SAMPLE_ROWS = 100_000
TREND_SHARE = 0.8  # Of the target's variance.
TAIL_SHARE = 0.05
TAIL_CHANCE = 25  # One stray value explains so many rows' worth only beside a five-sigma target.
SQUASH = 3


def is_trend(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a column, in time's order, never turns back or carries the target with it."""
    values, targets = _present(values, targets)
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    return bool((_explained(values, targets) > TREND_SHARE).any())


def has_telling_tail(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a column's far values are signal: the target follows them, as price does area.

    The plain column then explains more than the squashed one. With outliers it explains less.
    """
    values, targets = _present(values, targets)
    if len(values) <= TAIL_CHANCE:
        return False
    plain = apply_scales(values, [Scale.fit(values, "robust")]).astype(np.float64)
    squashed = plain / np.sqrt(1 + (plain / SQUASH) ** 2)
    gain = _explained(plain, targets) - _explained(squashed, targets)
    return bool((gain > max(TAIL_SHARE, TAIL_CHANCE / len(values))).any())


def _present(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    return values[rows], targets[rows]


def _explained(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The share of each target's variance that a straight line explains; NaN for a constant."""
    with np.errstate(all="ignore"):
        return np.array([np.corrcoef(values, target)[0, 1] ** 2 for target in targets.T])
