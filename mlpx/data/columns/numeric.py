"""Columns of numbers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mlpx.data.columns.categorical import FEW_VALUES, STRAY_SHARE
from mlpx.data.columns.cells import Cells
from mlpx.data.columns.conventions import DecimalMarks
from mlpx.data.columns.date import are_compact_dates, is_timestamp
from mlpx.data.columns.notation import apply_notation, shared_unit, with_notation
from mlpx.data.columns.number_text import (
    LIMIT,
    bare_numbers,
    is_currency,
    number_readings,
    numeric_missing_codes,
)
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.columns.scalar import FRACTION, Scalar
from mlpx.data.rows import LARGEST_NUMBER, Values
from mlpx.data.schema import Column, NumberInput
from mlpx.errors import quoted
from mlpx.warnings import ReadingWarning

_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_PLAIN = re.compile(r"-?\d{1,15}(\.\d{1,20})?", re.ASCII)


class Numeric(Scalar):
    """The network gets the scaled value and, if training had missing values, an indicator."""

    name, noun, conventions = "numeric", "number", DecimalMarks()
    usual_convention = "."

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        if is_timestamp(cells.raw) or cells.raw.dtype == pl.Boolean or are_compact_dates(cells):
            return None
        return self.infer(cells) if cells.raw.dtype.is_numeric() else super().detect(cells, strict)

    def draft(self, cells: Cells) -> Column:
        units = () if cells.raw.dtype.is_numeric() else shared_unit(cells.sample)
        return replace(super().draft(cells), units=units)

    def rules_out(self, column: Column, cells: Cells, readings: Readings) -> bool:
        """Rule out codes with leading zeros, and labels such as 12A and <=50K."""
        fractions = cells.sample.str.contains(FRACTION).sum() > len(cells.sample) * STRAY_SHARE
        if not fractions and readings.text.str.contains(r"^0\d+$").any():
            return True
        if readings.bare is None:
            return False
        text = readings.text.filter(readings.readable)
        limits = text.str.contains(LIMIT)
        distinct = text.filter(~limits).n_unique()
        if distinct > FEW_VALUES / 2 or (fractions and distinct > text.filter(limits).n_unique()):
            return False
        spaced = distinct > 2 and text.str.contains(r"\d\s").all()
        return limits.any() or (bool(_dropped_units(column)) and not spaced)

    def read_text(self, column: Column, text: pl.Series) -> Readings:
        if column.truths:
            text = text.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
        if readings := _cast(text):
            return readings
        bare = bare_numbers(text, column.units or ())
        return replace(Readings.of(text, number_readings(bare)), bare=bare)

    def read(self, column: Column, cells: Cells) -> Readings:
        raw = cells.raw
        raw = raw.dt.total_microseconds() / 1e6 if raw.dtype == pl.Duration else raw
        if raw.dtype.is_numeric() or raw.dtype == pl.Boolean:
            return Readings.of(raw, {CERTAIN: raw.cast(pl.Float64)})
        quick = _cast(raw) if raw.dtype == pl.String else None  # Most columns need no tidying.
        return quick or self.read_text(column, cells.tidy(raw))

    def complete(self, column: Column, cells: Cells, readings: Readings) -> tuple[Column, Values]:
        values = self._numbers(column, cells, readings)
        column = with_notation(column, readings, values)
        apply_notation(column, cells, readings, values)
        truths = column.fractions and bool((np.isin(values, (0, 1)) | np.isnan(values)).all())
        return replace(column, truths=truths), values

    def resolve(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        values = self._numbers(column, cells, readings)
        apply_notation(column, cells, readings, values)
        return values

    def _numbers(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        values = super().resolve(column, cells, readings)
        absurd = np.abs(values) >= LARGEST_NUMBER
        what = f"{quoted(column.name)} is infinite or beyond 1e100, and counts as missing"
        cells.file.collector.add(ReadingWarning(what), int(np.count_nonzero(absurd)))
        values[self.is_missing(column, values, cells.missing)] = np.nan
        spelt_nan = next(iter(readings.values.values())).is_nan()  # The cast reads "nan".
        if readings.text.dtype == pl.String and spelt_nan.any():
            cells.file.missing_words.update(readings.text.filter(spelt_nan).unique())
        return values

    def is_missing(self, column: Column, values: Any, missing: tuple[str, ...]) -> Any:
        codes = (*column.missing_codes, *numeric_missing_codes(missing))
        return values.__array_namespace__().isin(values, codes) | (abs(values) >= LARGEST_NUMBER)

    def cell_of_number(self, number: Any) -> str | float:
        too_large = isinstance(number, int) and abs(number) >= 1e300
        return str(number) if too_large else float(number)

    def parse_one(self, column: Column, cell: Any) -> float | None:
        if column.units == ("%",):
            return None
        if isinstance(cell, str):
            return float(cell) if column.convention != "," and _PLAIN.fullmatch(cell) else None
        return cell if abs(cell) < LARGEST_NUMBER else None

    def json_schema(self, fitted: NumberInput) -> dict[str, Any]:
        about, example, scale = "A number", 0.0, fitted.scale
        if fitted.part == "value":
            about = f"A number; in training from {scale.low:g} to {scale.high:g}"
            example = scale.fill
        return {"type": ["number", "string"], "description": about, "examples": [example]}

    def notes(self, column: Column) -> Iterator[str]:
        if column.convention == ",":
            yield "decimal commas"
        if column.zero_dash:
            yield "a dash as 0"
        yield from (f"numbers in {quoted(unit)}" for unit in _dropped_units(column))
        yield from super().notes(column)


def _dropped_units(column: Column) -> list[str]:
    return [unit for unit in column.units or () if unit != "%" and not is_currency(unit)]


def _cast(text: pl.Series) -> Readings | None:
    """Try polars' own cast, which is many times quicker and is enough for most columns."""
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
