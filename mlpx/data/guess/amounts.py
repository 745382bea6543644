"""Reads some of a table's columns as amounts, in order to find rows of totals.

The amounts only need to add up, so they are read leniently, whatever their currency or unit.
"""

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.tables.sheet import MISSING_WORDS, Sheet

SAMPLE_ROWS = 40
SURVEYED_COLUMNS = 120
AMOUNT_COLUMNS, LABEL_COLUMNS = 12, 4
_AMOUNT = r"^(?:[^\pL\d]*|[A-Z]{3} |[A-Z]{1,2}\$ ?)[.,]?\d[\d.,'’\s]*\D{0,6}$"
_DECIMAL_COMMA = r",(\d\d?|\d{4,})\D*$|\.\d{3}[.,]|^\D*0,"
_DECIMAL_POINT = r"\.(\d\d?|\d{4,})\D*$|,\d{3}[.,]|^\D*0\."


class AmountReader:
    """Chooses columns from a sample of a table's rows, and reads them in any batch."""

    def __init__(self, sheet: Sheet, settings: DatasetConfig, cells: pl.DataFrame) -> None:
        half = SURVEYED_COLUMNS // 2
        surveyed = [
            position
            for position, dtype in enumerate(cells.dtypes)
            if (position < half or position >= cells.width - half)
            and not dtype.is_nested()
            and dtype not in (pl.Binary, pl.Object, pl.Duration)
        ]
        self.marks: dict[int, str] = {}  # The decimal mark of each numeric column, by position.
        self.label_positions: list[int] = []
        if not surveyed:
            return
        rows = np.unique(np.linspace(0, len(cells) - 1, SAMPLE_ROWS).astype(int))
        sample = [cells.to_series(position).gather(rows).cast(pl.String) for position in surveyed]
        text = pl.concat([column.alias("") for column in sample]).str.strip_chars().fill_null("")

        def where(found: pl.Series) -> np.ndarray:
            return found.to_numpy().reshape(len(surveyed), len(rows))

        filled = where(~text.str.to_lowercase().is_in(["", *MISSING_WORDS]))
        plain = text.cast(pl.Float64, strict=False).is_not_null()
        amounts = where(plain | text.str.contains(_AMOUNT)) & filled
        commas, points = (
            where(text.str.contains(mark)).sum(1) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT)
        )
        in_doubt = settings.decimal or ("," if sheet.separator == ";" else ".")
        numeric = amounts.sum(1) > 0.6 * filled.sum(1)
        # A final total often fills only some columns, so prefer those filled in the last row.
        for n in sorted(np.flatnonzero(numeric), key=lambda n: (not amounts[n, -1], -n))[
            :AMOUNT_COLUMNS
        ]:
            mark = in_doubt if commas[n] == points[n] else ",."[int(points[n] > commas[n])]
            self.marks[surveyed[n]] = mark
        labels = np.flatnonzero(~numeric & filled.any(1))[:LABEL_COLUMNS]
        # A label may also stand in a first column of numbers, such as years or IDs.
        self.label_positions = sorted({surveyed[0], *(surveyed[n] for n in labels)})

    def read(self, cells: pl.DataFrame) -> np.ndarray:
        """Return a column for each of `marks`, with 0 where a cell is not a number."""
        plain = cells.select(_floats(position, cells) for position in self.marks)
        each = (
            self._numbers(cells.to_series(n), floats, n)
            for n, floats in zip(self.marks, plain, strict=True)
        )
        numbers = np.array(list(each)).T  # Each column stays in one piece, which is quick to sum.
        numbers[~(np.abs(numbers) < 1e15)] = 0  # Larger numbers are IDs.
        return numbers

    def _numbers(self, column: pl.Series, values: pl.Series, position: int) -> np.ndarray:
        """Complete the `values` that a plain cast has read from this column."""
        if not column.dtype.is_numeric():
            text, mark = column.cast(pl.String), self.marks[position]
            if mark == ",":
                values = _lenient_numbers(text, mark)
            elif values.null_count() > text.null_count():
                rest = (values.is_null() & text.is_not_null()).arg_true()
                values = values.scatter(rest, _lenient_numbers(text.gather(rest), mark))
        return values.to_numpy()


def _floats(position: int, cells: pl.DataFrame) -> pl.Expr:
    column = pl.nth(position)
    column = column if cells.dtypes[position].is_numeric() else column.cast(pl.String)
    return column.cast(pl.Float64, strict=False)


def _lenient_numbers(text: pl.Series, mark: str) -> pl.Series:
    text = text.str.strip_chars()
    digits = text.str.extract(r"([.,]?\d[\d.,'’\s]*)").str.replace_all(rf"[^\d{mark}]", "")
    size = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    signed = (-size).zip_with(text.str.contains(r"^\D*[-−(]|-$").fill_null(False), size)
    amount = text.str.contains(_AMOUNT).fill_null(False)
    return signed.zip_with(amount, text.str.replace(",", ".").cast(pl.Float64, strict=False))
