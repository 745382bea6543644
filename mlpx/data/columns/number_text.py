"""Parses text as numbers, with either decimal mark, and finds their currencies and units."""

import re
from functools import cache

import polars as pl

LOOK_ALIKES = {"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "．": "."}
LOOK_ALIKES |= {chr(ord("０") + digit): str(digit) for digit in range(10)}
CURRENCY = (
    r"(?:(?:R|US|AU?|CA?|HK|NZ|NT|MX|S|CN|JP)?\p{Sc}"
    r"|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč)"
)
SAME_CURRENCY = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "￥": "¥", "inr": "₹"}
# Matches kg, sq ft, m2, x10^9, and ratios such as km/h, L/100km and /min.
_MEASURE = r"(?:(?:sq|cu|fl)\.? )?[\p{L}°℃℉][\p{L}°²³·]{0,9}|[ckd]?(?:m|ft)\^?[23]|[x×]10\^\d\d?"
UNIT = rf"(?:(?:{_MEASURE})?(?:/(?:100 ?)?(?:{_MEASURE})){{1,2}}|{_MEASURE})\.?"
LIMIT = r"^(?:[<>]=?|[≤≥]) *"  # As in <0.5, for a value below what an instrument can measure.
_BRACKETED = r"^\( *(.*?) *\)( ?%)?$"


def _shape(mark: str, other: str) -> str:
    """Build the pattern of a number, with digits in threes or in Indian grouping."""
    grouped = rf"[1-9]\d{{0,2}}([{other}' ]\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}"
    return rf"^[-+]?(\d*|{grouped})([{mark}]\d*)?([eE][-+]?\d+)?$"


def bare_numbers(text: pl.Series, units: tuple[str, ...] = ()) -> pl.Series:
    """Strip the currency, brackets, limit sign, percent sign and any of `units` from the cells."""
    text = text.str.replace_many(LOOK_ALIKES)
    if keys := {unit_key(unit) for unit in units if unit != "%" and not is_currency(unit)}:
        written = units_of(text)
        known = [unit for unit in written.unique().drop_nulls() if unit_key(unit) in keys]
        dropped = text.str.replace(rf"(\d) *{UNIT}$", "${1}")
        text = dropped.zip_with(written.is_in(known).fill_null(False), text)
    # "1-" could be a grade. It is negative only in a column with cells such as "1.5-".
    minus_last = r"^(\d.*)-$" if text.str.contains(r"\d[.,]\d+-$").any() else r"^(\d.*[.,]\d+)-$"
    return (
        text.str.replace(LIMIT, "")
        .str.replace(rf"^({CURRENCY} *-|- *{CURRENCY})$", "0")  # Accountants write a dash for 0,
        .str.replace(_BRACKETED, "-${1}${2}")  # and bracket a negative amount.
        .str.replace(rf"^([-+]?) *{CURRENCY} *| *{CURRENCY}$", "${1}")
        .str.replace(_BRACKETED, "-${1}${2}")
        .str.replace(minus_last, "-${1}")
        .str.replace(r" ?%$", "e-2")
    )


def number_readings(bare: pl.Series) -> dict[str, pl.Series]:
    """Parse under each decimal mark, with null where a cell does not fit."""
    cell = pl.first()
    readings = bare.to_frame().select(
        pl.when(
            cell.str.contains(_shape(mark, other)) | cell.str.contains("(?i)^[-+]?inf(inity)?$")
        )
        .then(cell.str.replace_all(f"[{other}' ]", "").str.replace(",", ".", literal=True))
        .cast(pl.Float64, strict=False)
        .alias(mark)
        for mark, other in (".,", ",.")
    )
    return readings.to_dict()


def units_of(text: pl.Series) -> pl.Series:
    """Return each cell's currency, percent sign or unit, or null."""
    cell = pl.first().str.replace_many(LOOK_ALIKES)
    positions = (
        rf"^[-+(<>=≤≥ ]*({CURRENCY})",
        rf"[-\d.) ]({CURRENCY}|%)[ )]*$",
        rf"^[-+<>=≤≥ ]*[\d.,' ]*\d *({UNIT})$",
    )
    return text.to_frame().select(pl.coalesce(map(cell.str.extract, positions))).to_series()


@cache
def is_currency(unit: str) -> bool:
    return pl.Series([unit]).str.contains(f"^{CURRENCY}$").item()


def unit_key(unit: str) -> str:
    """Normalise a unit: USD equals $, CC equals cc and lbs equals lb, but mW is not MW."""
    if re.fullmatch("[mM](W|Wh|V|Hz|Pa|J|Ω)", unit):
        return unit
    key = unit.casefold().replace(".", "").replace(" ", "")
    return SAME_CURRENCY.get(key) or re.sub(r"(?<=..)s$", "", key)


@cache
def numeric_missing_codes(missing: tuple[str, ...]) -> tuple[float, ...]:
    """Return the values in dataset.missing that are numbers."""
    text = pl.Series(missing, dtype=pl.String)
    text = text.filter(text.str.contains(r"\d") & ~text.str.contains(LIMIT))
    return tuple(number_readings(bare_numbers(text))["."].drop_nulls())
