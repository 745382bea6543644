"""Finds the column that makes a table a series in time.

A date can also be a mere attribute of a row, as a date of birth is. New rows then bring the same
range of dates, and holding out the latest would be a test of something else.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlpx.data.evidence import (
    are_even,
    as_numbers,
    could_be_codes,
    dense_codes,
    group_means,
    name_words,
    outcomes,
    ranks,
)
from mlpx.data.rows import Coded, Source, Values

BIRTH = re.compile(r"birth|\b(dob|born|bday)\b")
ATTRIBUTE = re.compile(
    r"\b(sign ?up|signed|join|regist|enrol|hire|subscri|member|since|open|found|built|manufact"
    r"|releas|expir|renew|last|first)"
)
CLOCK = re.compile(r"(unix )?(date|time|date ?time|time ?stamp|ts|t|day|week|month|year|period)")
DAY = 86_400
CALENDAR = {"year": 372 * DAY, "month": 31 * DAY, "day": DAY, "hour": 3600, "minute": 60}
FEWEST_DATES, FEWEST_TICKS = 8, 20  # Distinct times in a column of dates, and in one of numbers.
MOST_BLANK = 0.05
IN_ORDER = 0.8  # The share of steps from row to row that go one way.
PERSISTENT = 0.15  # The correlation of a target with the one before it in time.
SURE = 4  # Standard errors.
MOST_COLUMNS = 12


class Clock(NamedTuple):
    """A column, or several, that may give each row's time."""

    name: str
    times: np.ndarray
    dated: bool  # Otherwise only its name says that its numbers are times.


def find_series(source: Source, sample: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The column's name, and a time for each row. `sample` holds labelled rows without copies."""
    judged = [(_evidence(clock, source, sample), clock) for clock in clocks(source, sample)]
    if not any(evidence for evidence, _ in judged):
        return None
    _, (name, times, _) = max(judged, key=lambda pair: (pair[0], pair[1].dated, pair[1].name))
    if (blank := np.isnan(times)).any():  # Rows without a time count as the oldest, and so train.
        times = np.where(blank, np.nanmin(times), times)
    return name, times


def clocks(source: Source, sample: np.ndarray) -> Iterator[Clock]:
    assert source.layout and isinstance(source.rows.features, dict)
    columns = source.every_column
    numbers = {name: v for name, v in sorted(columns.items()) if not isinstance(v, Coded)}
    dates = {c.name for c in source.layout.features if c.kind == "date" and c.name in numbers}
    # A time of day alone is read as one on 1 January 1970.
    hours = [name for name in sorted(dates) if not (abs(numbers[name][sample]) >= DAY).any()]
    spelt = {name: " ".join(name_words(name)) for name in numbers}
    for name, times in numbers.items():
        if name in hours or BIRTH.search(spelt[name]):
            continue
        if name in dates or (re.search("date|time", spelt[name]) and _are_stamps(times[sample])):
            if len(hours) == 1 and not (times[sample] % DAY > 0).any():
                times = times + np.nan_to_num(numbers[hours[0]])
            yield Clock(name, times, True)
        elif CLOCK.fullmatch(spelt[name]) and not re.search(r"\d", name):
            yield Clock(name, times, False)
    parts = {spelt[name]: name for name in numbers if spelt[name] in CALENDAR}
    if "year" in parts and "month" in parts:
        units = [unit for unit in CALENDAR if unit in parts]
        times = np.zeros(source.rows.count)
        for unit in units:
            times += numbers[parts[unit]] * CALENDAR[unit]
        yield Clock(", ".join(parts[unit] for unit in units), times, True)


def direction(times: np.ndarray) -> int:
    """1 if the rows go forward in time, -1 if back, else 0. They may start again for each store."""
    rises, falls = (np.count_nonzero(go(times[1:], times[:-1])) for go in (np.greater, np.less))
    steps = rises + falls
    sure = not (rises and falls) or abs(rises - falls) > SURE * np.sqrt(steps)
    if steps < FEWEST_DATES - 1 or not sure or max(rises, falls) < IN_ORDER * steps:
        return 0
    return 1 if rises > falls else -1


def _are_stamps(numbers: np.ndarray) -> bool:
    """Whether they are seconds or milliseconds since 1970, of the years 1990 to 2100."""
    return any(((numbers > 6e8 * k) & (numbers < 4.1e9 * k)).mean() > 0.9 for k in (1, 1000))


def _evidence(clock: Clock, source: Source, sample: np.ndarray) -> int:
    """How many signs of a series a column shows, or 0 if they are too few."""
    rows = sample[~np.isnan(clock.times[sample])]
    distinct, counts = np.unique(clock.times[rows], return_counts=True)
    if len(distinct) < (FEWEST_DATES if clock.dated else FEWEST_TICKS):
        return 0
    if len(rows) < (1 - MOST_BLANK) * len(sample) or counts.max() > len(rows) / 3:
        return 0
    spelt, steps = " ".join(name_words(clock.name)), np.diff(distinct)
    plain = bool(CLOCK.fullmatch(spelt))
    in_order = direction(clock.times) != 0
    # Months differ in length, and weekends leave gaps.
    regular = are_even(counts) and bool(np.mean(steps < 1.15 * steps.min()) > 0.7)
    # Any attribute can bear on the target smoothly, as age does. A series also wanders.
    persistent = _persists(source, rows, clock.times[rows], beyond_trend=not plain)
    if ATTRIBUTE.search(spelt):
        enough = regular and persistent
    elif clock.dated:
        wanders = persistent and (plain or not _has_an_owner(source, rows, clock.times[rows]))
        enough = in_order or regular or wanders
    else:
        enough = persistent and (in_order or (regular and len(distinct) > 60))
    return (2 * in_order + regular + persistent + plain) * enough


def _persists(source: Source, rows: np.ndarray, times: np.ndarray, *, beyond_trend: bool) -> bool:
    """Whether targets that are next in time are alike.

    Other columns can hide that, so it is also tried with their effect taken out, and within the
    values of each category.
    """
    # Ties are shuffled, lest a file that is sorted by something else pass for a series.
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), times))
    rows, place = rows[order], ranks(times[order]) / len(rows) - 0.5
    targets, trend = outcomes(source.rows, rows), np.vander(place, 6 if beyond_trend else 1)
    amounts = [values for values in _columns(source) if not isinstance(values, Coded)]
    causes = np.column_stack([trend, *(ranks(v[rows]) / len(rows) for v in amounts[:MOST_COLUMNS])])
    one_group = np.zeros(len(rows), int)
    views = [
        (one_group, trend),
        (one_group, causes),
        *((c, trend) for c in _categories(source, rows)),
    ]
    for codes, known in views:
        centred = targets - group_means(codes, targets)[codes]
        by_category = np.argsort(codes, kind="stable")
        left = _unexplained(centred, known)[by_category]
        pairs, size = np.flatnonzero(np.diff(codes[by_category]) == 0), (left**2).sum()
        if size <= 0.02 * (centred**2).sum() + 1e-9:  # What is left is only the error of the fit.
            continue
        if (left[pairs] * left[pairs + 1]).sum() > size * max(PERSISTENT, SURE / len(pairs) ** 0.5):
            return True
    return False


def _has_an_owner(source: Source, rows: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column of names fixes the time, as a patient fixes the day of admission."""
    ticks = dense_codes(times)
    return any(
        len(np.unique(codes * len(rows) + ticks)) == codes.max() + 1
        for codes in _categories(source, rows)
    )


def _columns(source: Source) -> list[Values]:
    """All but the dates, in the order of their names."""
    assert source.layout and isinstance(source.rows.features, dict)
    dates = {column.name for column in source.layout.features if column.kind == "date"}
    columns = source.every_column
    return [columns[name] for name in sorted(columns) if name not in dates]


def _categories(source: Source, rows: np.ndarray) -> list[np.ndarray]:
    """The codes of columns whose values could each have a series of their own."""
    one_group = [values for values in _columns(source) if could_be_codes(values[rows[:200]])]
    one_group.sort(key=lambda values: not isinstance(values, Coded))
    coded = (dense_codes(as_numbers(values[rows])) for values in one_group[:MOST_COLUMNS])
    return [codes for codes in coded if 0 < codes.max() < len(rows) / 2]


def _unexplained(targets: np.ndarray, causes: np.ndarray) -> np.ndarray:
    return targets - causes @ np.linalg.lstsq(causes.T @ causes, causes.T @ targets)[0]
