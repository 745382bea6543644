"""Columns of dates, times of day, or both."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from mlpx.data.columns.cells import SAMPLE_CELLS, Cells
from mlpx.data.columns.conventions import DateOrders
from mlpx.data.columns.date_text import US_ZONES, date_readings, typed_seconds, zones_of
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.columns.scalar import Scalar
from mlpx.data.rows import Values
from mlpx.data.schema import Column, NumberInput
from mlpx.errors import UsageError, quoted
from mlpx.warnings import ReadingWarning

DAY = 86_400
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# These centuries have none of the placeholders for "no date".
_PLAIN = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T][0-2]\d:\d\d(:\d\d)?)?", re.ASCII)
_DIGITS_OF_A_TIME = re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d")


def _days(*dates: str) -> list[float]:
    return np.array(dates, "datetime64[D]").astype(np.float64).tolist()


# In days since 1970. Databases write these, and the days outside these bounds, for "no date".
FIRST_DAY, LAST_DAY = _days("1000-01-02", "2999-12-30")
PLACEHOLDERS = _days("1601-01-01", "1677-09-21", "1753-01-01", "2262-04-11")


def _wave(period: str, function: str, seconds: Any) -> Any:
    xp = seconds.__array_namespace__()
    time = seconds if period == "day" else xp.floor(seconds / DAY) * DAY
    return getattr(xp, function)(2 * np.pi * (time % PERIODS[period]) / PERIODS[period])


def _is_placeholder(seconds: Any) -> Any:
    xp = seconds.__array_namespace__()
    days = xp.floor(seconds / DAY)
    return (days < FIRST_DAY) | (days > LAST_DAY) | xp.isin(days, PLACEHOLDERS)


class Date(Scalar):
    """Seconds since 1970. The network also gets the phase in the year, the week and the day."""

    name, noun, conventions, can_be_target = "date", "date", DateOrders(), False
    parts = dict(Scalar.parts) | {
        f"{p}_{f}": partial(_wave, p, f) for p, f in product(PERIODS, ("sin", "cos"))
    }
    usual_convention = "iso"  # This fits no ambiguous date, so only unambiguous ones pass.

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        return self.infer(cells) if is_timestamp(cells.raw) else super().detect(cells, strict)

    def read_text(self, column: Column, text: pl.Series) -> Readings:
        return Readings.of(text, date_readings(text, column.last_year, not column.literal))

    def read(self, column: Column, cells: Cells) -> Readings:
        if is_timestamp(cells.raw):
            return Readings.of(cells.raw, {CERTAIN: typed_seconds(cells.raw)})
        return self.read_text(column, cells.tidy(cells.raw))

    def complete(self, column: Column, cells: Cells, readings: Readings) -> tuple[Column, Values]:
        column = replace(column, zones=tuple(zones_of(readings.text).drop_nulls().unique().sort()))
        values, today = self.resolve(column, cells, readings), date.today().year
        years, last_year = _years(values), None
        if len(years) and years[-1] > today:
            in_the_past = self._under(today, column, cells)
            future = _years(values[values > in_the_past])
            if len(future):
                last_year = _last_likely_year(future, years, today)
                before, values = values, self._under(last_year, column, cells)
                if (values < before).any():
                    note = f"two-digit years as {last_year - 99} to {last_year}"
                    column, years = replace(column, note=note), _years(values)
        if len(years) and years[-1] - years[0] < 100:  # Later files get the nearest century.
            last_year = int(years[0] + years[-1] + 100) // 2
        return replace(column, last_year=last_year), values

    def _under(self, last_year: int, column: Column, cells: Cells) -> np.ndarray:
        column = replace(column, last_year=last_year)
        return self.parse(column, replace(cells, file=cells.file.quiet()))

    def resolve(self, column: Column, cells: Cells, readings: Readings) -> np.ndarray:
        values = super().resolve(replace(column, missing_codes=()), cells, readings)
        if column.literal:
            return values
        _check_zones(column, cells, zones_of(readings.text))
        values[_is_placeholder(values)] = np.nan
        what = f"{quoted(column.name)} has a placeholder such as 9999-12-31, and counts as missing"
        blanked = int((readings.readable & np.isnan(values)).sum())
        cells.file.collector.add(ReadingWarning(what), blanked)
        values[np.isin(values, column.missing_codes)] = np.nan
        return values

    def is_missing(self, column: Column, values: Any, missing: tuple[str, ...]) -> Any:
        coded = super().is_missing(column, values, missing)
        return coded if column.literal else coded | _is_placeholder(values)

    def cell_of_number(self, number: Any) -> str | float:
        if isinstance(number, int | float) and _is_epoch_time(number):
            return str(datetime(1970, 1, 1) + timedelta(milliseconds=number))
        return super().cell_of_number(number)

    def parse_one(self, column: Column, cell: Any) -> float | None:
        with suppress(ValueError):
            if _PLAIN.fullmatch(cell):
                return datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()
        return None

    def json_schema(self, fitted: NumberInput) -> dict[str, Any]:
        example = self.spell(fitted.scale.fill) if fitted.part == "value" else "2024-01-31"
        if fitted.part == "value" and 0 <= fitted.scale.fill < DAY:  # A time of day.
            example = str(timedelta(seconds=round(fitted.scale.fill)))
        about = "A date or a time, such as 2024-01-31T14:30:00Z"
        return {"type": ["string"], "description": about, "examples": [example]}

    def advice(self, stray: str) -> str:
        if re.match(r"-?P\d*[DT]", stray):
            return "It is a duration. Name the column in dataset.duration, and train again."
        if not re.fullmatch(r"\d{5}([.,]\d+)?", stray):
            return super().advice(stray)
        return "It may be a spreadsheet's number for a day: format the column as dates, and save."

    def spell(self, value: float) -> str:
        return str(np.datetime64(int(value // DAY), "D"))

    def notes(self, column: Column) -> Iterator[str]:
        if column.convention:
            yield ORDERS[column.convention]
        yield from super().notes(column)


def is_timestamp(raw: pl.Series) -> bool:
    return raw.dtype.is_temporal() and raw.dtype != pl.Duration


def are_compact_dates(cells: Cells) -> bool:
    """Return whether the cells are dates written as eight digits, such as 20240131."""
    first = cells.tidy(cells.raw.head(SAMPLE_CELLS)).drop_nulls()
    dated = first.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$")
    shaped = dated.sum() > 1 and (dated | first.is_in(["99991231", "00010101", "00000000"])).all()
    return shaped and not len(Date().read(Date().draft(cells), cells).stray)


def _years(seconds: np.ndarray) -> np.ndarray:
    """Return the distinct years, ascending."""
    days = np.unique(seconds[~np.isnan(seconds)] // DAY).astype(np.int64).astype("datetime64[D]")
    return np.unique(days.astype("datetime64[Y]").astype(np.int64)) + 1970


def _last_likely_year(future: np.ndarray, years: np.ndarray, today: int) -> int:
    """Choose the latest year that two digits can mean, when some would fall in the `future`.

    They are in this century if they continue from today and then stop, as due dates do. Birth dates
    would start decades from today, or continue into the seventies.
    """
    last = today
    for year in future.tolist():
        if year - last > 5:
            break
        last = year
    beyond = np.concatenate([future[future > last], years[years < 2000] + 100])
    stops = last <= today + 35 and (not len(beyond) or beyond.min() - last >= 20)
    return last if stops else today


def _check_zones(column: Column, cells: Cells, zones: pl.Series) -> None:
    """Refuse an ambiguous time zone. CST is Chicago's only next to other North American zones."""
    american = not US_ZONES.isdisjoint([*column.zones, *zones.unique()])
    unclear = zones.is_in(["ist"] if american else ["ist", "cst"]).fill_null(False)
    if unclear.any():
        raise UsageError(
            f"{cells.describe(unclear.arg_true()[0])} names a zone that several countries use.",
            "Write its offset instead, such as -06:00 or +05:30. To train without the column, "
            "name it in dataset.ignore.",
        )


def _is_epoch_time(number: float) -> bool:
    """Return whether a number is milliseconds since 1970, and not seconds or 202401311430."""
    if not abs(number) < 1e13:
        return False
    plausible = abs(number) >= 1e10 and not _DIGITS_OF_A_TIME.fullmatch(f"{number:.0f}")
    return plausible or number % 86_400_000 == 0
