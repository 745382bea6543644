"""Finds targets that are slips of the hand or of the unit, such as grams among kilograms.

Under a squared loss one such row can outweigh all the others. A heavy tail is no slip: its
largest values lie far apart too, and that spacing says how far the next one may lie.
"""

from dataclasses import replace

import numpy as np

from mlpx.data.evidence import ranks, sample_rows
from mlpx.data.rows import Coded, Source, number_key
from mlpx.errors import listed, quoted
from mlpx.warnings import ReadingWarning

FEWEST_ROWS = 20
FEWEST_VALUES = 6  # Fewer may be the codes of classes.
MOST_SLIPS = 10
TAIL_ROWS = 50
LEAST_LEAP = 6  # A slip is at least this many times as far from the median as any sound value.
SURPRISE = 8  # A tail makes so wide a leap about once in e**SURPRISE tables.


def without_slips(source: Source) -> Source:
    """The source with the slips in its targets made blank, and a warning that names them."""
    targets, warnings = list(source.rows.targets), list(source.warnings)
    for n, values in enumerate(targets):
        if isinstance(values, Coded):
            continue
        if not len(slips := _leaps(values)) or _have_a_cause(source, values, slips):
            continue
        lines = slips + 1 if source.rows.lines is None else source.rows.lines[slips]
        places = (
            f"{number_key(value)} ({source.line_word} {line})"
            for value, line in zip(values[slips], lines, strict=True)
        )
        warnings.append(
            ReadingWarning(
                f"the target {quoted(source.target_names[n])} is far from all its other values at "
                f"{listed(places)}. That looks like a slip, and is left out; "
                "dataset.find_slips=false keeps it."
            )
        )
        cleared = values.astype(np.float64)
        cleared[slips] = np.nan
        targets[n] = source.store.keep(cleared)
    if len(warnings) == len(source.warnings):
        return source
    return replace(source, rows=replace(source.rows, targets=targets), warnings=warnings)


def _leaps(values: np.ndarray) -> np.ndarray:
    """The rows of the few values that lie further out than the tail below them could reach."""
    sample = values[sample_rows(len(values))]
    sample = sample[~np.isnan(sample)]
    if len(sample) < FEWEST_ROWS or len(np.unique(sample)) < FEWEST_VALUES:
        return np.empty(0, int)
    distances = np.abs(values - np.median(sample))
    away = distances[distances > 0]  # Without blanks, and the zeros of a mostly-zero amount.
    kept = min(len(away), MOST_SLIPS + TAIL_ROWS + 1)
    far = np.sort(np.partition(away, -kept)[-kept:])[::-1]
    most = min(max(len(away) // 100, 2 + (len(away) >= 100)), MOST_SLIPS)
    for count in range(most if len(away) >= FEWEST_ROWS - 1 else 0, 0, -1):
        tail = far[count : count + min(TAIL_ROWS, max(len(away) // 5, 8)) + 1]
        # Hill's estimate: the mean logarithm of the leap from the largest value to one more.
        heaviness = np.log(tail[:-1] / tail[-1]).mean()
        surprise = len(tail) * np.expm1(SURPRISE / len(tail))  # A short tail tells less.
        if np.log(far[count - 1] / tail[0]) > max(np.log(LEAST_LEAP), surprise * heaviness):
            rows = np.flatnonzero(distances >= far[count - 1])
            _, which, repeats = np.unique(values[rows], return_inverse=True, return_counts=True)
            return rows[repeats[which] < 3]  # A value that recurs is a marker or a fact.
    return np.empty(0, int)


def _have_a_cause(source: Source, target: np.ndarray, slips: np.ndarray) -> bool:
    """Whether a feature that the target follows is far out in the same rows, as a giant's is."""
    features, rows = source.rows.features, sample_rows(len(target))
    for values in features.values() if isinstance(features, dict) else features.T:
        if isinstance(values, Coded):
            continue
        sound = rows[~np.isnan(values[rows] + target[rows]) & ~np.isin(rows, slips)]
        if len(sound) < FEWEST_ROWS / 2:
            continue
        centre = np.median(values[sound])
        reach = np.abs(values[sound] - centre).max()
        far = reach > 0 and (np.abs(values[slips] - centre) > 2 * reach).all()
        if far and abs(np.corrcoef(ranks(values[sound]), ranks(target[sound]))[0, 1]) > 0.3:
            return True
    return False
