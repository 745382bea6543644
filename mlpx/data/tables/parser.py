"""Reads a column's cells as a given kind, and refuses what is stray or in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.features import Oddities
from mlpx.data.rows import LARGEST_NUMBER, Coded, Column, Values
from mlpx.data.tables.dates import date_readings, typed_seconds
from mlpx.data.tables.numbers import MISSING_WORDS, number_readings, plain_numbers
from mlpx.data.tables.sheet import Sheet
from mlpx.errors import UsageError, quoted

SAMPLE_CELLS = 20_000
READINGS = {"numeric": number_readings, "date": date_readings}
SETTINGS = {"numeric": "decimal", "date": "date_order"}
DOUBTS = {
    "numeric": (
        "could have a decimal mark or a thousands mark",
        "dataset.decimal=. or dataset.decimal=,",
    ),
    "date": (
        "could have the day or the month first",
        "dataset.date_order=dmy or dataset.date_order=mdy",
    ),
}


@dataclass(frozen=True)
class Attempt:
    """A column's cells, read under each convention: each decimal mark, or each date order."""

    text: pl.Series
    readings: dict[str, pl.Series]
    readable: np.ndarray
    stray: np.ndarray

    @classmethod
    def of(cls, text: pl.Series, readings: dict[str, pl.Series]) -> "Attempt":
        readable = np.any([values.is_not_null().to_numpy() for values in readings.values()], axis=0)
        others = np.flatnonzero(~readable & text.is_not_null().to_numpy())
        marked = text.gather(others).cast(pl.String).str.to_lowercase().is_in(MISSING_WORDS)
        return cls(text, readings, readable, others[~marked.to_numpy()])

    def fitting(self) -> list[str]:
        """The conventions that read every readable cell."""
        return [c for c, values in self.readings.items() if values.count() == self.readable.sum()]


def is_moment(cells: pl.Series) -> bool:
    return cells.dtype.is_temporal() and cells.dtype != pl.Duration


def category_keys(text: pl.Series) -> pl.Series:
    """One spelling for what files write in several: 1 and 1.0, TRUE and True, é in two forms."""
    keys = text.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    keys = keys.str.replace(r"^(-?\d+),(\d\d?)$", "${1}.${2}")
    return keys.str.to_lowercase().zip_with(keys.str.contains("(?i)^(true|false)$"), keys)


def marker_numbers(missing: Sequence[str]) -> np.ndarray:
    return number_readings(pl.Series(missing, dtype=pl.String))["."].drop_nulls().to_numpy()


class Parser:
    """Reads one file. It remembers each column's convention from batch to batch."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, head: pl.DataFrame) -> None:
        self.sheet, self.dataset = sheet, dataset
        self.conventions: dict[str, str] = {}
        self.odd = Oddities()
        self._markers = pl.Series(dataset.missing, dtype=pl.String)
        self._marker_numbers = marker_numbers(dataset.missing)
        self._sample = [
            c.head(max(SAMPLE_CELLS // head.width, 5)) for c in head if c.dtype == pl.String
        ]
        self._usual: dict[str, str | None] = {}

    def text(self, cells: pl.Series) -> pl.Series:
        """Cells as text without the spaces around it, and with null for the blank ones."""
        text = cells.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(["", *self.dataset.missing]).fill_null(False), None)

    def attempt(self, cells: pl.Series, kind: str, stored: str | None = None) -> Attempt:
        if kind == "date" and is_moment(cells):
            return Attempt.of(cells, {"": typed_seconds(cells)})
        if kind == "numeric" and cells.dtype == pl.Duration:
            cells = cells.dt.total_microseconds() / 1e6
        if kind == "numeric" and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            return Attempt.of(cells, {"": cells.cast(pl.Float64)})
        text = self.text(cells)
        # Most files need only polars' own cast, which is many times quicker.
        if kind == "numeric" and (self._assumed(kind, stored) or self._default_mark(text)) == ".":
            quick = Attempt.of(text, {"": plain_numbers(text)})
            if not len(quick.stray):
                return quick
        return Attempt.of(text, READINGS[kind](text))

    def parse(self, column: Column, cells: pl.Series, lines: np.ndarray) -> Values:
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise UsageError(
                f"{self.sheet.path}: {quoted(column.name)} holds {cells.dtype}, not single values."
            )
        if column.kind == "categorical":
            return self.categories(cells)
        return self.settle(column, self.attempt(cells, column.kind, column.convention), lines)

    def categories(self, cells: pl.Series) -> Coded:
        text = self.text(cells.fill_nan(None) if cells.dtype.is_float() else cells)
        spellings = text.drop_nulls().unique()
        keys = category_keys(spellings)
        distinct = keys.unique().sort()
        places = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
        places = places.set(keys.is_in(category_keys(self._markers).to_list()), -1)
        codes = places.gather(text.cast(pl.Enum(spellings)).to_physical()).fill_null(-1)
        return Coded(codes.to_numpy(), distinct.to_list())

    def settle(self, column: Column, attempt: Attempt, lines: np.ndarray) -> np.ndarray:
        """The attempt's values under the convention that the column follows."""
        if len(attempt.stray):
            first, more = int(attempt.stray[0]), len(attempt.stray) - 1
            raise UsageError(
                f"{self._cell(column, attempt, lines, first)} is not a "
                f"{'date' if column.kind == 'date' else 'number'}"
                + (f", and nor are {more:,} more cells." if more else "."),
                "Mend the file, or add the text to dataset.missing if it means missing.",
                "To train on the column as categories, name it in dataset.categorical.",
            )
        values = attempt.readings[self._convention(column, attempt, lines)].to_numpy(writable=True)
        if column.kind == "numeric":
            absurd = np.abs(values) >= LARGEST_NUMBER
            self.odd[
                f"{quoted(column.name)} is infinite or beyond 1e100, and counts as missing"
            ] += int(absurd.sum())
            values[absurd | np.isin(values, self._marker_numbers)] = np.nan
        return values

    def _convention(self, column: Column, attempt: Attempt, lines: np.ndarray) -> str:
        kind, readings, fitting = column.kind, attempt.readings, attempt.fitting()
        if "" in readings:
            if attempt.text.dtype == pl.String and ((readings[""] % 1).fill_nan(0) != 0).any():
                self.conventions.setdefault(column.name, ".")
            return ""
        if len(fitting) == len(readings) and all(
            readings[c].equals(readings[fitting[0]]) for c in fitting
        ):
            return fitting[0]
        settled = getattr(self.dataset, SETTINGS[kind]) or self.conventions.get(column.name)
        if not fitting or (settled and settled not in fitting):
            tried = (
                settled if settled in readings else max(readings, key=lambda c: readings[c].count())
            )
            misfit = int(np.flatnonzero(attempt.readable & readings[tried].is_null().to_numpy())[0])
            raise UsageError(
                f"{self._cell(column, attempt, lines, misfit)} does not fit "
                f"dataset.{SETTINGS[kind]}={tried}, which other cells or the setting call for.",
                "Write the whole column one way.",
            )
        fallback = self._default_mark(attempt.text) if kind == "numeric" else None
        chosen = settled or (
            fitting[0] if len(fitting) == 1 else self._assumed(kind, column.convention) or fallback
        )
        if chosen not in fitting:
            first, second = (readings[c] for c in fitting[:2])
            if len(fitting) == 2 and first.equals(second):
                return fitting[0]
            doubtful = int(first.ne_missing(second).arg_max() or 0)
            doubt, settings = DOUBTS[kind]
            raise UsageError(
                f"{self._cell(column, attempt, lines, doubtful)} {doubt}, and no other cell "
                "settles it.",
                f"Add {settings}" + (" or dataset.date_order=ymd" if "ymd" in fitting else ""),
            )
        self.conventions[column.name] = chosen
        return chosen

    def usual(self, kind: str) -> str | None:
        """The one convention that the file's first rows show, across all their columns."""
        if kind not in self._usual:
            cells = pl.concat([c.alias("") for c in self._sample] or [pl.Series(dtype=pl.String)])
            readings = READINGS[kind](cells.str.strip_chars())
            fitting = Attempt.of(cells, readings).fitting()
            self._usual[kind] = fitting[0] if len(fitting) == 1 else None
        return self._usual[kind]

    def _assumed(self, kind: str, stored: str | None) -> str | None:
        if kind == "numeric" and self.sheet.separator is None:
            return (
                self.dataset.decimal or "."
            )  # Other formats write their own numbers with a point.
        return getattr(self.dataset, SETTINGS[kind]) or self.usual(kind) or stored

    def _default_mark(self, text: pl.Series) -> str | None:
        """With nothing else to go by, 1.234 is a fraction, except in a file with semicolons."""
        doubtful = "[.,]" if self.sheet.separator == ";" else ","
        return None if text.str.contains(doubtful).any() else "."

    def _cell(self, column: Column, attempt: Attempt, lines: np.ndarray, row: int) -> str:
        return (
            f"{self.sheet.where(lines[row])}: {quoted(attempt.text[row])} in {quoted(column.name)}"
        )
