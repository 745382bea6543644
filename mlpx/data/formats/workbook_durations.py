"""Finds a sheet's lengths of time, which fastexcel shows as dates around 1900."""

from datetime import datetime
from typing import Any

import polars as pl

DAY_ZERO = datetime(1899, 12, 31)
DAY_MILLISECONDS = 86_400_000
LEAP_DAY = 60  # Excel counts a 29 February 1900, so from this day on its dates are off by one.
_EARLY_DATE = r"^(18\d\d|19[0-2]\d)-\d\d-\d\d \d\d:"


def find_durations(book: Any, name: str, text: pl.DataFrame) -> dict[int, pl.Series]:
    """By the place of each column that has any: its lengths of time, and null for other cells."""
    found: dict[int, pl.Series] = {}
    kinds: dict[int, list[str]] = {}  # Of the cells of some rows.
    durations: pl.DataFrame | None = None
    for place, cells in enumerate(text):
        early = cells.str.contains(_EARLY_DATE)
        if not early.any():
            continue
        moments = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
        if moments.count() > early.sum():  # Real dates, of which some are early.
            continue
        if (row := early.arg_true()[0]) not in kinds:
            one = book.load_sheet(name, header_row=None, skip_rows=row, schema_sample_rows=1)
            kinds[row] = [column.dtype for column in one.selected_columns]
        spans = (moments - DAY_ZERO).cast(pl.Duration("ms"))
        days = spans.drop_nulls().dt.total_milliseconds().to_numpy() / DAY_MILLISECONDS
        if kinds[row][place] == "duration":  # The cell has a format such as [h]:mm.
            if durations is None:
                loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="duration")
                durations = loaded.to_polars()
            found[place] = durations.to_series(place)
        elif (days % 1).any() and days.min() >= 0 and 1 <= days.max() < LEAP_DAY:
            found[place] = spans  # Formatted as times of day, but some pass 24 hours.
    return found


def spelt(spans: pl.Series, text: pl.Series) -> pl.Series:
    """The text, with each length of time as H:MM:SS. The hours may pass 24."""
    signed = pl.lit(spans.dt.total_milliseconds())
    size = signed.abs()
    clock = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        size // 3_600_000,
        (size // 60_000 % 60).cast(pl.String).str.zfill(2),
        (size // 1000 % 60).cast(pl.String).str.zfill(2),
        (size % 1000).cast(pl.String).str.zfill(3),
    )
    return pl.select(clock.str.strip_suffix(".000")).to_series().fill_null(text).alias(text.name)
