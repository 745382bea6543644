"""Finds a table's rows of totals while its batches stream past.

A small table is searched outright. A large one is only screened, which costs little, and is
searched once the screen sees a sign of totals.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.closing_rows import EDGE_ROWS
from mlpx.data.formats.evidence import FAMILY_BITS, Cells, Others, fit
from mlpx.data.formats.figures import FigureReader, Figures
from mlpx.data.formats.sheet import Batch, Sheet
from mlpx.data.formats.summaries import summary_rows
from mlpx.errors import UsageError

SMALL_ROWS = 5000
SCREENED_ROWS = 300
# How many columns of numbers are compared.
COLUMNS = 12  # In a table that is one batch.
REREAD_COLUMNS = 3  # In a longer one, once it shows a sign.
WATCHED_COLUMNS = 2  # By the screen, in every row.
FAR = 5  # A total of hundreds of rows is at least so many times the largest of them.


class TotalsFinder:
    """Is shown each batch of one table in turn, and picks out its totals."""

    def __init__(
        self, sheet: Sheet, dataset: DatasetConfig, again: Callable[[], Iterator[Batch]]
    ) -> None:
        self._sheet, self._dataset, self._again = sheet, dataset, again
        self._reader: FigureReader | None = None
        self._head: Figures | None = None
        self._sums: dict[int, float] = {}  # Of the rows so far, by the watched columns' places.
        self._lines: np.ndarray | None = None  # Those of the totals, once the table is searched.

    def places(self, batch: Batch, last: bool) -> np.ndarray:
        entire_table = last and self._reader is None
        self._reader = self._reader or FigureReader(self._sheet, self._dataset, batch.cells)
        reader = self._reader
        if self._lines is None and reader.marks:
            small = entire_table and len(batch.lines) <= SMALL_ROWS
            if small or self._shows_sign(reader, batch, last):
                self._lines = lines = self._search(reader, batch, entire_table)
                if len(lines) and lines[0] < batch.lines[0]:
                    raise UsageError(
                        f"{self._sheet.where(lines[0])} is a total of other rows, which only the "
                        "rest of this large table shows.",
                        "Remove the table's totals, or to read them as data: dataset.totals=keep",
                    )
        if self._lines is None:
            return np.empty(0, int)
        return np.flatnonzero(np.isin(batch.lines, self._lines))

    def _search(self, reader: FigureReader, batch: Batch, entire_table: bool) -> np.ndarray:
        if not entire_table:
            # This batch may end in totals, and so show which columns they fill.
            own = FigureReader(self._sheet, self._dataset, batch.cells)
            reader = own if own.marks else reader
            if len(lines := self._grand_totals(reader)):
                return lines
        figures = (
            reader.read([batch], COLUMNS)
            if entire_table
            else reader.read(self._again(), REREAD_COLUMNS)
        )
        return figures.lines[summary_rows(figures)]

    def _grand_totals(self, reader: FigureReader) -> np.ndarray:
        """The first or the last rows, if they summarise all the rest. This takes little memory."""
        each = (reader.read([batch], REREAD_COLUMNS) for batch in self._again() if len(batch.lines))
        head = tail = next(each)
        totals = [Others.of(head.numbers).summed()]
        for tail in each:
            totals.append(Others.of(tail.numbers).summed())
        everything = [np.sum(parts, 0) for parts in zip(*totals, strict=True)]
        ends = [(tail, np.arange(-count, 0)) for count in (3, 2, 1)] + [(head, np.array([0]))]
        for figures, rows in ends:
            if len(figures.lines) <= len(rows):
                continue
            cells = Cells.of(figures.numbers)[rows]
            own = Others.of(cells.numbers).summed()
            rest = (np.tile(a - b, (len(rows), 1)) for a, b in zip(everything, own, strict=True))
            found = fit(cells, Others(*rest), np.zeros(cells.numbers.shape, bool))
            sums = (found.terms > 0) & (found.bits >= FAMILY_BITS)
            means = figures.worded[rows][found.rows] | (found.bits >= FAMILY_BITS)
            if sums.any() and (sums | means).sum() == len(rows):
                return figures.lines[rows]
        return np.empty(0, int)

    def _shows_sign(self, reader: FigureReader, batch: Batch, last: bool) -> bool:
        if self._head is None:
            self._head = head = reader.read([batch.part(0, SCREENED_ROWS)], COLUMNS)
            if _stands_out(head.numbers[:2], head.numbers[2:]):
                return True
            if (head.worded.any() or _adds_up(head.numbers)) and len(summary_rows(head)):
                return True
            self._sums = dict.fromkeys(self._watched(reader, head.numbers), 0.0)
        return self._meets_running_sum(reader, batch) or (last and self._ends_oddly(reader, batch))

    @staticmethod
    def _watched(reader: FigureReader, head: np.ndarray) -> list[int]:
        """The columns most likely to be summed: those with varied numbers in no order."""

        def variety(n: int) -> int:
            ordered = (np.diff(head[:, n]) >= 0).all()
            return 0 if ordered else min(len(np.unique(head[:, n])), 20)

        best = sorted(range(head.shape[1]), key=variety, reverse=True)[:WATCHED_COLUMNS]
        return [list(reader.marks)[n] for n in best]

    def _meets_running_sum(self, reader: FigureReader, batch: Batch) -> bool:
        """Whether a number that stands out is the sum of all those above it."""
        for place, before in self._sums.items():
            numbers = reader.numbers(batch.cells, place)
            numbers[np.isnan(numbers)] = 0
            sizes = np.abs(numbers)
            far = np.flatnonzero(sizes > 2 * FAR * sizes.mean())
            if len(far):
                above = before + numbers.cumsum()[far] - numbers[far]
                # Early matches come about by chance, and the first rows have been searched.
                late = batch.lines[far] > SCREENED_ROWS // 2
                if (late & np.isclose(numbers[far], above, rtol=1e-3)).any():
                    return True
            self._sums[place] = before + numbers.sum()
        return False

    def _ends_oddly(self, reader: FigureReader, batch: Batch) -> bool:
        """Whether a last row has a far number, or a label unlike those of the rows around it."""
        assert self._head
        tail = reader.read([batch.part(-SCREENED_ROWS)], COLUMNS)
        end, rest = slice(-EDGE_ROWS, None), slice(-EDGE_ROWS)
        if tail.worded[end].any() and not tail.worded[rest].any():
            return True
        if _stands_out(tail.numbers[end], np.concatenate([self._head.numbers, tail.numbers[rest]])):
            return True
        for first, labels in zip(self._head.labels.T, tail.labels.T, strict=True):
            seen, counts = np.unique(np.concatenate([first, labels[rest]]), return_counts=True)
            if counts.min() > 1 and labels[-1] not in seen and labels[-1] != labels[-2]:
                return True
        return False


def _adds_up(numbers: np.ndarray) -> bool:
    """Whether the first rows may have a subtotal below them, or the very first may be one."""
    varied = (np.diff(np.sort(numbers, 0), axis=0) > 0).sum(0) > 1  # Flags add up by chance.
    numbers = numbers[:, varied]
    for values in map(np.nan_to_num, (numbers, numbers[1:])):  # Row 0 may be a grand total.
        sums = values.cumsum(0)
        means = sums / np.arange(1, len(values) + 1)[:, None]
        below = sums[1:] - values[:1]
        for own, others in ((values[1:], sums[:-1]), (values[1:], means[:-1]), (values[:1], below)):
            error, size = np.abs(own - others), np.abs(own)
            if (error < 1e-6 * size).any() or ((error < 2e-3 * size).sum(1) > 1).any():
                return True
    return False


def _stands_out(numbers: np.ndarray, usual: np.ndarray) -> bool:
    """Whether a row is far beyond the usual ones: in two columns, or in half of its own."""
    largest = np.nan_to_num(np.abs(usual)).max(0, initial=0)
    far = ((np.abs(numbers) > FAR * largest) & (largest > 0)).sum(1)
    return bool((far >= np.clip((~np.isnan(numbers)).sum(1) / 2, 1, 2)).any())
