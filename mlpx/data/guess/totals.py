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
FIRST_WINDOW, LARGEST_WINDOW = 64, 2**14


class TotalsFinder:
    """Takes each batch of one table in turn, and finds its totals."""

    def __init__(self, sheet: Sheet, settings: DatasetConfig, first: Batch) -> None:
        self._reader = AmountReader(sheet, settings, first.cells)
        # For each open run, innermost first: its sums, and how many of their terms are not zero.
        self._runs = np.zeros((1, 2, len(self._reader.marks)))

    def labelled(self, batch: Batch, label: str = TOTAL_OR_MEAN) -> np.ndarray:
        flags = np.zeros(len(batch.lines), bool)
        for position in self._reader.label_positions if self._reader.marks else ():
            if (cells := batch.cells.to_series(position)).dtype in (pl.String, pl.Categorical):
                flags |= cells.cast(pl.String).str.contains(label).fill_null(False).to_numpy()
        return flags

    def proven(self, batch: Batch) -> np.ndarray:
        """Flag the totals. A label whose rows mostly do not add up is only a category."""
        if not self._reader.marks:
            return np.zeros(len(batch.lines), bool)
        numbers, runs = np.nan_to_num(self._reader.read(batch.cells)), self._runs.copy()
        found = self._search(numbers, labelled := self.labelled(batch, TOTAL))
        if (labelled & ~found).sum() > max((labelled & found).sum(), MIN_TERMS):
            self._runs = runs
            return self._search(numbers, np.zeros_like(labelled))
        return found

    def _search(self, numbers: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Search a window at a time, since each total that is found starts a new run."""
        flags = np.zeros(len(numbers), bool)
        # In a series that doubles, every number is the sum of those before it.
        doubled = np.isclose(numbers, 2 * np.roll(numbers, 1, axis=0)).all(1) & ~labelled
        start, size = 0, FIRST_WINDOW
        while start < len(flags):
            window = slice(start, start + size)
            added = np.stack([numbers[window], numbers[window] != 0], axis=1)
            above = added.cumsum(0) - added
            rows = numbers[window], labelled[window]
            matches = np.array([_adds_up(*rows, run + above) for run in self._runs])
            matches &= ~doubled[window]
            if not matches.any():
                self._runs += added.sum(0)
                start, size = window.stop, min(4 * size, LARGEST_WINDOW)
                continue
            row = int(matches.any(0).argmax())
            self._runs += above[row]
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


def _adds_up(numbers: np.ndarray, labelled: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Flag the rows whose numbers are the sums of their `runs`, to the last written digit."""
    error = np.abs(numbers - runs[:, 0]) - 1e-7 * np.abs(numbers)
    near = ((error <= 0.5) & (numbers != 0)).sum(1) >= 2
    flags, rows = np.zeros(len(numbers), bool), np.flatnonzero(near | labelled)
    numbers, error, terms, labelled = numbers[rows], error[rows], runs[rows, 1], labelled[rows]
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
