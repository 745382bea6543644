"""Finds the summaries that are not plain sums: a last block of statistics, and stale totals."""

import numpy as np

from mlpx.data.formats.evidence import FAMILY_BITS, PRECISION, WORDED_BITS, Cells
from mlpx.data.formats.figures import Figures

EDGE_ROWS = 8  # How many rows of statistics may close a table.
SMALL_COUNTS = 20  # Among rows that come to less than this in all, a row of zeros is no surprise.


def closing_statistics(cells: Cells, figures: Figures, families: list[np.ndarray]) -> np.ndarray:
    """Last rows, under labels of their own, that give the mean, the maximum and the like."""
    count = len(figures.lines)
    labelled = figures.worded | np.any([family == 0 for family in families[1:]], axis=0)
    labelled |= np.isnan(figures.numbers).any(1)
    for start in range(max(count - EDGE_ROWS, 3), count):
        if not labelled[start]:
            continue
        body, closing = cells.numbers[:start], cells[np.arange(start, count)]
        statistics = np.stack([_statistics(column) for column in body.T], axis=1)
        leeway = closing.step / 2 + PRECISION * np.abs(closing.numbers)
        matched = np.abs(closing.numbers - statistics[:, None]) <= leeway
        complete = (matched | np.isnan(closing.numbers)).all(2) & matched.any(2) & labelled[start:]
        bits = np.where(matched & (closing.numbers != body[-1]), closing.bits, 0).sum(2)
        needed = np.where(figures.worded[start:], WORDED_BITS, FAMILY_BITS)
        # One sum or mean must be beyond doubt. The block then runs to the last row that matches.
        if not complete[:, 0].any() or not (complete & (bits >= needed))[:2].any():
            continue
        block = np.arange(start, start + np.flatnonzero(complete.any(0))[-1] + 1)
        # Where every row has a name of its own, a small count may be the minimum by chance.
        marked = figures.worded[start] or labelled[:start].mean() < 0.5
        if labelled[block].all() and (marked or bits[complete[:, 0], 0].max() >= WORDED_BITS):
            return block
    return np.empty(0, int)


def _statistics(column: np.ndarray) -> np.ndarray:
    """The sum and the mean, then the others that a spreadsheet or pandas puts under a table."""
    values = np.sort(column[~np.isnan(column)])
    if (count := len(values)) < 2:
        return np.full(8, np.nan)
    median, deviation = (values[count // 2] + values[(count - 1) // 2]) / 2, values.std()
    unbiased = deviation * (count / (count - 1)) ** 0.5
    total = values.sum()
    return np.array(
        [total, total / count, median, values[0], values[-1], deviation, unbiased, count]
    )


def totals_in_name(figures: Figures, kept: np.ndarray) -> np.ndarray:
    """Rows called totals that do not add up, as under an excerpt, and are still unlike any data."""
    plain, worded = kept & ~figures.worded, kept & figures.worded
    if not plain.any() or not worded.any():
        return np.empty(0, int)
    sizes, gaps = np.nan_to_num(np.abs(figures.numbers)), np.isnan(figures.numbers)
    largest = sizes[plain].max(0)
    far = ((sizes > 2 * largest) & (largest > 0)).sum(1)
    dwarfs = far >= np.maximum((sizes > 0).sum(1) / 2, 1)
    # It lacks what every row of data has, or holds the zeros of formulas that were never run.
    zeros_are_odd = sizes[plain].any(1).all() and sizes[plain].sum() >= SMALL_COUNTS
    hollow = gaps[:, ~gaps[plain].any(0)].any(1) | (~sizes.any(1) & zeros_are_odd)
    closing = np.arange(len(kept)) > np.flatnonzero(plain)[-1]
    closing &= worded.sum() == (worded & closing).sum() <= min(EDGE_ROWS, plain.sum() / 2)
    # Among the rows, "Total" may be the name of a giant, unless most such rows proved to be totals.
    mostly_totals = (~kept & figures.worded).sum() > worded.sum()
    return np.flatnonzero(worded & ((closing & (dwarfs | hollow)) | (mostly_totals & dwarfs)))
