"""Finds rows of totals, by checking that they are the sum of a run of rows above them.

A run starts at the top of the table, or after an earlier total. One column that adds up is enough
if a label calls the row a total. Without a label it takes two. Small sums prove nothing.
"""

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.amounts import AmountReader
from mlpx.tables.sheet import Batch, Sheet

_TOTAL = (
    r"(sub-?|sous-)?tota(ls?|les?|li|al|ux|lt)|(zwischen|gesamt|del)?sum(s|me|ma|a)?|somm[ae]|soma|"
    r"(ins)?gesamt|(gesamt)?ergebnis|razem|ogółem|celkem|összesen|yhteensä|toplam|jumlah|итого|"
    r"всего|σύνολο"
)
_MEAN = "average|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|среднее"
# "Total", "Grand total:", "east Total" and "Total for 2024", but "All" only as a whole cell.
TOTAL = (
    rf"(?i)^\W*({_TOTAL})\b|\b({_TOTAL})\W*$|^\W*(all|overall)\W*$"
    "|[合总總小総][计計]|[합소총]계"
)
TOTAL_OR_MEAN = rf"{TOTAL}|^\W*({_MEAN})\b|\b({_MEAN})\W*$"
MIN_TERMS = 3  # The fewest terms in a sum without a label, since 10, 20, 30 add up too.
SMALL_SUM = 20  # In units of its last digit. Near a run's start, smaller sums match by chance.
MAX_LEVELS = 6  # The most levels of nested subtotals.
MAX_DECIMALS = 6
FIRST_WINDOW, LARGEST_WINDOW = 64, 2**12


class TotalsFinder:
    """Takes each batch of one table in turn, and finds its totals."""

    def __init__(self, sheet: Sheet, settings: DatasetConfig, first: Batch) -> None:
        self._reader = AmountReader(sheet, settings, first.cells)
        # For each open run, innermost first: its sums, and how many of their terms are not zero.
        self._runs = np.zeros((1, 2, len(self._reader.marks)))

    def find(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Flag the rows that are labelled as a total or a mean, and those that are proven totals.

        A label whose rows mostly do not add up is only a category.
        """
        if not self._reader.marks:
            return (none := np.zeros(len(batch.lines), bool)), none.copy()
        labelled = self._labelled(batch.cells, TOTAL_OR_MEAN)
        totals = self._labelled(batch.cells, TOTAL) if labelled.any() else labelled
        numbers, runs = self._reader.read(batch.cells), self._runs.copy()
        found = self._search(numbers, totals)
        if (totals & ~found).sum() > max((totals & found).sum(), MIN_TERMS):
            self._runs = runs
            found = self._search(numbers, np.zeros_like(totals))
        return labelled, found

    def _labelled(self, cells: pl.DataFrame, label: str) -> np.ndarray:
        texts = (pl.String, pl.Categorical)
        positions = [n for n in self._reader.label_positions if cells.dtypes[n] in texts]
        if not positions:
            return np.zeros(len(cells), bool)
        has_label = pl.nth(positions).cast(pl.String).str.contains(label).fill_null(False)
        return cells.select(pl.any_horizontal(has_label)).to_series().to_numpy()

    def _search(self, numbers: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Search a window at a time, since each total that is found starts a new run."""
        flags, start, size = np.zeros(len(numbers), bool), 0, FIRST_WINDOW
        while start < len(flags):
            rows, has_label = numbers[start : start + size], labelled[start : start + size]
            sums, terms = (each.cumsum(0) - each for each in (rows, rows != 0))
            matches = np.array([_adds_up(rows, has_label, sums, terms, run) for run in self._runs])
            # In a series that doubles, every number is the sum of those before it.
            at = start + np.flatnonzero(matches.any(0))
            at = at[labelled[at] | ~np.isclose(numbers[at], 2 * numbers[at - 1]).all(1)]
            if not len(at):
                self._runs += sums[-1] + rows[-1], terms[-1] + (rows[-1] != 0)
                start, size = start + size, min(4 * size, LARGEST_WINDOW)
                continue
            row = at[0] - start
            self._runs += sums[row], terms[row]
            self._close(int(matches[:, row].argmax()))
            flags[start + row] = True
            start, size = start + row + 1, FIRST_WINDOW
        return flags

    def _close(self, level: int) -> None:
        """Restart this run and those nested in it. The run from the top of the table stays open."""
        if level == len(self._runs) - 1:
            level = min(level, MAX_LEVELS - 1)
            self._runs = np.concatenate([self._runs[: level + 1], self._runs[-1:]])
        self._runs[: level + 1] = 0


def _adds_up(
    numbers: np.ndarray, labelled: np.ndarray, sums: np.ndarray, terms: np.ndarray, run: np.ndarray
) -> np.ndarray:
    """Flag the rows whose numbers are the sums of a run, to the last written digit.

    `sums` and `terms` cover the rows above in this window, and `run` those before the window.
    """
    error = np.abs(numbers - (sums + run[0])) - 1e-7 * np.abs(numbers)
    near = ((error <= 0.5) & (numbers != 0)).sum(1) >= 2
    flags, rows = np.zeros(len(numbers), bool), np.flatnonzero(near | labelled)
    if not len(rows):
        return flags
    numbers, error, terms, labelled = (
        numbers[rows],
        error[rows],
        terms[rows] + run[1],
        labelled[rows],
    )
    digit = np.full(numbers.shape, 10.0**-MAX_DECIMALS)
    for decimals in reversed(range(MAX_DECIMALS)):
        digit[np.abs(numbers - numbers.round(decimals)) < 1e-9] = 10.0**-decimals
    # A spreadsheet adds up the exact amounts, and then saves each of them rounded.
    rounding = np.sqrt(terms) * (labelled[:, None] & (digit < 1))
    equal = (error <= digit * (0.5 + rounding)) & (numbers != 0) & (terms > 0)
    matches, filled = equal.sum(1), (numbers != 0).sum(1)
    large = np.abs(numbers) >= SMALL_SUM * digit
    by_label = (equal & (terms > 1) & large).any(1) | (matches == np.maximum(filled, 1))
    by_numbers = ((equal & (terms >= MIN_TERMS) & large).sum(1) >= 2) & (2 * matches >= filled)
    flags[rows] = np.where(labelled, by_label, by_numbers)
    return flags
