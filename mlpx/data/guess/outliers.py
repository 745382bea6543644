"""Finds outliers in the target. They may be typing errors, or they may be real.

Under a squared loss, one such row can outweigh all the others. A heavy tail has no outliers: its
largest values are far apart too, and their spacing predicts how far the next one may lie.
"""

from dataclasses import replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded, number_key
from mlpx.data.statistics import ranks, sample_rows
from mlpx.errors import UsageError, listed, quoted
from mlpx.warnings import ReadingWarning

MIN_ROWS = 20
MIN_VALUES = 6  # Fewer distinct values may be class numbers.
MAX_OUTLIERS = 10
TAIL_ROWS = 50
# An outlier is at least this many times as far from the median as the farthest inlier.
MIN_GAP_RATIO = 6
SURPRISE = 8  # A tail has such a gap by chance about once in e**SURPRISE tables.


def guess_outliers(dataset: Dataset, typed: bool | None) -> tuple[Dataset, list[int]]:
    """Return the dataset with a guess or a warning added, and the lines to leave out."""
    rows: set[int] = set()
    findings = []
    for name, values in zip(dataset.target_names, dataset.rows.targets, strict=True):
        if typed is False or isinstance(values, Coded) or not len(far := _far_rows(values)):
            continue
        if (typed or _dominate(values, far)) and not _explained_by_feature(dataset, values, far):
            rows.update(far.tolist())
            positions = (
                f"{number_key(values[n])} ({dataset.line_word} {dataset.lines[n]})"
                for n in far.tolist()
            )
            findings.append(
                f"the target {quoted(name)} is far from all others at {listed(positions)}"
            )
    if not rows:
        return dataset, []
    description, leave_out = (
        "; ".join(findings),
        "If that is an error, add: dataset.find_slips=true",
    )
    if typed:
        guess = Guess(
            "dataset.find_slips", True, f"left out, as {description}", "dataset.find_slips=false"
        )
        lines = dataset.lines[sorted(rows)].tolist()
        return replace(dataset, guesses=[*dataset.guesses, guess]), lines
    if dataset.frame or not dataset.schema:
        warning = ReadingWarning(f"{description}. It is taken as real. {leave_out}")
        return replace(dataset, warnings=[*dataset.warnings, warning]), []
    raise UsageError(
        f"{dataset.name}: {description}, and that would decide both the model and its scores.",
        leave_out,
        "If it is real, add: dataset.find_slips=false",
    )


def _dominate(values: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether these rows hold most of the target's variance."""
    return bool(np.nanvar(np.delete(values, rows)) < np.nanvar(values) / 2)


def _far_rows(values: np.ndarray) -> np.ndarray:
    """Return the rows of the few values that lie further out than the tail can explain."""
    sample = values[sample_rows(len(values))]
    sample = sample[~np.isnan(sample)]
    if len(sample) < MIN_ROWS or len(np.unique(sample)) < MIN_VALUES:
        return np.empty(0, int)
    distances = np.abs(values - np.median(sample))
    # This skips missing values, and the zeros of a mostly-zero amount.
    away = distances[distances > 0]
    kept = min(len(away), MAX_OUTLIERS + TAIL_ROWS + 1)
    far = np.sort(np.partition(away, -kept)[-kept:])[::-1]
    most = min(max(len(away) // 100, 2 + (len(away) >= 100)), MAX_OUTLIERS)
    for count in range(most if len(away) >= MIN_ROWS - 1 else 0, 0, -1):
        tail = far[count : count + min(TAIL_ROWS, max(len(away) // 5, 8)) + 1]
        # Hill's estimator of the tail index.
        heaviness = np.log(tail[:-1] / tail[-1]).mean()
        # A short tail gives a less certain estimate.
        surprise = len(tail) * np.expm1(SURPRISE / len(tail))
        if np.log(far[count - 1] / tail[0]) > max(np.log(MIN_GAP_RATIO), surprise * heaviness):
            rows = np.flatnonzero(distances >= far[count - 1])
            _, which, repeats = np.unique(values[rows], return_inverse=True, return_counts=True)
            # A value that repeats is a missing-value code, or is real.
            return rows[repeats[which] < 3]
    return np.empty(0, int)


def _explained_by_feature(dataset: Dataset, target: np.ndarray, outliers: np.ndarray) -> bool:
    """Return whether a feature that correlates with the target is also extreme in these rows."""
    features, rows = dataset.rows.features, sample_rows(len(target))
    for values in features.values() if isinstance(features, dict) else features.T:
        if isinstance(values, Coded):
            continue
        inliers = rows[~np.isnan(values[rows] + target[rows]) & ~np.isin(rows, outliers)]
        if len(inliers) < MIN_ROWS / 2:
            continue
        centre = np.median(values[inliers])
        reach = np.abs(values[inliers] - centre).max()
        far = reach > 0 and (np.abs(values[outliers] - centre) > 2 * reach).all()
        if far and abs(np.corrcoef(ranks(values[inliers]), ranks(target[inliers]))[0, 1]) > 0.3:
            return True
    return False
