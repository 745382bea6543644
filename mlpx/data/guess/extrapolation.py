"""Finds the columns that a model must be able to follow beyond a clip or its last bin.

`targets` has a column for each number to predict, and none when the task has classes.
"""

from collections.abc import Callable

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.scaling import Scale, apply_scales
from mlpx.data.schema import Column, NumberInput, Treatment
from mlpx.data.statistics import ranks
from mlpx.errors import listed

SAMPLE_ROWS = 100_000
# Shares of a variance that a straight line explains.
DRIFT_SHARE = 0.9  # Half a year's temperatures stay below this, and they turn back.
TARGET_SHARE = 0.8
TAIL_SHARE = 0.05
# A straight column explains this much of the variance that the line leaves, and has no value
# beyond so many standard deviations. A bend may explain only this share of what the column does.
STRONG, LINE_REACH, BEND = 0.25, 6, 0.002
LINE_ROWS, LINE_COLUMNS = 5000, 200
# By chance, one far value explains up to z² / rows, where z is its target in standard deviations.
CHANCE_SQUARES = 5**2


def treatments(
    source: Source, train: np.ndarray, targets: np.ndarray, config: Config
) -> Callable[[Column, np.ndarray], Treatment]:
    """A function that decides a column's treatment from its values in the rows of `train`."""
    if not config.dataset.extrapolate:
        return lambda column, values: "usual"
    order, clip = None, config.model.smooth_clip
    if source.times is not None:
        order = np.argsort(source.times[train], kind="stable")
    straight = straight_columns(source, train, targets) if clip and targets.size else set()

    def treatment(column: Column, values: np.ndarray) -> Treatment:
        if order is not None and (column.kind == "date" or is_trend(values[order], targets[order])):
            return "trend"
        if column.name in straight:
            return "trend"
        numbers = targets.size and column.kind != "date"
        return "tail" if clip and numbers and has_telling_tail(values, targets, clip) else "usual"

    return treatment


def extrapolation_guesses(numbers: list[NumberInput]) -> list[Guess]:
    found = {
        "followed in a straight line": [number.column for number in numbers if number.trend],
        "followed into a long tail": [number.column for number in numbers if number.part == "tail"],
    }
    reasons = (f"{how}: {listed(names, 5)}" for how, names in found.items() if names)
    return [Guess("dataset.extrapolate", True, r, "dataset.extrapolate=false") for r in reasons]


def is_trend(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a column, in time's order, drifts steadily or carries the target with it.

    It is judged by ranks, so that a mistyped cell does not hide a trend.
    """
    values, targets = _present(values, targets)
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    followed = np.column_stack([np.arange(len(values)), *map(ranks, targets.T)])
    drift, *carried = _explained(ranks(values), followed)
    return bool(drift > DRIFT_SHARE) or any(share > TARGET_SHARE for share in carried)


def straight_columns(source: Source, train: np.ndarray, targets: np.ndarray) -> set[str]:
    """The columns that a target follows closely, and in a straight line, in a linear regression."""
    sample, columns = slice(None, None, 1 + len(train) // LINE_ROWS), source.every_column
    numeric = {c.name: c for c in source.features if c.kind in ("numeric", "duration")}
    names = sorted(numeric)
    if not 0 < len(names) <= min(len(train) / 10, LINE_COLUMNS):
        return set()
    x = np.column_stack(
        [numeric[n].without_suspects(np.asarray(columns[n][train[sample]])) for n in names]
    )
    with np.errstate(all="ignore"):
        present = ~np.isnan(x)
        x = np.where(present, x - np.nansum(x, 0) / present.sum(0), 0)
        x = np.nan_to_num(x / x.std(0))
    y = targets[sample] - targets[sample].mean(0)
    slopes = np.linalg.lstsq(x, y, rcond=1e-3)[0]
    residuals, found = y - x @ slopes, set()
    noise = residuals.var(0)
    for name, values, own in zip(names, x.T, slopes**2, strict=True):
        strong = (own > noise * STRONG) & (own > y.var(0) / 100)
        if not strong.any() or abs(values).max() > LINE_REACH or len(np.unique(values)) < 3:
            continue
        # A bend shows as residuals whose means differ along the column by more than chance.
        _, bins, sizes = np.unique(
            ranks(values) * 12 // len(values), return_inverse=True, return_counts=True
        )
        means = np.array([np.bincount(bins, each) / sizes for each in residuals.T])
        bend = (means**2 @ sizes - 2 * len(sizes) * noise) / len(values)
        if (strong & (bend < own * BEND)).any():
            found.add(name)
    return found


def has_telling_tail(values: np.ndarray, targets: np.ndarray, clip: float) -> bool:
    """Whether a column's far values are signal: the target follows them, as price does area.

    The plain column then explains more than the squashed one. With outliers it explains less.
    """
    values, targets = _present(values, targets)
    if len(values) <= CHANCE_SQUARES:
        return False
    plain = apply_scales(values, [Scale.fit(values, "robust")]).astype(np.float64)
    squashed = plain / np.sqrt(1 + (plain / clip) ** 2)
    gain = _explained(plain, targets) - _explained(squashed, targets)
    return bool((gain > max(TAIL_SHARE, CHANCE_SQUARES / len(values))).any())


def _present(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    return values[rows], targets[rows]


def _explained(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The share of each target's variance that a straight line explains; NaN for a constant."""
    with np.errstate(all="ignore"):
        return np.array([np.corrcoef(values, target)[0, 1] ** 2 for target in targets.T])
