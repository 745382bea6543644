"""Columns of numbers."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.columns.categorical import FEW_VALUES, MOSTLY, SLIP
from mlpx.data.columns.cells import SAMPLE_CELLS, Cells
from mlpx.data.columns.conventions import DecimalMarks
from mlpx.data.columns.date import are_compact_dates, is_timestamp
from mlpx.data.columns.number_text import marker_numbers, number_readings
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.columns.scalar import FRACTION, Scalar
from mlpx.data.rows import LARGEST_NUMBER, Column, Values
from mlpx.errors import quoted
from mlpx.warnings import ReadingWarning

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|unnamed)($|[\W_]))|[a-z](Id|ID)$")
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class Numeric(Scalar):
    """The network gets the scaled value and, if training had blanks, a flag for them."""

    name, noun, conventions = "numeric", "number", DecimalMarks()

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        if is_timestamp(cells.raw) or cells.raw.dtype == pl.Boolean or are_compact_dates(cells):
            return None
        if cells.raw.dtype.is_numeric() or cells.raw.dtype == pl.Duration:
            return (column := Column(cells.name, self.name)), self.parse(column, cells)
        return super().detect(cells, strict)

    def rules_out(self, cells: Cells, readings: Readings) -> bool:
        """Leading zeros mark codes, except among fractions: 007 is not 7."""
        fractions = cells.sample.str.contains(FRACTION).sum() > len(cells.sample) * SLIP
        return not fractions and readings.text.str.contains(r"^0\d+$").any()

    def read_text(self, text: pl.Series) -> Readings:
        return _cast(text) or Readings.of(text, number_readings(text))

    def read(self, cells: Cells) -> Readings:
        raw = cells.raw
        raw = raw.dt.total_microseconds() / 1e6 if raw.dtype == pl.Duration else raw
        if raw.dtype.is_numeric() or raw.dtype == pl.Boolean:
            return Readings.of(raw, {CERTAIN: raw.cast(pl.Float64)})
        # Most columns never need their cells tidied.
        return (_cast(raw) if raw.dtype == pl.String else None) or self.read_text(cells.tidy(raw))

    def resolve(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        values = super().resolve(column, cells, readings)
        absurd = np.abs(values) >= LARGEST_NUMBER
        what = f"{quoted(column.name)} is infinite or beyond 1e100, and counts as missing"
        cells.file.odd[ReadingWarning(what)] += int(absurd.sum())
        values[absurd | np.isin(values, marker_numbers(tuple(cells.file.dataset.missing)))] = np.nan
        return values

    def why_useless(self, column: Column, values: np.ndarray, unnamed: bool) -> str:
        present = len(values) - column.missing
        if present < max(10, len(values) * MOSTLY) or "year" in column.name.lower():
            return ""
        numbers = values[~np.isnan(values)] if column.missing else values
        if any((part != np.floor(part)).any() for part in (numbers[:SAMPLE_CELLS], numbers)):
            return ""
        span, named = np.ptp(numbers) + 1, unnamed or ID_NAME.search(column.name)
        dense = present >= span * MOSTLY
        if dense and (np.diff(numbers) > 0).all():
            return "a row counter; dataset.numeric keeps it"
        if named or (dense and FEW_VALUES < present <= span):
            unique = len(np.unique(numbers)) >= present * (MOSTLY if named else 1)
            return "an ID; dataset.numeric keeps it" if unique else ""
        return ""


def _cast(text: pl.Series) -> Readings | None:
    """Most columns of numbers need only polars' own cast, which is many times quicker."""
    numbers = text.cast(pl.Float64, strict=False)
    readings = Readings.of(text, {".": numbers})
    if len(readings.stray):
        return None
    for part in (slice(100), slice(None)):  # The first cells nearly always show the decimal mark.
        pointed = text[part].filter(
            text[part].str.contains(".", literal=True) & numbers[part].is_not_null()
        )
        if not pointed.str.contains(_THOUSANDS).all():
            return readings
    return replace(readings, values={CERTAIN: numbers}) if pointed.is_empty() else None
