"""Tells whole numbers that name things, such as shops or postcodes, from those that count them."""

import math
import re
from functools import cached_property

import numpy as np
import polars as pl

from mlpx.data.rows import EXACT_LIMIT, Coded, Rows, Values

SAMPLE_ROWS = 50_000
FEWEST_VALUES = 10  # A network can follow fewer as a number, whatever their order.
MOST_CLASSES = 5  # The commonest classes stand for a target of many.
CODE_WORDS = {"code", "id", "zip", "zipcode", "postcode", "postal", "fips", "sku"}
QUANTITY_WORDS = {
    "age", "year", "yr", "month", "week", "day", "hour", "minute", "second", "time", "date",
    "period", "count", "n", "num", "of", "per", "total", "qty", "quantity", "amount", "size",
    "price", "rating", "score", "rank", "level",
}  # fmt: skip


class CodeFinder:
    """Judges the numeric features of one table."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def is_code(self, name: str) -> bool:
        assert isinstance(self._rows.features, dict)
        values = np.asarray(self._rows.features[name])
        if any(((part > np.floor(part)) | (part < 0)).any() for part in (values[:100], values)):
            return False
        words = [w.lower() for w in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
        named = bool(words) and words[-1] in CODE_WORDS and "of" not in words
        if not named and any({word, word.removesuffix("s")} & QUANTITY_WORDS for word in words):
            return False
        sample = values[self._sample]
        distinct, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
        if len(distinct) and distinct[0] >= EXACT_LIMIT:
            return counts.sum() >= 2 * len(distinct)
        if len(distinct) < 3 or counts.sum() < 2 * len(distinct):
            return False
        if not named and not _could_be_codes(distinct, counts):
            return False
        places = self._without_copies
        places = places[~np.isnan(values[places])]
        differs, jumps, share = _effect(values[places], _outcomes(self._rows.targets[0][places]))
        if named:  # Unless their order is what tells of the target, as with levels of schooling.
            return not (differs and share < 0.25)
        return jumps and share > 0.6

    @cached_property
    def _sample(self) -> np.ndarray:
        labelled = self._rows.labelled()
        if len(labelled) <= SAMPLE_ROWS:
            return labelled
        return labelled[np.random.default_rng(0).choice(len(labelled), SAMPLE_ROWS, replace=False)]

    @cached_property
    def _without_copies(self) -> np.ndarray:
        """Copies of a row would pass for evidence that its value predicts its target."""
        assert isinstance(self._rows.features, dict)
        columns = (*self._rows.features.values(), *self._rows.targets)
        arrays = (column.codes if isinstance(column, Coded) else column for column in columns)
        frame = pl.DataFrame({str(n): array[self._sample] for n, array in enumerate(arrays)})
        first = frame.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        # Where a few coarse columns are all there is, repeats are natural.
        combinations = math.prod(column.n_unique() for column in frame)
        return self._sample[first] if combinations > 100 * len(frame) else self._sample


def _could_be_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Codes are numbered through or have one length, and do not thin out towards an end."""
    low, high = distinct[0], distinct[-1]
    if len(distinct) < FEWEST_VALUES or 1900 <= low <= high <= 2100:
        return False
    numbered = len(distinct) > (high - low) / 4
    one_length = low >= 100 and len(str(int(low))) == len(str(int(high)))
    typical = [np.median(part) for part in np.array_split(counts, min(len(counts) // 5, 5))]
    return bool(numbered or one_length) and max(typical) <= 3 * min(typical)


def _outcomes(target: Values) -> np.ndarray:
    """The target as columns of numbers: its ranks, or a flag for each common class."""
    if isinstance(target, Coded):
        common = np.argsort(-np.bincount(target.codes), kind="stable")[:MOST_CLASSES]
        return (target.codes[:, None] == common).astype(np.float64)
    return pl.Series(target).rank().to_numpy()[:, None]


def _effect(values: np.ndarray, outcomes: np.ndarray) -> tuple[bool, bool, float]:
    """An analysis of variance of the target by value.

    It tells whether the target's means differ between values, whether they differ even between
    neighbouring values, and the second variance over the first. That is near 1 if the order means
    nothing, and near 0 if the means follow a curve.
    """
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    levels, rows = len(counts), len(values)
    if levels < 3 or rows <= levels or not outcomes.var(0).any():
        return False, False, 1.0
    means = np.stack([np.bincount(groups, each) / counts for each in outcomes.T], axis=1)
    total = outcomes.var(0).sum()
    noise = max(((outcomes - means[groups]) ** 2).sum() / (rows - levels), total * 1e-9)
    between = (counts * ((means - outcomes.mean(0)) ** 2).sum(1)).sum() / (levels - 1)
    variance = (between - noise) * (levels - 1) / (rows - (counts**2).sum() / rows)
    weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    steps = (weights * (np.diff(means, axis=0) ** 2).sum(1)).mean()
    step_variance = (steps - noise) / (2 * weights.mean())
    # By chance each mean square is the noise, give or take about sqrt(3 / levels) of it.
    beyond_chance = noise * (1 + 6 * np.sqrt(3 / levels))
    differs = between > beyond_chance
    jumps = differs and steps > beyond_chance and step_variance > 0.02 * total
    return bool(differs), bool(jumps), float(step_variance / variance) if differs else 1.0
