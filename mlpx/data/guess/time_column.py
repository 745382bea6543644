"""Guesses which column holds each row's time, so that the latest rows are held out."""

import re

import numpy as np

from mlpx.config.guess import Guess
from mlpx.console import for_shell
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded
from mlpx.data.split.times import (
    CALENDAR,
    DAY,
    PERIOD,
    calendar_columns,
    times_of,
    with_finer_columns,
)
from mlpx.data.statistics import as_numbers, could_be_codes, dense_codes, spaced_name
from mlpx.errors import UsageError, quoted

# Such a date describes a row's subject, so new rows have the same range of dates.
ATTRIBUTE = re.compile(
    r"birth|\b(dob|born|bday|sign ?up|signed|join|regist|enrol|hire|subscri|member|since|found"
    r"|built|manufact|releas|expir|renew|last|first|open(ed|ing))"
)
MIN_TIMES = 8  # Fewer distinct times are enough only in a yearly panel.
MAX_MISSING = 0.05
MOSTLY = 0.8
MAX_UNITS = 20  # The most columns to try as the unit of a panel.


def guess_time_column(dataset: Dataset) -> Guess | None:
    """Find a date, a year or a period that counts up. Prefer the plainest name, then the finest."""
    dates, coarsest, found = dataset.date_columns, calendar_columns(dataset)[:1], []
    for name, values in dataset.every_column.items():
        words = spaced_name(name)
        if isinstance(values, Coded) or ATTRIBUTE.search(words):
            continue
        plain = name in coarsest or bool(PERIOD.fullmatch(words) and not re.search(r"\d", name))
        ignored_date = name in dataset.ignored and bool((np.abs(values) >= DAY).any())
        dated = name in dates or ignored_date or _is_unix_time(words, values)
        if not (plain or dated) or np.isnan(values).mean() > MAX_MISSING:
            continue
        if dated and not (np.abs(values) >= DAY).any():  # A time of day.
            continue
        columns = with_finer_columns(dataset, name)
        times = times_of(dataset, columns)
        if why := _why_time_column(dataset, columns, times, dated):
            found.append((plain, dated, direction(times) != 0, len(np.unique(times)), name, why))
    if not found:
        return None
    *_, name, why = max(found)
    reason = f"{quoted(name)} {why}, so the latest rows are held out"
    return Guess("dataset.order_by", name, reason, "dataset.split=random")


def check_file_order(dataset: Dataset) -> None:
    """Refuse to hold out the end of a file whose end is its oldest part."""
    guess = guess_time_column(dataset)
    if guess and direction(times_of(dataset, with_finer_columns(dataset, guess.value))) < 0:
        raise UsageError(
            f"{dataset.name} has its newest rows first, by {quoted(guess.value)}, so "
            "dataset.split=ordered would test on the oldest.",
            "To test on the newest, add: " + for_shell(f"dataset.order_by={guess.value}"),
        )


def direction(times: np.ndarray) -> int:
    """Return 1 if rows mostly go forward in time, -1 if backward, and otherwise 0."""
    rises, falls = (np.count_nonzero(go(times[1:], times[:-1])) for go in (np.greater, np.less))
    if max(rises, falls) <= MOSTLY * (rises + falls):
        return 0
    return 1 if rises > falls else -1


def _why_time_column(dataset: Dataset, columns: list[str], times: np.ndarray, dated: bool) -> str:
    distinct, units = np.unique(times), [spaced_name(name) for name in columns]
    yearly, many = units[0] in ("year", "yr"), len(distinct) >= MIN_TIMES
    if dated or (yearly and "month" in units):
        return "is the date" * many
    if len(distinct) < 2 or not (many or yearly):
        return ""
    steps = np.diff(distinct)
    # Sorted measurements of time rise too, but by uneven steps.
    if not yearly and np.mean(abs(steps / np.median(steps) - 1) < 0.15) < MOSTLY:
        return ""
    if many and ((np.diff(times) >= 0).all() or (np.diff(times) <= 0).all()):
        return "counts up"
    once_each = len(distinct) == len(times) and np.ptp(steps) < 0.15 * steps.min()
    if once_each or _has_unit(dataset, dense_codes(times)):
        return "counts the periods of a series"
    return ""


def _has_unit(dataset: Dataset, periods: np.ndarray) -> bool:
    """Return whether the table is a panel: about one row for each period and unit, such as a state.

    A unit is identified by one column, or by all the text columns together.
    """
    columns = [v for n, v in dataset.every_column.items() if spaced_name(n) not in CALENDAR]
    columns = [values for values in columns if could_be_codes(values[:200])]
    columns.sort(key=lambda values: not isinstance(values, Coded))
    units = [dense_codes(as_numbers(values)) for values in columns[:MAX_UNITS]]
    joint = np.zeros(len(periods), int)
    for codes, values in zip(units, columns, strict=False):
        joint = dense_codes(joint * len(joint) + codes) if isinstance(values, Coded) else joint
    for codes in (*units, joint):
        cells = (int(codes.max()) + 1) * (int(periods.max()) + 1)
        full = len(periods) > cells / 2 and len(periods) > 1.5 * (codes.max() + 1)
        if full and len(np.unique(codes * len(periods) + periods)) >= 0.99 * len(periods):
            return True
    return False


def _is_unix_time(words: str, numbers: np.ndarray) -> bool:
    """Return whether these are seconds or milliseconds since 1970, in the years 1990 to 2100."""
    return bool(re.search("date|time", words)) and any(
        ((numbers > 6e8 * unit) & (numbers < 4.1e9 * unit)).mean() > 0.9 for unit in (1, 1000)
    )
