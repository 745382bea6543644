"""Finds the columns that a model must be able to follow beyond a clip or its last bin."""

import numpy as np

from mlpx.data.scaling import Scale, apply_scales

SAMPLE_ROWS = 100_000
TREND_CORRELATION = 0.8  # Between the ranks of a column's values and of its rows.
LATE_SHARE, NOVEL_SHARE = 1 / 6, 0.1
SQUASH = 3
TAIL_SHARE = 0.05  # Of the target's variance.
TAIL_CHANCE = 25  # One stray value explains so many rows' worth only beside a five-sigma target.


def is_trend(values: np.ndarray) -> bool:
    """Whether a column, in the order of its rows, drifts or keeps reaching new ground."""
    values = values[~np.isnan(values)]
    values = values[:: 1 + len(values) // SAMPLE_ROWS]
    if len(values) < 2 or not np.ptp(values):
        return False
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    ranks = np.sort(values).searchsorted(values)
    if abs(np.corrcoef(ranks, np.arange(len(values)))[0, 1]) > TREND_CORRELATION:
        return True
    early, late = np.split(values, [int(len(values) * (1 - LATE_SHARE))])
    novel = ((late < early.min()) | (late > early.max())).sum()
    return bool(novel > max(NOVEL_SHARE * len(late), 3))


def has_telling_tail(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a column's far values are signal: the target follows them, as price does area.

    The plain column then explains more than the squashed one. With outliers it explains less.
    """
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    if len(rows) <= TAIL_CHANCE:
        return False
    plain = apply_scales(values[rows], [Scale.fit(values[rows], "robust")]).astype(np.float64)
    squashed = plain / np.sqrt(1 + (plain / SQUASH) ** 2)
    with np.errstate(all="ignore"):  # A constant explains nothing.
        explained = np.corrcoef([plain, squashed], targets[rows].T)[:2, 2:] ** 2
    return bool((explained[0] - explained[1] > max(TAIL_SHARE, TAIL_CHANCE / len(rows))).any())
