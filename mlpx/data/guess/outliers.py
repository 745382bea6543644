"""Finds lone targets that are far from all others. They may be typing errors, or they may be real.

Under a squared loss one such row can outweigh all the others. A heavy tail has no outliers: its
largest values lie far apart too, and that spacing says how far the next one may lie.
"""

from dataclasses import replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.dataset import Source
from mlpx.data.rows import Coded, number_key
from mlpx.data.statistics import ranks, sample_rows
from mlpx.errors import UsageError, listed, quoted
from mlpx.warnings import ReadingWarning

FEWEST_ROWS = 20
FEWEST_VALUES = 6  # Fewer may be the codes of classes.
MOST_OUTLIERS = 10
TAIL_ROWS = 50
LEAST_LEAP = 6  # An outlier is at least this many times as far from the median as any sound value.
SURPRISE = 8  # A tail makes so wide a leap about once in e**SURPRISE tables.


def guess_outliers(source: Source, typed: bool | None) -> tuple[Source, list[int]]:
    """The lines whose targets are left out, and the source with its guess or its warning."""
    rows: set[int] = set()
    doubts = []
    for name, values in zip(source.target_names, source.rows.targets, strict=True):
        if typed is False or isinstance(values, Coded) or not len(far := _leaps(values)):
            continue
        if (typed or _dominate(values, far)) and not _have_a_cause(source, values, far):
            rows.update(far.tolist())
            places = (
                f"{number_key(values[n])} ({source.line_word} {source.lines[n]})"
                for n in far.tolist()
            )
            doubts.append(f"the target {quoted(name)} is far from all others at {listed(places)}")
    if not rows:
        return source, []
    doubt, leave_out = "; ".join(doubts), "If that is an error, add: dataset.find_slips=true"
    if typed:
        guess = Guess(
            "dataset.find_slips", True, f"left out, as {doubt}", "dataset.find_slips=false"
        )
        return replace(source, guesses=[*source.guesses, guess]), source.lines[
            sorted(rows)
        ].tolist()
    if source.frame or not source.layout:
        warning = ReadingWarning(f"{doubt}. It is taken as real. {leave_out}")
        return replace(source, warnings=[*source.warnings, warning]), []
    raise UsageError(
        f"{source.name}: {doubt}, and that would decide both the model and its scores.",
        leave_out,
        "If it is real, add: dataset.find_slips=false",
    )


def _dominate(values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows hold most of the target's variance."""
    return bool(np.nanvar(np.delete(values, rows)) < np.nanvar(values) / 2)


def _leaps(values: np.ndarray) -> np.ndarray:
    """The rows of the few values that lie further out than the tail below them could reach."""
    sample = values[sample_rows(len(values))]
    sample = sample[~np.isnan(sample)]
    if len(sample) < FEWEST_ROWS or len(np.unique(sample)) < FEWEST_VALUES:
        return np.empty(0, int)
    distances = np.abs(values - np.median(sample))
    away = distances[distances > 0]  # Without blanks, and the zeros of a mostly-zero amount.
    kept = min(len(away), MOST_OUTLIERS + TAIL_ROWS + 1)
    far = np.sort(np.partition(away, -kept)[-kept:])[::-1]
    most = min(max(len(away) // 100, 2 + (len(away) >= 100)), MOST_OUTLIERS)
    for count in range(most if len(away) >= FEWEST_ROWS - 1 else 0, 0, -1):
        tail = far[count : count + min(TAIL_ROWS, max(len(away) // 5, 8)) + 1]
        # Hill's estimate: the mean logarithm of the leap from the largest value to one more.
        heaviness = np.log(tail[:-1] / tail[-1]).mean()
        surprise = len(tail) * np.expm1(SURPRISE / len(tail))  # A short tail tells less.
        if np.log(far[count - 1] / tail[0]) > max(np.log(LEAST_LEAP), surprise * heaviness):
            rows = np.flatnonzero(distances >= far[count - 1])
            _, which, repeats = np.unique(values[rows], return_inverse=True, return_counts=True)
            return rows[
                repeats[which] < 3
            ]  # A value that recurs is a missing-value code, or a fact.
    return np.empty(0, int)


def _have_a_cause(source: Source, target: np.ndarray, outliers: np.ndarray) -> bool:
    """Whether a feature that the target follows is far out in the same rows, as a giant's is."""
    features, rows = source.rows.features, sample_rows(len(target))
    for values in features.values() if isinstance(features, dict) else features.T:
        if isinstance(values, Coded):
            continue
        sound = rows[~np.isnan(values[rows] + target[rows]) & ~np.isin(rows, outliers)]
        if len(sound) < FEWEST_ROWS / 2:
            continue
        centre = np.median(values[sound])
        reach = np.abs(values[sound] - centre).max()
        far = reach > 0 and (np.abs(values[outliers] - centre) > 2 * reach).all()
        if far and abs(np.corrcoef(ranks(values[sound]), ranks(target[sound]))[0, 1]) > 0.3:
            return True
    return False
