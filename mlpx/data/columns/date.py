"""Columns of dates, times of day, or both."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl

from mlpx.data.columns.cells import SAMPLE_CELLS, Cells
from mlpx.data.columns.conventions import DateOrders
from mlpx.data.columns.date_text import date_readings, typed_seconds
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.columns.scalar import Scalar
from mlpx.data.rows import Column, Values

DAY = 86_400
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


def _wave(period: str, function: np.ufunc, seconds: np.ndarray) -> np.ndarray:
    time = seconds if period == "day" else np.floor(seconds / DAY) * DAY
    return function(2 * np.pi * (time % PERIODS[period]) / PERIODS[period])


class Date(Scalar):
    """Seconds since 1970. The network also gets their place in the year, the week and the day."""

    name, noun, conventions, can_be_target = "date", "date", DateOrders(), False
    parts = dict(Scalar.parts) | {
        f"{p}_{f.__name__}": partial(_wave, p, f) for p, f in product(PERIODS, (np.sin, np.cos))
    }

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Values] | None:
        if is_timestamp(cells.raw):
            return (column := Column(cells.name, self.name)), self.parse(column, cells)
        return super().detect(cells, strict)

    def read_text(self, text: pl.Series) -> Readings:
        return Readings.of(text, date_readings(text))

    def read(self, cells: Cells) -> Readings:
        if is_timestamp(cells.raw):
            return Readings.of(cells.raw, {CERTAIN: typed_seconds(cells.raw)})
        return self.read_text(cells.tidy(cells.raw))


def is_timestamp(raw: pl.Series) -> bool:
    return raw.dtype.is_temporal() and raw.dtype != pl.Duration


def are_compact_dates(cells: Cells) -> bool:
    """Such as 20240131."""
    first = cells.tidy(cells.raw.head(SAMPLE_CELLS)).drop_nulls()
    shaped = len(first) > 1 and first.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$").all()
    return shaped and not len(Date().read(cells).stray)
