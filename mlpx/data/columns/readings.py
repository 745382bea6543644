"""Tries to read a column as numbers or as dates, under every convention that it might follow."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mlpx.data.columns.dates import date_readings, typed_seconds
from mlpx.data.columns.numbers import number_readings
from mlpx.data.formats.sheet import MISSING_WORDS

CERTAIN = "certain"  # The convention of cells that have only one reading.
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


@dataclass(frozen=True)
class Attempt:
    text: pl.Series
    readings: dict[str, pl.Series]  # By decimal mark or date order; null where a cell has none.
    readable: np.ndarray
    stray: np.ndarray  # The places of cells that have no reading, and do not mean missing.

    @classmethod
    def of(cls, text: pl.Series, readings: dict[str, pl.Series]) -> "Attempt":
        if any(not values.has_nulls() for values in readings.values()):
            return cls(text, readings, np.ones(len(text), bool), np.empty(0, int))
        readable = np.any([values.is_not_null().to_numpy() for values in readings.values()], axis=0)
        others = np.flatnonzero(~readable & text.is_not_null().to_numpy())
        marked = text.gather(others).cast(pl.String).str.to_lowercase().is_in(MISSING_WORDS)
        return cls(text, readings, readable, others[~marked.to_numpy()])

    def fitting(self) -> list[str]:
        """The conventions that read every readable cell."""
        return [c for c, values in self.readings.items() if values.count() == self.readable.sum()]

    def first_difference(self, conventions: list[str]) -> int | None:
        """The first cell that these conventions read differently."""
        first, *others = (self.readings[convention] for convention in conventions)
        places = np.flatnonzero(
            np.any([first.ne_missing(other).to_numpy() for other in others], axis=0)
        )
        return int(places[0]) if len(places) else None


def is_moment(cells: pl.Series) -> bool:
    return cells.dtype.is_temporal() and cells.dtype != pl.Duration


def is_quantity(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype == pl.Duration


def is_plain(cells: pl.Series) -> bool:
    """Whether each cell is one number, moment or piece of text."""
    textual = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)
    return is_moment(cells) or is_quantity(cells) or cells.dtype in textual


def typed_attempt(cells: pl.Series, kind: str) -> Attempt | None:
    """For cells that their format has already typed as this kind."""
    if kind == "date":
        return Attempt.of(cells, {CERTAIN: typed_seconds(cells)}) if is_moment(cells) else None
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    typed = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return Attempt.of(cells, {CERTAIN: cells.cast(pl.Float64)}) if typed else None


def quick_attempt(text: pl.Series) -> Attempt | None:
    """Most columns of numbers need only polars' own cast, which is many times quicker."""
    numbers = text.cast(pl.Float64, strict=False)
    attempt = Attempt.of(text, {".": numbers})
    if len(attempt.stray):
        return None
    for part in (slice(100), slice(None)):  # The first cells nearly always settle it.
        pointed = text[part].filter(
            text[part].str.contains(".", literal=True) & numbers[part].is_not_null()
        )
        if not pointed.str.contains(_THOUSANDS).all():
            return attempt
    return replace(attempt, readings={CERTAIN: numbers}) if pointed.is_empty() else None


def text_attempt(text: pl.Series, kind: str) -> Attempt:
    if kind == "date":
        return Attempt.of(text, date_readings(text))
    return quick_attempt(text) or Attempt.of(text, number_readings(text))
