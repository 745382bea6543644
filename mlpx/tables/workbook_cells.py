"""Turns the Python values of a sheet's column into text, and finds its durations."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

DAY_ZERO = datetime(1899, 12, 31)
# A time of day that passes 24 hours comes as a date before this one.
FIRST_REAL_DATE = datetime(1900, 3, 1)
# An ods duration of 24 hours or more comes as such text.
_ODS_SPAN = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")


def as_text(cells: Sequence[Any]) -> tuple[pl.Series, pl.Series | None]:
    """Return the cells as text and, if the column holds durations, as durations or nulls."""
    types = set(map(type, cells[1:]))
    if types <= {float, type(None)}:  # This covers most columns, below their header.
        numbers = pl.Series(cells[1:], dtype=pl.Float64).cast(pl.String).str.strip_suffix(".0")
        return pl.Series([_text(cells[0])], dtype=pl.String).append(numbers), None
    spans = list(map(_span, cells))
    if not _are_durations(cells, spans):
        return pl.Series(list(map(_text, cells)), dtype=pl.String), None
    text = [_text(cell if span is None else span) for cell, span in zip(cells, spans, strict=True)]
    return pl.Series(text, dtype=pl.String), pl.Series(spans, dtype=pl.Duration("ms"))


def _are_durations(cells: Sequence[Any], spans: list[timedelta | None]) -> bool:
    """Return whether these are durations, and not times of day or real dates from 1900."""
    types = {type(cell) for cell, span in zip(cells, spans, strict=True) if span is not None}
    if types & {timedelta, str}:
        return True
    real = any(isinstance(c, date) and s is None for c, s in zip(cells, spans, strict=True))
    return bool(types & {date, datetime}) and types != {date} and not real


def _span(cell: Any) -> timedelta | None:
    if isinstance(cell, str) and (parts := _ODS_SPAN.fullmatch(cell)):
        hours, minutes, seconds = map(float, parts.groups()[1:])
        return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if parts[1] else 1)
    if isinstance(cell, time):
        return datetime.combine(DAY_ZERO, cell) - DAY_ZERO
    if isinstance(cell, date) and DAY_ZERO <= (moment := _moment(cell)) < FIRST_REAL_DATE:
        return moment - DAY_ZERO
    return cell if isinstance(cell, timedelta) else None


def _moment(cell: date) -> datetime:
    return cell if isinstance(cell, datetime) else datetime.combine(cell, time())


def _text(cell: Any) -> str | None:
    if isinstance(cell, str) or cell is None:
        return cell
    if isinstance(cell, timedelta):  # The hours may pass 24.
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell < timedelta())}{hours}{str(rest)[1:]}"
    return str(_moment(cell) if isinstance(cell, date) else cell).lower().removesuffix(".0")
