"""Measures how surprising it is that a row's numbers equal the sums or means of other rows.

Surprise is in bits: a match of 20 bits would come about by chance once in a million rows. A large
or precise number that matches is worth many, and a count of 0 to 5 next to none.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

# The bits that a match needs. To the last two comes the logarithm of the number of rows.
WORDED_BITS = 6  # With a word such as Total.
FAMILY_BITS = 16  # Over all the rows that are labelled alike.
LONE_BITS = 14  # With no help from its label.
GRAND_BITS = 8  # The same, as the sum of all other rows.
MISMATCH_BITS = 2  # The cost of a column that does not match, such as a rate beside sums.
MAX_DECIMALS = 6
MANY_TERMS = 10
PRECISION = 1e-6  # Of sums made in 32 bits.


@dataclass(frozen=True)
class Cells:
    """A table's numbers by row and column, and what it would be worth if each one matched."""

    numbers: np.ndarray
    step: np.ndarray  # The worth of a number's last digit.
    bits: np.ndarray
    copies: np.ndarray  # How many cells of the column hold this number.
    rounding: np.ndarray  # For each column, the step that it may be rounded to; 0 for counts.

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Cells":
        step, bits, copies = (np.ones(numbers.shape, np.float32) for _ in range(3))
        rounding = np.zeros(numbers.shape[1])
        for n, column in enumerate(numbers.T):
            if len(rows := np.flatnonzero(~np.isnan(column))):
                step[rows, n], bits[rows, n], copies[rows, n], rounding[n] = _weigh(column[rows])
        return cls(numbers, step, bits, copies, rounding)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        by_row = (getattr(self, field.name)[rows] for field in fields(self)[:-1])
        numbers, step, bits, copies = by_row
        return Cells(numbers, step, bits, copies, self.rounding)


def _weigh(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    distinct, which, copies = np.unique(values, return_inverse=True, return_counts=True)
    step = np.full(len(distinct), 10.0**-MAX_DECIMALS)
    for decimals in reversed(range(MAX_DECIMALS)):
        step[np.abs(distinct - distinct.round(decimals)) < 1e-9] = 10.0**-decimals
    middle = distinct[copies.cumsum().searchsorted(len(values) / 2)]
    distance = np.abs(distinct - middle)
    outward = distance.argsort()
    further = np.empty(len(distinct))  # The share of the cells that lie at least so far out.
    further[outward] = copies[outward][::-1].cumsum()[::-1] / len(values)
    spread = distance[further <= 0.5].min(initial=distance.max())
    usual_step = float(np.median(step[which]))
    # Prices in whole thousands coincide far more often than their digits suggest.
    grain = max(np.gcd.reduce(distinct.astype(np.int64)), 1) if usual_step == 1 else 1
    resolution = np.maximum(step * grain, PRECISION * np.abs(distinct))
    chance = further * resolution / np.maximum(np.maximum(distance, spread), resolution)
    bits = -np.log2(np.maximum(chance, (copies - 1) / len(values)))
    rounded = usual_step < 1 or abs(middle) >= 100
    return step[which], bits[which], copies[which], usual_step * rounded


class Others(NamedTuple):
    """For each row and column, the other rows that the row might summarise."""

    sums: np.ndarray
    counts: np.ndarray  # Of the cells that hold a number.
    terms: np.ndarray  # Of those that are not zero.

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Others":
        """What each cell adds to a set of rows that it is in."""
        values = np.nan_to_num(numbers)
        return cls(values, ~np.isnan(numbers), values != 0)

    def summed(self) -> "Others":
        return Others(*(part.sum(0) for part in self))


class Fit(NamedTuple):
    """How well the rows that match in some column do so."""

    rows: np.ndarray
    bits: np.ndarray
    fresh_bits: np.ndarray  # Shared among equal numbers, so that a repeated pattern counts once.
    matches: np.ndarray
    mismatches: np.ndarray
    terms: np.ndarray  # The most numbers that any matching sum adds up; 0 if only means match.


def fit(cells: Cells, others: Others, echoes: np.ndarray) -> Fit:
    """`echoes` marks the cells that equal a neighbour. As means they say nothing, like a year."""
    numbers, exact = cells.numbers, cells.step / 2 + PRECISION * np.abs(cells.numbers)
    sum_error = np.abs(numbers - others.sums)
    # A few small whole numbers are taken for counts, which add up exactly.
    rounding = np.where(cells.rounding > 0, cells.rounding, others.terms >= MANY_TERMS)
    as_sum = (sum_error <= exact + rounding * np.sqrt(others.terms)) & (others.terms > 0)
    counts = np.maximum(others.counts, 1)
    mean_error = np.abs(numbers - others.sums / counts)
    as_mean = (mean_error <= exact + cells.rounding / np.sqrt(counts)) & (counts > 1) & ~echoes
    rows = np.flatnonzero((as_sum | as_mean).any(1))
    as_sum, as_mean, terms, own = as_sum[rows], as_mean[rows], others.terms[rows], cells[rows]
    matched, error = as_sum | as_mean, np.where(as_sum, sum_error[rows], mean_error[rows])
    # The "sum" of one number is a mere copy of it, and a match that needs leeway is worth less.
    telling = matched & (own.numbers != 0) & (terms > 1)
    bits = np.where(telling, np.maximum(own.bits - np.log2(1 + error / exact[rows]), 0), 0)
    wrong = (~matched & ~np.isnan(own.numbers) & ~echoes[rows] & (own.numbers != 0)).sum(1)
    return Fit(
        rows,
        bits.sum(1) - MISMATCH_BITS * wrong,
        (bits / own.copies).sum(1),
        matched.sum(1),
        wrong,
        np.where(as_sum, terms, 0).max(1),
    )
