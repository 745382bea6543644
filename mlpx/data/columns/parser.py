"""Reads a column's cells as a given kind, and refuses what is stray or in doubt."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.conventions import Conventions
from mlpx.data.columns.numbers import number_readings
from mlpx.data.columns.readings import Attempt, is_plain, quick_attempt, text_attempt, typed_attempt
from mlpx.data.formats.sheet import Sheet
from mlpx.data.rows import LARGEST_NUMBER, Coded, Column, Values
from mlpx.errors import UsageError, quoted
from mlpx.warnings import MlpxWarning, Oddities, ReadingWarning, describe_oddities

SAMPLE_ROWS, CONSULTED_COLUMNS = 1000, 100


def category_keys(text: pl.Series) -> pl.Series:
    """One spelling for what files write in several: 1 and 1.0, TRUE and True, é in two forms."""
    keys = text.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    keys = keys.str.replace(r"^(-?\d+),(\d\d?)$", "${1}.${2}")
    return keys.str.to_lowercase().zip_with(keys.str.contains("(?i)^(true|false)$"), keys)


def marker_numbers(missing: Sequence[str]) -> np.ndarray:
    return number_readings(pl.Series(missing, dtype=pl.String))["."].drop_nulls().to_numpy()


class CellParser:
    """Reads one file. It remembers each column's convention from batch to batch."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, in_use: Iterable[pl.Series]) -> None:
        """`in_use` has the first cells of the columns that may be read."""
        self.sheet, self.dataset = sheet, dataset
        self.odd = Oddities()
        samples = [
            cells.head(SAMPLE_ROWS).str.strip_chars().replace("", None)
            for cells in islice(in_use, CONSULTED_COLUMNS)
            if cells.dtype == pl.String
        ]
        self.conventions = Conventions(dataset, sheet.separator, samples)
        self._markers = category_keys(pl.Series(dataset.missing, dtype=pl.String)).to_list()
        self._marker_numbers = marker_numbers(dataset.missing)

    @property
    def warnings(self) -> list[MlpxWarning]:
        return sorted(self.conventions.warnings + describe_oddities(self.odd), key=str)

    def text(self, cells: pl.Series) -> pl.Series:
        """Cells as text without the spaces around it, and with null for the blank ones."""
        cells = cells.dt.to_string() if cells.dtype == pl.Duration else cells
        text = cells.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(["", *self.dataset.missing]).fill_null(False), None)

    def attempt(self, cells: pl.Series, kind: str) -> Attempt:
        attempt = typed_attempt(cells, kind)
        if kind == "numeric" and cells.dtype == pl.String:
            attempt = quick_attempt(cells)  # Before the cells are tidied, which most never need.
        return attempt or text_attempt(self.text(cells), kind)

    def parse(self, column: Column, cells: pl.Series, lines: np.ndarray) -> Values:
        if not is_plain(cells):
            raise UsageError(
                f"{self.sheet.path}: {quoted(column.name)} holds {cells.dtype}, not single values."
            )
        if column.kind == "categorical":
            return self.categories(cells)
        return self.settle(column, self.attempt(cells, column.kind), lines)

    def categories(self, cells: pl.Series) -> Coded:
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        text = cells if cells.dtype == pl.String else self.text(cells)
        spellings = text.unique().drop_nulls()
        keys = category_keys(self.text(spellings))
        distinct = keys.drop_nulls().unique().sort()
        places = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
        places = places.set(keys.is_in(self._markers).fill_null(True), -1)
        codes = places.gather(text.cast(pl.Enum(spellings)).to_physical()).fill_null(-1)
        return Coded(codes.to_numpy(), distinct.to_list())

    def settle(self, column: Column, attempt: Attempt, lines: np.ndarray) -> np.ndarray:
        """The attempt's values under the convention that the column follows."""
        name = quoted(column.name)

        def cell(place: int) -> str:
            return f"{self.sheet.where(lines[place])}: {quoted(attempt.text[place])} in {name}"

        if len(attempt.stray):
            more = len(attempt.stray) - 1
            raise UsageError(
                f"{cell(int(attempt.stray[0]))} is not a "
                f"{'date' if column.kind == 'date' else 'number'}"
                + (f", and nor are {more:,} more cells." if more else "."),
                "Mend the file, or add the text to dataset.missing if it means missing.",
                "For categories, name a feature in dataset.categorical, or set task=multiclass.",
            )
        convention = self.conventions.choose(column, attempt, cell)
        values = attempt.readings[convention].to_numpy(writable=True)
        if column.kind == "numeric":
            absurd = np.abs(values) >= LARGEST_NUMBER
            what = f"{name} is infinite or beyond 1e100, and counts as missing"
            self.odd[ReadingWarning(what)] += int(absurd.sum())
            values[absurd] = np.nan
            for marker in self._marker_numbers:
                values[values == marker] = np.nan
        return values
