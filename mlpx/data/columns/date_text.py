"""Reads text as dates and times, in seconds since 1970. A time alone counts from midnight."""

import polars as pl

_CLOCK = (
    r"^(?<day>.*?)(?:^|[ t,_]+)"
    r"(?<hour>[012]?\d):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)? ?"
    r"(?:z|utc|gmt|[ecmp][sd]t|ces?t|bst|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_N, _YEAR = r"\d\d?", r"[12]\d{3}"
_TIDYING = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+": "",
    r"(\d)(st|nd|rd|th)\b": "${1}",
    rf"({_MONTHS})[a-z]*": " ${1} ",
    r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$": "?",  # 1.2.10 is a version, not a date.
    r"[-/., ]+": "-",
    r"^-([a-z])": "${1}",
    rf"^({_YEAR}-\d\d)$": "${1}-1",  # A month stands for its first day.
    rf"^([a-z]+-{_YEAR})$": "1-${1}",
    rf"^({_N})-({_YEAR})$": "${2}-${1}-1",
    r"^$": "1970-1-1",  # A time alone.
}
# Shapes of a date once its marks have become hyphens, and their formats.
_CERTAIN = {
    f"{_YEAR}-{_N}-{_N}": "%Y-%m-%d",
    f"{_YEAR}-[a-z]+-{_N}": "%Y-%b-%d",
    f"{_N}-[a-z]+-{_YEAR}": "%d-%b-%Y",
    rf"{_N}-[a-z]+-\d\d": "%d-%b-%y",
    f"[a-z]+-{_N}-{_YEAR}": "%b-%d-%Y",
    rf"{_YEAR}\d{{4}}": "%Y%m%d",
}
_BY_ORDER = {
    "dmy": {f"{_N}-{_N}-{_YEAR}": "%d-%m-%Y", rf"{_N}-{_N}-\d\d": "%d-%m-%y"},
    "mdy": {f"{_N}-{_N}-{_YEAR}": "%m-%d-%Y", rf"{_N}-{_N}-\d\d": "%m-%d-%y"},
    "ymd": {r"\d\d-\d\d-\d\d": "%y-%m-%d"},
}


def date_readings(text: pl.Series) -> dict[str, pl.Series]:
    """The values under each order of day, month and year; null where a cell is no date under it."""
    distinct = text.drop_nulls().unique()
    # C and Python put the year after the time: Wed Jan 31 10:00:00 2024.
    cells = distinct.str.to_lowercase().str.replace(rf" (\d\d:\d\d:\d\d) ({_YEAR})$", " ${2} ${1}")
    # 18.00.00 is a time, in a column where no cell could be a date.
    if (
        cells.str.contains(r"^[012]?\d\.[0-5]\d\.[0-5]\d$").all()
        and cells.str.contains(r"\.00\.").any()
    ):
        cells = cells.str.replace_all(".", ":", literal=True)
    parts = cells.str.extract_groups(_CLOCK).struct.unnest().with_columns(cell=cells)
    day = pl.coalesce("day", "cell")
    for spelling, tidied in _TIDYING.items():
        day = day.str.replace_all(spelling, tidied)
    parts = parts.with_columns(day=day, time=_time_of_day())
    parts = parts.with_columns(certain=_seconds(_CERTAIN))
    readings = parts.select(
        (pl.coalesce("certain", _seconds(formats)) + pl.col("time")).alias(order)
        for order, formats in _BY_ORDER.items()
    )
    places = text.cast(pl.Enum(distinct)).to_physical()
    return {order: seconds.gather(places) for order, seconds in readings.to_dict().items()}


def _seconds(formats: dict[str, str]) -> pl.Expr:
    day = pl.col("day")
    dates = (
        pl.when(day.str.contains(f"^{shape}$")).then(day).str.to_date(spelling, strict=False)
        for shape, spelling in formats.items()
    )
    return pl.coalesce(dates).cast(pl.Float64) * 86_400


def _time_of_day() -> pl.Expr:
    """In UTC if the cell names its offset."""
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-60).otherwise(60)
    return hour * 3600 + minute * 60 + second - offset


def typed_seconds(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9
    micro = cells.dt.epoch("us")
    return (micro // 10**6).cast(pl.Float64) + (micro % 10**6) / 1e6
