"""Reads some of a table's columns as amounts, for the search for totals.

They need only add up, so they are read leniently, whatever their currency or unit.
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
    """Chooses the columns to look at from some rows of a table, and reads them in any batch."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, cells: pl.DataFrame) -> None:
        half = SURVEYED_COLUMNS // 2
        surveyed = [
            place
            for place, kind in enumerate(cells.dtypes)
            if (place < half or place >= cells.width - half)
            and not kind.is_nested()
            and kind not in (pl.Binary, pl.Object, pl.Duration)
        ]
        self.marks: dict[int, str] = {}  # The decimal mark of each column of numbers, by place.
        self.label_places: list[int] = []
        if not surveyed:
            return
        rows = np.unique(np.linspace(0, len(cells) - 1, SAMPLE_ROWS).astype(int))
        sample = [cells.to_series(place).gather(rows).cast(pl.String) for place in surveyed]
        text = pl.concat([column.alias("") for column in sample]).str.strip_chars().fill_null("")

        def where(found: pl.Series) -> np.ndarray:
            return found.to_numpy().reshape(len(surveyed), len(rows))

        filled = where(~text.str.to_lowercase().is_in(["", *MISSING_WORDS]))
        plain = text.cast(pl.Float64, strict=False).is_not_null()
        amounts = where(plain | text.str.contains(_AMOUNT)) & filled
        commas, points = (
            where(text.str.contains(mark)).sum(1) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT)
        )
        in_doubt = dataset.decimal or ("," if sheet.separator == ";" else ".")
        numeric = amounts.sum(1) > 0.6 * filled.sum(1)
        # A closing total often fills only some columns, so those of the last row come first.
        for n in sorted(np.flatnonzero(numeric), key=lambda n: (not amounts[n, -1], -n))[
            :AMOUNT_COLUMNS
        ]:
            mark = in_doubt if commas[n] == points[n] else ",."[int(points[n] > commas[n])]
            self.marks[surveyed[n]] = mark
        labels = np.flatnonzero(~numeric & filled.any(1))[:LABEL_COLUMNS]
        # A label may also stand in a first column of numbers, such as years or IDs.
        self.label_places = sorted({surveyed[0], *(surveyed[n] for n in labels)})

    def read(self, cells: pl.DataFrame) -> np.ndarray:
        """A column for each of `marks`, with NaN where a cell is no number."""
        return np.column_stack([self._numbers(cells, place) for place in self.marks])

    def _numbers(self, cells: pl.DataFrame, place: int) -> np.ndarray:
        column, mark = cells.to_series(place), self.marks[place]
        if column.dtype.is_numeric():
            values = column.cast(pl.Float64)
        else:
            text = column.cast(pl.String)
            values = text.cast(pl.Float64, strict=False)
            if mark == ",":
                values = _lenient_numbers(text, mark)
            elif values.null_count() > text.null_count():
                rest = (values.is_null() & text.is_not_null()).arg_true()
                values = values.scatter(rest, _lenient_numbers(text.gather(rest), mark))
        numbers = values.to_numpy()
        return np.where(np.abs(numbers) < 1e15, numbers, np.nan)  # Larger ones are codes.


def _lenient_numbers(text: pl.Series, mark: str) -> pl.Series:
    text = text.str.strip_chars()
    digits = text.str.extract(r"([.,]?\d[\d.,'’\s]*)").str.replace_all(rf"[^\d{mark}]", "")
    size = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    signed = (-size).zip_with(text.str.contains(r"^\D*[-−(]|-$").fill_null(False), size)
    amount = text.str.contains(_AMOUNT).fill_null(False)
    return signed.zip_with(amount, text.str.replace(",", ".").cast(pl.Float64, strict=False))
