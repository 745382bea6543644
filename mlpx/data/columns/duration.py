"""Columns of durations."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mlpx.data.columns.cells import Cells
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.columns.scalar import Scalar
from mlpx.data.rows import Values
from mlpx.data.schema import Column, NumberInput

HOUR, DAY = 3600, 86_400
MINUTES_FIRST = "m:ss"  # The convention under which 36:15 is minutes and seconds.
# Matches 3 days 17:03:42, -1 day, 23:00:00 and 89:03:42. A minus before the days applies only to
# them.
_CLOCK = (
    r"^(?:(?<days>-?\d+) days?,? )?(?<sign>[-+])?"
    r"(?<first>\d+):(?<second>[0-5]\d(?:\.\d+)?)(?::(?<third>[0-5]\d(?:\.\d+)?))?$"
)
_UNITS = {
    "w|weeks?": 7 * DAY,
    "d|days?": DAY,
    "h|hrs?|hours?": HOUR,
    "m|mins?|minutes?": 60,
    "s|secs?|seconds?": 1,
    "ms": 1e-3,
    "[µu]s": 1e-6,
}
_WORDS = "^(-)?" + "".join(rf"(?:(\d+(?:\.\d+)?) ?(?:{unit}),? ?)?" for unit in _UNITS) + "$"
_ONLY_DURATIONS = r"(?i)day|^-?p.*t|\d ?[a-z]+,? ?\d"  # Days, ISO 8601, or several units.


class Duration(Scalar):
    """Durations in seconds, which the network gets as it gets any number."""

    name, noun = "duration", "duration"

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        if cells.raw.dtype == pl.Duration:
            return self.infer(cells)
        if cells.raw.dtype != pl.String:
            return None
        timed = cells.sample.str.contains(r"(?i)\d(:\d\d| ?[wdhms])").any()
        return super().detect(cells, strict) if timed else None

    def draft(self, cells: Cells) -> Column:
        """Read 59:30 as minutes and seconds if the column also has 1:02:03, or fractions."""
        column = super().draft(cells)
        if cells.raw.dtype != pl.String:
            return column
        short, full, split = (
            cells.raw.str.contains(rf"^\s*-?\d+:\d\d{rest}\s*$").any()
            for rest in ("", r":\d\d(\.\d+)?", r"\.\d+")
        )
        return replace(column, convention=MINUTES_FIRST) if (short and full) or split else column

    def rules_out(self, column: Column, cells: Cells, readings: Readings) -> bool:
        """Rule out look-alikes: 14:30 is a time of day, 70:30 a ratio, and 5 m a length."""
        text = readings.text.filter(readings.readable)
        seconds = readings.values[CERTAIN].drop_nulls()
        spelt_units = text.str.extract(r"\d ?(?i)(we|h|mi|ms|s)").str.to_lowercase().drop_nulls()
        if text.str.contains(_ONLY_DURATIONS).any() or spelt_units.n_unique() > 1:
            return False
        if not text.str.contains(":", literal=True).all():
            return True
        beyond_a_day = ((seconds < 0) | (seconds > DAY)).any()
        named = re.search("(?i)duration|elapsed", column.name)
        if not text.str.contains(r":\d\d[:.]").any():
            return not (named or (beyond_a_day and text.n_unique() > 10))
        # Programs pad the hour of a time of day, and few such times are just after midnight.
        short = text.str.contains(r"^\d:").any() or np.median(seconds.to_numpy()) < 2 * HOUR
        return not (named or beyond_a_day or short)

    def read(self, column: Column, cells: Cells) -> Readings:
        if cells.raw.dtype not in (pl.Duration, pl.Time):
            return self.read_text(column, cells.tidy(cells.raw))
        micro = cells.raw.cast(pl.Duration("us")).dt.total_microseconds()
        return Readings.of(cells.raw, {CERTAIN: micro / 1e6})

    def read_text(self, column: Column, text: pl.Series) -> Readings:
        cell = pl.first().str.to_lowercase()
        seconds = pl.coalesce(_clock(cell, column.convention == MINUTES_FIRST), _words(cell))
        # In whole microseconds, so that every format gives the same bits.
        micro = text.to_frame().select((seconds * 1e6).round()).to_series()
        return Readings.of(text, {CERTAIN: micro / 1e6})

    def notes(self, column: Column) -> Iterator[str]:
        if column.convention == MINUTES_FIRST:
            yield "minutes and seconds"

    def json_schema(self, fitted: NumberInput) -> dict[str, Any]:
        about = "A duration, such as 1h 30m or PT90M"
        return {"type": ["string"], "description": about, "examples": ["1h 30m"]}


def _clock(cell: pl.Expr, minutes_first: bool) -> pl.Expr:
    parts = cell.str.extract_groups(_CLOCK).struct
    days, first, second, third = (
        parts.field(name).cast(pl.Float64, strict=False)
        for name in ("days", "first", "second", "third")
    )
    clock = first * HOUR + second * 60
    clock = pl.coalesce(clock + third, first * 60 + second if minutes_first else clock)
    return days.fill_null(0) * DAY + pl.when(parts.field("sign") == "-").then(-clock).otherwise(
        clock
    )


def _words(cell: pl.Expr) -> pl.Expr:
    """Parse durations with units: 3 days, 1h 30m, and ISO 8601's P1DT2H."""
    plain = cell.str.replace(r"^(-?)p(\d+[wd])?(?:t(.+))?$", "${1}${2}${3}")
    parts = plain.str.extract_groups(_WORDS).struct
    terms = [
        parts.field(str(group)).cast(pl.Float64, strict=False) * unit
        for group, unit in enumerate(_UNITS.values(), start=2)
    ]
    sign = pl.when(parts.field("1") == "-").then(-1).otherwise(1)
    return pl.when(pl.coalesce(terms).is_not_null()).then(sign * pl.sum_horizontal(terms))
