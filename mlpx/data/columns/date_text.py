"""Reads text as dates and times, in seconds since 1970. A time alone counts from midnight."""

import polars as pl

# Hours ahead of UTC. CST and IST each name several zones, which the reader checks for.
ZONES = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2,
    "eest": 3, "msk": 3, "sast": 2, "ist": 5.5, "hkt": 8, "sgt": 8, "awst": 8, "jst": 9, "kst": 9,
    "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "est": -5, "edt": -4,
    "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8,
    "hst": -10,
}  # fmt: skip
US_ZONES = {"est", "edt", "cdt", "mst", "mdt", "pst", "pdt"}
_HOURS = {zone: float(hours) for zone, hours in ZONES.items()}
_ZONE = "|".join(ZONES)
_CLOCK = (
    r"^(?<day>.*?)(?:^|[ t,_]+)"
    r"(?<hour>[012]?\d):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)? ?"
    rf"(?<zone>{_ZONE})?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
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
    rf"^([a-z]{{3}}-{_YEAR})$": "1-${1}",
    rf"^({_YEAR}-[a-z]{{3}})-$": "${1}-1",
    **{rf"^({_YEAR})-?q{n + 1}$|^q{n + 1}-?({_YEAR})$": f"$1$2-{3 * n + 1}-1" for n in range(4)},
    rf"^({_YEAR})-?w(\d\d)$": "${1}-w${2}-1",
    rf"^({_N})-({_YEAR})$": "${2}-${1}-1",
    r"^$": "1970-1-1",  # A time alone.
}
_NO_YEAR, _EDGE = "(9999|9998|8888|4712|3000|0001|0000)", "(0?[019]|12|3[01]|99|jan|dec)"
_PLACEHOLDER = f"^({_NO_YEAR}(-{_EDGE}-{_EDGE}|1231|0101|0000)|{_EDGE}-{_EDGE}-{_NO_YEAR})$"
# The patterns of a date, once its punctuation has become hyphens, and their formats.
_CERTAIN = {
    f"{_YEAR}-{_N}-{_N}": "%Y-%m-%d",
    f"{_YEAR}-[a-z]+-{_N}": "%Y-%b-%d",
    rf"{_YEAR}-w\d\d-1": "%G-w%V-%u",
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


def date_readings(
    text: pl.Series, last_year: int | None = None, zones: bool = True
) -> dict[str, pl.Series]:
    """Parse under each order of day, month and year, with null where a cell does not fit.

    A placeholder such as 9999-12-31 is NaN. `last_year` is the latest that two digits can mean.
    """
    distinct = text.drop_nulls().unique()
    # C and Python put the year after the time: Wed Jan 31 10:00:00 2024.
    cells = distinct.str.to_lowercase().str.replace(
        rf" (\d\d:\d\d:\d\d(?: [a-z]+)?) ({_YEAR})$", " ${2} ${1}"
    )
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
    parts = parts.with_columns(day=day, time=_time_of_day(zones))
    placeholder = pl.when(pl.col("day").str.contains(_PLACEHOLDER)).then(float("nan"))
    parts = parts.with_columns(certain=pl.coalesce(_seconds(_CERTAIN, last_year), placeholder))
    readings = parts.select(
        (pl.coalesce("certain", _seconds(formats, last_year)) + pl.col("time")).alias(order)
        for order, formats in _BY_ORDER.items()
    )
    positions = text.cast(pl.Enum(distinct)).to_physical()
    return {order: seconds.gather(positions) for order, seconds in readings.to_dict().items()}


def zones_of(text: pl.Series) -> pl.Series:
    """Return the time zone that each cell names, if any."""
    if text.dtype != pl.String or not text.str.contains(r"(?i)[tk]( \d{4})?$").any():
        return pl.Series(dtype=pl.String)
    return text.str.to_lowercase().str.extract(rf":\d\d[.\d apm]*?({_ZONE})( \d{{4}})?$")


def _seconds(formats: dict[str, str], last_year: int | None) -> pl.Expr:
    day, dates = pl.col("day"), []
    for shape, spelling in formats.items():
        date = pl.when(day.str.contains(f"^{shape}$")).then(day).str.to_date(spelling, strict=False)
        if last_year and "%y" in spelling:
            centuries = (last_year - date.dt.year()) // 100
            date = date.dt.offset_by(pl.format("{}y", centuries * 100))
        dates.append(date)
    return pl.coalesce(dates).cast(pl.Float64) * 86_400


def _time_of_day(zones: bool) -> pl.Expr:
    """Parse the time of day, in UTC if the cell has an offset or, with `zones`, a zone name."""
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-60).otherwise(60)
    if zones:
        named = pl.col("zone").replace_strict(_HOURS, default=0, return_dtype=pl.Float64) * 3600
        offset = pl.when(pl.col("sign").is_null()).then(named).otherwise(offset)
    return hour * 3600 + minute * 60 + second - offset


def typed_seconds(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9
    micro = cells.dt.epoch("us")
    return (micro // 10**6).cast(pl.Float64) + (micro % 10**6) / 1e6
