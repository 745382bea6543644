"""A rough, compact view of a table for the search for totals: some numbers, and some labels.

The numbers need only add up, so they are read leniently, whatever their currency or unit.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.sheet import MISSING_WORDS, Batch, Sheet

SAMPLE_ROWS = 40
SURVEYED_COLUMNS = 120
LABEL_COLUMNS = 4
# A label with one of these needs less proof. A total is found without them too, by its numbers.
SUMMARY_WORDS = (
    r"(sub-?|sous-)?tota(ls?|les?|li|al|ux|lt)|(zwischen|gesamt|del)?sum(s|me|ma|a)?|somm[ae]|soma|"
    r"(ins)?gesamt|(gesamt)?ergebnis|razem|ogółem|celkem|összesen|yhteensä|toplam|jumlah|итого|"
    r"всего|σύνολο|all|overall|average|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio|"
    r"m[eé]dia|gemiddelde|среднее"
)
_SUMMARY = rf"(?i)(^|\PL)({SUMMARY_WORDS})(\PL|$)|[合总總小総][计計]|平均|[합소총]계"
_AMOUNT = r"^(?:[^\pL\d]*|[A-Z]{3} |[A-Z]{1,2}\$ ?)[.,]?\d[\d.,'’\s]*\D{0,6}$"
_DECIMAL_COMMA = r",(\d\d?|\d{4,})\D*$|\.\d{3}[.,]|^\D*0,"
_DECIMAL_POINT = r"\.(\d\d?|\d{4,})\D*$|,\d{3}[.,]|^\D*0\."


@dataclass(frozen=True)
class Figures:
    """Arrays with one row for each of a table's rows."""

    numbers: np.ndarray  # By column; NaN where a cell is no number.
    labels: np.ndarray  # By column: a hash of each cell of text.
    worded: np.ndarray  # Whether the row has a word such as Total.
    lines: np.ndarray


class FigureReader:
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
        for n in sorted(np.flatnonzero(numeric), key=lambda n: (not amounts[n, -1], -n)):
            mark = in_doubt if commas[n] == points[n] else ",."[int(points[n] > commas[n])]
            self.marks[surveyed[n]] = mark
        labels = np.flatnonzero(~numeric & filled.any(1))[:LABEL_COLUMNS]
        self.label_places = [surveyed[n] for n in labels]

    def numbers(self, cells: pl.DataFrame, place: int) -> np.ndarray:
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

    def read(self, batches: Iterable[Batch], most: int) -> Figures:
        """With at most so many columns of numbers."""
        parts = [self._read(batch, list(self.marks)[:most]) for batch in batches]
        return Figures(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def _read(self, batch: Batch, places: list[int]) -> tuple[np.ndarray, ...]:
        cells, count = batch.cells, len(batch.lines)
        numbers = np.stack([self.numbers(cells, place) for place in places], axis=1)
        labels, worded = np.empty((count, len(self.label_places)), np.uint32), np.zeros(count, bool)
        for n, place in enumerate(self.label_places):
            text = cells.to_series(place).cast(pl.String).fill_null("")
            labels[:, n] = text.hash().to_numpy()
            worded |= text.str.contains(_SUMMARY).to_numpy()
        # The label may stand in a first column of numbers, such as years or IDs.
        first = cells.to_series(min(self.marks))
        if first.dtype == pl.String:
            worded |= first.str.contains(_SUMMARY).fill_null(False).to_numpy()
        return numbers, labels, worded, batch.lines


def _lenient_numbers(text: pl.Series, mark: str) -> pl.Series:
    text = text.str.strip_chars()
    digits = text.str.extract(r"([.,]?\d[\d.,'’\s]*)").str.replace_all(rf"[^\d{mark}]", "")
    size = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    signed = (-size).zip_with(text.str.contains(r"^\D*[-−(]|-$").fill_null(False), size)
    amount = text.str.contains(_AMOUNT).fill_null(False)
    return signed.zip_with(amount, text.str.replace(",", ".").cast(pl.Float64, strict=False))
