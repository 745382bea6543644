"""Finds the rows of a whole table that summarise other rows.

Each row is compared with several sets of others: all of them, a run above or below it, and those
that share its labels. A match counts if chance does not explain it, either for this row alone or
for its family, the rows that are labelled alike. Found rows are removed and the search repeats,
so that totals of subtotals come next.
"""

from collections.abc import Iterator

import numpy as np

from mlpx.data.formats.closing_rows import closing_statistics, totals_in_name
from mlpx.data.formats.evidence import (
    FAMILY_BITS,
    GRAND_BITS,
    LONE_BITS,
    MISMATCH_BITS,
    WORDED_BITS,
    Cells,
    Fit,
    Others,
    fit,
)
from mlpx.data.formats.exact_totals import exact_totals
from mlpx.data.formats.figures import Figures

FAMILY_SHARE = 0.6  # So many of a family must match. If fewer do, its label is a mere category.
LONE_TERMS = 5  # Rows 1, 2, 3 of a counter add up too, so a row on its own must sum more.
SEARCHED_ROWS = 2_000_000  # Over all rounds. Unlabelled subtotals take a round each.


def summary_rows(figures: Figures) -> np.ndarray:
    """Their places, in order."""
    count = len(figures.lines)
    if count < 3:
        return np.empty(0, int)
    cells, families = Cells.of(figures.numbers), _families(figures)
    kept = np.ones(count, bool)
    exact = exact_totals(figures, families)
    kept[exact if len(exact) > 1 else closing_statistics(cells, figures, families)] = False
    kept[exact] = False
    for _ in range(min(max(SEARCHED_ROWS // count, 5), 500)):
        rows = np.flatnonzero(kept)
        found = _Round(cells, figures, families, rows).summaries() if len(rows) > 2 else rows[:0]
        if not len(found):
            break
        kept[rows[found]] = False
    kept[totals_in_name(figures, kept)] = False
    return np.flatnonzero(~kept)


def _families(figures: Figures) -> list[np.ndarray]:
    """Ways to number the rows so that totals would share a number; the first is by their words."""
    families = [figures.worded.astype(np.int32)]
    gaps = np.isnan(figures.numbers) @ (1 << np.arange(figures.numbers.shape[1]))
    for labels in (gaps, *figures.labels.T):
        _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        # Labels that occur once, such as "east Summe" and "west Summe", are family 0.
        families.append(np.where(counts[codes] == 1, 0, codes + 1).astype(np.int32))
    return families


class _Round:
    """One search of the rows that are left."""

    def __init__(
        self, cells: Cells, figures: Figures, families: list[np.ndarray], rows: np.ndarray
    ) -> None:
        self.cells, self.labels, self.worded = (
            cells[rows],
            figures.labels[rows],
            figures.worded[rows],
        )
        self.families, self.count = [family[rows] for family in families], len(rows)
        self.after_removed = np.diff(rows, prepend=-1) > 1
        numbers = self.cells.numbers
        self.own = Others.of(numbers)
        self.running = [
            np.concatenate([np.zeros((1, own.shape[1]), kind), own.cumsum(0, kind)])
            for own, kind in zip(self.own, (np.float64, np.int32, np.int32), strict=True)
        ]
        self.echoes = np.zeros(numbers.shape, bool)
        self.echoes[1:] = numbers[1:] == numbers[:-1]
        self.echoes[:-1] |= self.echoes[1:].copy()
        # In a series that doubles, every number is the sum of those before it, and none is a total.
        sizes = np.pad(np.abs(self.own.sums), ((1, 1), (0, 0)), constant_values=np.inf)
        self.leaps = (sizes[1:-1] > 2.2 * np.minimum(sizes[:-2], sizes[2:])).any(1)

    def summaries(self) -> np.ndarray:
        """The rows that the best explanation accounts for. The others may overlap with it."""
        everything = Others(
            *(run[-1] - own for run, own in zip(self.running, self.own, strict=True))
        )
        found = [self._judge(everything, entire_table=True)]
        found += [self._judge(self._between(*ends)) for ends in self._runs()]
        found += [self._judge(others, grouped=True) for others in self._groups()]
        return max(found, key=len)

    def _runs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each row, the start and the end of a run directly above it, or directly below."""
        here = np.arange(self.count)
        # A run stops at an end of the table, or one row short of it, where a grand total may be.
        # Or it stops where a found total was, or where the label of its rows changes.
        ends, short = np.zeros(self.count, bool), (here == 1) | (here == self.count - 1)
        changes = [np.diff(labels, prepend=labels[0]) != 0 for labels in self.labels.T]
        for starts_run in (ends, short, self.after_removed, *changes):
            if starts_run is self.after_removed and not starts_run.any():
                continue
            starts = np.concatenate([[0], np.flatnonzero(starts_run), [self.count]])
            yield starts[np.maximum(starts.searchsorted(here) - 1, 0)], here
            yield here + 1, starts[np.minimum(starts.searchsorted(here + 2), len(starts) - 1)]
        # Or it stops at the next row of the same family.
        for family in self.families:
            if family.min() == family.max():
                continue
            order = family.argsort(kind="stable")
            same = family[order[1:]] == family[order[:-1]]
            above, below = np.zeros(self.count, int), np.full(self.count, self.count)
            above[order[1:][same]], below[order[:-1][same]] = order[:-1][same] + 1, order[1:][same]
            yield above, here
            yield here + 1, below

    def _between(self, starts: np.ndarray, ends: np.ndarray) -> Others:
        return Others(*(run.take(ends, 0) - run.take(starts, 0) for run in self.running))

    def _groups(self) -> Iterator[Others]:
        """The rows, wherever they are, whose labels are the row's own in all columns but one."""
        width = self.labels.shape[1]
        for free in range(width if width > 1 else 0):
            keys = np.delete(self.labels, free, 1) @ (np.arange(1, width, dtype=np.uint64) * 2 + 1)
            group = np.unique(keys, return_inverse=True)[1]
            yield Others(*(
                np.stack([np.bincount(group, column)[group] for column in own.T], axis=1) - own
                for own in self.own
            ))  # fmt: skip

    def _judge(
        self, others: Others, entire_table: bool = False, grouped: bool = False
    ) -> np.ndarray:
        found = fit(self.cells, others, self.echoes)
        if not len(rows := found.rows):
            return rows
        worded, summed = self.worded[rows], found.terms > 0
        needed = (GRAND_BITS if entire_table else LONE_BITS) + np.log2(self.count)
        proven = (found.terms >= LONE_TERMS) & (found.bits >= needed) & self.leaps[rows]
        # The middle row of an evenly spaced group is its mean, so there a mean needs a word.
        means = worded | ((found.mismatches == 0) & (not grouped))
        fits = (summed | means) & ((found.matches >= found.mismatches) | (found.bits >= GRAND_BITS))
        proven |= self._by_words(found, fits, entire_table)
        for family in self.families[1:]:
            proven |= self._by_family(found, fits, family)
        return rows[proven]

    def _by_words(self, found: Fit, fits: np.ndarray, entire_table: bool) -> np.ndarray:
        """Rows with a word such as Total, unless most of those do not fit: then it is a name."""
        worded = self.worded[found.rows]
        if entire_table and self.worded.sum() <= 2 and (sums := worded & (found.terms > 1)).any():
            return sums & (fits | (found.terms >= LONE_TERMS))
        fits = fits & worded
        most = fits.sum() >= FAMILY_SHARE * self.worded.sum()
        return fits & (most and found.bits[fits].sum() >= WORDED_BITS)

    def _by_family(self, found: Fit, fits: np.ndarray, family: np.ndarray) -> np.ndarray:
        sizes, own = np.bincount(family), family[found.rows]
        fitting, bits, terms, wrong = (
            np.bincount(own, fits * values, len(sizes))
            for values in (1, found.fresh_bits, found.terms, found.mismatches)
        )
        needed = FAMILY_BITS + np.log2(len(sizes)) + MISMATCH_BITS * wrong / np.maximum(fitting, 1)
        most = (fitting >= FAMILY_SHARE * sizes) & (sizes <= self.count / 2)
        return fits & (most & (bits >= needed) & ((terms > 2) | (fitting > 2)))[own]
