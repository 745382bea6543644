"""Gives each row its time, from one column or from several such as year, month and day."""

import re

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded
from mlpx.data.statistics import spaced_name

DAY = 86_400
# Upper bounds in seconds, which only need to put the rows in order.
CALENDAR = {
    "year": 372 * DAY, "yr": 372 * DAY, "quarter": 93 * DAY, "month": 31 * DAY, "week": 7 * DAY,
    "day": DAY, "hour": 3600, "minute": 60,
}  # fmt: skip
PERIOD = re.compile(r"(unix )?(date|time|date ?time|time ?stamp|ts|t|period|year|yr|trend)")


def calendar_columns(dataset: Dataset) -> list[str]:
    """Return the numeric columns that are named after calendar units, coarsest first."""
    numbers = {
        spaced_name(name): name
        for name, values in dataset.every_column.items()
        if not isinstance(values, Coded) and not any(map(str.isdigit, name))
    }
    # Beside a month, a quarter adds nothing, and a week may count through the year.
    skipped = ("quarter", "week") if "month" in numbers else ()
    return [numbers[unit] for unit in CALENDAR if unit in numbers and unit not in skipped]


def with_finer_columns(dataset: Dataset, name: str) -> list[str]:
    """Return this column and any that break its ties, such as a year's month and day."""
    columns, calendar = dataset.every_column, calendar_columns(dataset)
    dates = dataset.date_columns
    if name not in dates:
        return calendar if name in calendar[:1] else [name]
    # A time of day alone is read as one on 1 January 1970.
    hours = [each for each in dates if not (np.abs(np.asarray(columns[each])) >= DAY).any()]
    whole_days = not (np.asarray(columns[name]) % DAY > 0).any()
    return [name, *hours] if len(hours) == 1 and whole_days else [name]


def times_of(dataset: Dataset, names: list[str]) -> np.ndarray:
    """Return each row's time. A row without one counts as the oldest, so it is a training row."""
    times, *finer = (np.asarray(dataset.every_column[name]) for name in names)
    if finer and all(spaced_name(name) in CALENDAR for name in names):
        parts = zip(names, (times, *map(np.nan_to_num, finer)), strict=True)
        times = np.sum([CALENDAR[spaced_name(name)] * values for name, values in parts], axis=0)
    elif finer:
        times = times + np.nan_to_num(finer[0])
    return np.where(np.isnan(times), np.fmin.reduce(times), times)
