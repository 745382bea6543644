"""Turns features into scaled numbers and category codes, by what the training rows showed."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np

from mlpx.data.rows import Coded, Column, Values
from mlpx.data.scaling import BOUND, Scale, apply_scales
from mlpx.errors import UsageError, quoted
from mlpx.warnings import Oddities, ShiftWarning

MOST_CATEGORIES = 10_000  # The commonest are kept; the others share the code of unseen ones.
FEW_CATEGORIES = 32  # Up to here even a category of one row is kept.
BLANK = ""
FAR = 5  # A value this many training ranges outside the training range draws a warning.

DAY = 86_400
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


def _wave(period: str, function: np.ufunc) -> Callable[[np.ndarray], np.ndarray]:
    def wave(seconds: np.ndarray) -> np.ndarray:
        time = seconds if period == "day" else np.floor(seconds / DAY) * DAY
        return function(2 * np.pi * (time % PERIODS[period]) / PERIODS[period])

    return wave


# What a column can give the network.
DERIVED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "value": lambda values: values,
    "tail": lambda values: values,  # The value again, for a model that clips the first.
    "missing": lambda values: np.isnan(values).astype(np.float64),
    **{f"{period}_{f.__name__}": _wave(period, f) for period in PERIODS for f in (np.sin, np.cos)},
}
# A wave already lies between -1 and 1, and a flag between 0 and 1.
DERIVED_SCALINGS = dict.fromkeys(DERIVED.keys() - {"value"}, "none") | {"tail": "standard"}

Features = dict[str, Values] | np.ndarray
# A trend is neither clipped nor embedded. A telling tail is, but comes in unclipped as well.
Treatment = Literal["usual", "trend", "tail"]


@dataclass(frozen=True)
class NumberInput:
    column: str
    part: str
    scale: Scale
    trend: bool = False


@dataclass(frozen=True)
class CategoryInput:
    column: str
    keys: list[str]  # Key i has code i + 1. Code 0 is for rare and unseen categories.


@dataclass(frozen=True)
class TableInputs:
    numbers: list[NumberInput]  # The continuous ones come first.
    categories: list[CategoryInput]

    @property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        continuous = sum(number.scale.continuous for number in self.numbers)
        return len(self.numbers), continuous, tuple(len(c.keys) for c in self.categories)

    @property
    def columns(self) -> set[str]:
        return {n.column for n in self.numbers} | {c.column for c in self.categories}

    def encode(
        self, features: Features, rows: np.ndarray, odd: Oddities
    ) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(features, dict)
        numbers = np.empty((len(self.numbers), len(rows)), np.float32)
        flagged = {number.column for number in self.numbers if number.part == "missing"}
        for place, number in enumerate(self.numbers):
            values = DERIVED[number.part](np.asarray(features[number.column][rows]))
            numbers[place] = apply_scales(values, [number.scale])
            if number.part == "value":
                name = quoted(number.column)
                odd[ShiftWarning(f"{name} is far from the training range")] += _far(
                    values, number.scale
                )
                if number.column not in flagged:
                    blanks = int(np.isnan(values).sum())
                    odd[
                        ShiftWarning(f"{name} is blank, unlike in training, and takes the median")
                    ] += blanks
        codes = np.empty((len(self.categories), len(rows)), np.int32)
        for place, category in enumerate(self.categories):
            coded = features[category.column][rows]
            assert isinstance(coded, Coded)
            known = {key: code for code, key in enumerate(category.keys, start=1)}
            used = np.flatnonzero(np.bincount(coded.codes + 1)).tolist()
            table = np.zeros(used[-1] + 1, np.int32)
            table[used] = [known.get(coded.keys[n - 1] if n else BLANK, 0) for n in used]
            codes[place] = table[coded.codes + 1]
            name, unknown = quoted(category.column), int((codes[place] == 0).sum())
            odd[ShiftWarning(f"{name} has a category that was unseen or rare in training")] += (
                unknown
            )
        return numbers.T, codes.T


@dataclass(frozen=True)
class ArrayInputs:
    shape: list[int]
    scales: list[Scale]  # Empty for pixels, which are all over 255.
    low: float
    high: float

    @property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        return (size := int(np.prod(self.shape))), size, ()

    def encode(
        self, features: Features, rows: np.ndarray, odd: Oddities
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pixels that come as bytes stay bytes, which the network reads as 255ths."""
        assert isinstance(features, np.ndarray)
        shapes = [[n for n in shape if n > 1] for shape in (self.shape, features.shape[1:])]
        scrambled = min(map(len, shapes)) > 1 and shapes[0] != shapes[1]
        if features[0].size != self.widths[0] or scrambled:
            raise UsageError(
                f"the model takes rows of shape {tuple(self.shape)}, not {features.shape[1:]}."
            )
        values, codes = features[rows].reshape(len(rows), -1), np.empty((len(rows), 0), np.int32)
        if self._is_far(values):
            span = f"{self.low:g} to {self.high:g}"
            odd[ShiftWarning(f"the inputs are far from the training range, {span},")] += len(rows)
        if self.scales:
            return apply_scales(values.astype(np.float64), self.scales), codes
        if values.dtype == np.uint8:
            return values, codes
        bounded = values.astype(np.float64).clip(-BOUND, BOUND).astype(np.float32)
        return bounded * np.float32(1 / 255), codes

    def _is_far(self, values: np.ndarray) -> bool:
        """Well outside the training range, or shrunk into a sliver of it as 0..1 is in 0..255."""
        low, high, span = float(values.min()), float(values.max()), self.high - self.low
        telling = len(self.shape) > 1 or not self.scales or len(values) >= 30
        shrunk = telling and 0 < high - low < span / 50
        return shrunk or max(high - self.high, self.low - low) > FAR * span


def _far(values: np.ndarray, scale: Scale) -> int:
    margin = FAR * (scale.high - scale.low)
    return int(((values < scale.low - margin) | (values > scale.high + margin)).sum())


def fit_array_inputs(
    features: np.ndarray, rows: np.ndarray, scaling: str, default: str
) -> ArrayInputs:
    flat = features.reshape(len(features), -1)
    low, high = float(flat.min(1)[rows].min()), float(flat.max(1)[rows].max())
    if scaling == "auto":
        image = features.ndim > 2 or (flat.shape[1] >= 64 and high == 255)
        if image and low >= 0 and 127 < high <= 255:
            scaling = "pixels"
        else:
            scaling = "none" if image and -1 <= low < 0.5 < high <= 1 else default
    scales = [] if scaling == "pixels" else [Scale.fit(column[rows], scaling) for column in flat.T]
    return ArrayInputs(list(features.shape[1:]), scales, low, high)


def fit_table_inputs(
    features: dict[str, Values],
    columns: list[Column],
    rows: np.ndarray,
    scaling: str,
    treatment: Callable[[Column, np.ndarray], Treatment],
    threads: int,
) -> TableInputs:
    """`treatment` is asked about each column of numbers or dates, with its training values."""

    def fit(column: Column) -> Sequence[NumberInput | CategoryInput]:
        values = features[column.name][rows]
        if isinstance(values, Coded):
            return [CategoryInput(column.name, _vocabulary(values))]
        return list(_number_inputs(column, values, scaling, treatment(column, values)))

    with ThreadPoolExecutor(threads) as pool:
        fitted = pool.map(fit, (column for column in columns if column.kind != "ignored"))
        inputs = list(chain.from_iterable(fitted))
    numbers = [each for each in inputs if isinstance(each, NumberInput)]
    categories = [each for each in inputs if isinstance(each, CategoryInput)]
    numbers.sort(key=lambda number: not number.scale.continuous)
    return TableInputs(numbers, [category for category in categories if category.keys])


def _number_inputs(
    column: Column, values: np.ndarray, scaling: str, treatment: Treatment
) -> Iterator[NumberInput]:
    absent = {"tail": treatment != "tail", "missing": not column.missing}
    for part in DERIVED if column.kind == "date" else ("value", "tail", "missing"):
        if absent.get(part):
            continue
        scale = Scale.fit(DERIVED[part](values), DERIVED_SCALINGS.get(part, scaling))
        trend = part == "value" and treatment == "trend"
        if trend or part == "tail":
            scale = replace(scale, continuous=False)
        if scale.factor and (part == "value" or scale.high - scale.low > 1e-9):
            yield NumberInput(column.name, part, scale, trend)


def _vocabulary(values: Coded) -> list[str]:
    counts = np.bincount(values.codes + 1, minlength=len(values.keys) + 1)
    distinct = np.count_nonzero(counts)
    if distinct < 2:
        return []
    keys = [BLANK, *values.keys]
    kept = np.flatnonzero(counts >= (1 if distinct <= FEW_CATEGORIES else 2)).tolist()
    commonest = sorted(kept, key=lambda code: (-counts[code], keys[code]))[:MOST_CATEGORIES]
    return sorted(keys[code] for code in commonest)
