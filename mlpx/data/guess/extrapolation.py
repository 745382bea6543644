"""Finds the columns along which a model must extrapolate, past its clipping or its last bin.

`targets` has a column for each number to predict, and none in classification.
"""

from collections.abc import Callable

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.scaling import Scale, apply_scales
from mlpx.data.schema import Column, NumberInput, Treatment
from mlpx.data.statistics import ranks
from mlpx.errors import listed

SAMPLE_ROWS = 100_000
# Thresholds on R², the share of variance that a straight line explains.
DRIFT_SHARE = 0.9  # Half a year's temperatures stay below this, and do not keep rising.
TARGET_SHARE = 0.8
TAIL_SHARE = 0.05
MIN_SIGNAL_TO_NOISE = 0.25  # What a linear column must explain, over the residual variance.
MAX_Z_SCORE = 6  # Its values must stay within this many standard deviations.
MAX_CURVATURE = 0.002  # What its curvature may explain, over what its slope does.
LINE_ROWS, LINE_COLUMNS = 5000, 200
# By chance, one far value explains up to z² / rows, where z is its target in standard deviations.
CHANCE_SQUARES = 5**2


def treatments(
    dataset: Dataset, train: np.ndarray, targets: np.ndarray, config: Config
) -> Callable[[Column, np.ndarray], Treatment]:
    """Return a function that decides a column's treatment from its training values."""
    order, clip = None, config.model.smooth_clip
    default: Treatment = "bounded" if clip else "usual"
    if not config.dataset.extrapolate:
        return lambda column, values: default
    if dataset.times is not None:
        order = np.argsort(dataset.times[train], kind="stable")
    linear = linear_columns(dataset, train, targets) if clip and targets.size else set()

    def treatment(column: Column, values: np.ndarray) -> Treatment:
        if order is not None and (column.type == "date" or is_trend(values[order], targets[order])):
            return "trend"
        if column.name in linear:
            return "trend"
        numbers = targets.size and column.type != "date"
        return (
            "tail" if clip and numbers and has_predictive_tail(values, targets, clip) else default
        )

    return treatment


def extrapolation_guesses(numbers: list[NumberInput]) -> list[Guess]:
    found = {
        "extrapolated as a linear trend": [number.column for number in numbers if number.trend],
        "extrapolated into a long tail": [
            number.column for number in numbers if number.part == "tail"
        ],
    }
    reasons = (f"{how}: {listed(names, 5)}" for how, names in found.items() if names)
    return [Guess("dataset.extrapolate", True, r, "dataset.extrapolate=false") for r in reasons]


def is_trend(values: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether a column, in time order, drifts steadily or moves with the target.

    It uses ranks, so that a mistyped cell does not hide a trend.
    """
    values, targets = _present(values, targets)
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    time_and_targets = np.column_stack([np.arange(len(values)), *map(ranks, targets.T)])
    drift, *target_r2 = _explained(ranks(values), time_and_targets)
    return bool(drift > DRIFT_SHARE) or any(share > TARGET_SHARE for share in target_r2)


def linear_columns(dataset: Dataset, train: np.ndarray, targets: np.ndarray) -> set[str]:
    """Return the columns with a strong and linear effect on a target, in a linear regression."""
    sample, columns = slice(None, None, 1 + len(train) // LINE_ROWS), dataset.every_column
    numeric = {c.name: c for c in dataset.features if c.type in ("numeric", "duration")}
    names = sorted(numeric)
    if not 0 < len(names) <= min(len(train) / 10, LINE_COLUMNS):
        return set()
    x = np.column_stack(
        [numeric[n].without_possible_codes(np.asarray(columns[n][train[sample]])) for n in names]
    )
    with np.errstate(all="ignore"):
        present = ~np.isnan(x)
        x = np.where(present, x - np.nansum(x, 0) / present.sum(0), 0)
        x = np.nan_to_num(x / x.std(0))
    y = targets[sample] - targets[sample].mean(0)
    slopes = np.linalg.lstsq(x, y, rcond=1e-3)[0]
    residuals, found = y - x @ slopes, set()
    noise = residuals.var(0)
    for name, values, squared_slopes in zip(names, x.T, slopes**2, strict=True):
        strong = (squared_slopes > noise * MIN_SIGNAL_TO_NOISE) & (squared_slopes > y.var(0) / 100)
        if not strong.any() or abs(values).max() > MAX_Z_SCORE or len(np.unique(values)) < 3:
            continue
        # Curvature shows as residuals whose means vary along the column by more than chance.
        _, bins, sizes = np.unique(
            ranks(values) * 12 // len(values), return_inverse=True, return_counts=True
        )
        means = np.array([np.bincount(bins, each) / sizes for each in residuals.T])
        curvature = (means**2 @ sizes - 2 * len(sizes) * noise) / len(values)
        if (strong & (curvature < squared_slopes * MAX_CURVATURE)).any():
            found.add(name)
    return found


def has_predictive_tail(values: np.ndarray, targets: np.ndarray, clip: float) -> bool:
    """Return whether a column's extreme values predict the target, as area does price.

    The raw column then explains more than the clipped one. With outliers it explains less.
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
    """Return the R² of a straight line for each target, or NaN for a constant."""
    with np.errstate(all="ignore"):
        return np.array([np.corrcoef(values, target)[0, 1] ** 2 for target in targets.T])
