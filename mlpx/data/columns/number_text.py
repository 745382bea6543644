"""Reads text as numbers, with either decimal mark."""

from functools import cache

import numpy as np
import polars as pl

LOOK_ALIKES = {"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "．": "."}
LOOK_ALIKES |= {chr(ord("０") + digit): str(digit) for digit in range(10)}
CURRENCY = r"(?:(?:R|US|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|kr\.?|zł|Kč)"


def _shape(mark: str, other: str) -> str:
    """Digits in threes, or in the Indian twos and a three, then a fraction and an exponent."""
    grouped = rf"[1-9]\d{{0,2}}([{other}' ]\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}"
    return rf"^[-+]?(\d*|{grouped})([{mark}]\d*)?([eE][-+]?\d+)?$"


def number_readings(text: pl.Series) -> dict[str, pl.Series]:
    """The values under each decimal mark; null where a cell is no number under it."""
    bare = (
        text.str.replace_many(LOOK_ALIKES)
        .str.replace(r"^\((.*)\)$", "-${1}")  # Accountants bracket a negative amount.
        .str.replace(rf"^([-+]?) ?{CURRENCY} ?| ?{CURRENCY}$", "${1}")
        .str.replace(r"^(\d.*[.,]\d+)-$", "-${1}")
        .str.replace(r" ?%$", "e-2")
    )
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


@cache
def marker_numbers(missing: tuple[str, ...]) -> np.ndarray:
    return number_readings(pl.Series(missing, dtype=pl.String))["."].drop_nulls().to_numpy()
