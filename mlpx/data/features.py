"""Turns features into scaled numbers and category codes, by what the training rows showed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from mlpx.data.rows import Coded, Values
from mlpx.data.scaling import BOUND, Scale, apply_scales
from mlpx.data.schema import CategoryInput, Column, Input, Layout, NumberInput, Treatment
from mlpx.data.text.model import TextModel
from mlpx.data.text.values import scored
from mlpx.errors import UsageError, quoted
from mlpx.warnings import Oddities, ShiftWarning

Features = dict[str, Values] | np.ndarray
FAR_ARRAY = 5  # So many training ranges outside it, one value shows that an array has other units.


@dataclass(frozen=True)
class TableInputs:
    """What a network takes from a table's columns."""

    numbers: list[NumberInput]  # The continuous ones come first.
    categories: list[CategoryInput]
    texts: list[TextModel] = field(default_factory=list)  # Their scores are among the numbers.

    @property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        continuous = sum(number.scale.continuous for number in self.numbers)
        return len(self.numbers), continuous, tuple(len(c.keys) for c in self.categories)

    @property
    def columns(self) -> set[str]:
        return {n.column for n in self.numbers} | {c.column for c in self.categories}

    @property
    def owners(self) -> tuple[list[str], list[str]]:
        """The column behind each of the encoded numbers, and behind each of the codes."""
        return [n.column for n in self.numbers], [c.column for c in self.categories]

    def encode(
        self, features: Features, rows: np.ndarray, odd: Oddities, layout: Layout | None
    ) -> tuple[np.ndarray, np.ndarray]:
        from mlpx.data.columns.registry import KINDS  # It imports polars, which arrays never need.

        assert isinstance(features, dict) and layout
        columns = {column.name: column for column in layout.features}
        numbers = np.empty((len(self.numbers), len(rows)), np.float32)
        codes = np.empty((len(self.categories), len(rows)), np.int32)
        flagged = {number.column for number in self.numbers if number.part == "missing"}
        texts = {model.column: scored(features[model.column][rows], model) for model in self.texts}
        inputs: list[Input] = [*self.numbers, *self.categories]
        for fitted, out in zip(inputs, chain(numbers, codes), strict=True):
            column = columns[name := fitted.column]
            values = texts[name] if name in texts else features[name][rows]
            out[:] = KINDS[column.kind].encode(column, fitted, values, odd)
            if column.name not in flagged and not isinstance(values, Coded):
                if blanks := np.count_nonzero(np.isnan(values)):
                    blank = f"{quoted(name)} is missing, unlike in training, and takes the median"
                    odd[ShiftWarning(blank)] += int(blanks)
                flagged.add(column.name)
        return numbers.T, codes.T


@dataclass(frozen=True)
class ArrayInputs:
    """What a network takes from rows of an array."""

    shape: list[int]
    scales: list[Scale]  # Empty for pixels, which are all over 255.
    low: float
    high: float

    @property
    def widths(self) -> tuple[int, int, tuple[int, ...]]:
        return (size := int(np.prod(self.shape))), size, ()

    def encode(
        self, features: Features, rows: np.ndarray, odd: Oddities, layout: Layout | None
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
        return shrunk or max(high - self.high, self.low - low) > FAR_ARRAY * span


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
    """`treatment` is asked about each column but categories, with its training values."""
    from mlpx.data.columns.registry import KINDS

    def fit(column: Column) -> list[Input]:
        values = features[column.name][rows]
        how = (
            "usual"
            if isinstance(values, Coded)
            else treatment(column, column.without_suspects(values))
        )
        return KINDS[column.kind].fit(column, values, scaling, how)

    # By name, so that the order of a file's columns changes nothing.
    used = sorted((column for column in columns if column.kind != "ignored"), key=lambda c: c.name)
    with ThreadPoolExecutor(threads) as pool:
        inputs = list(chain.from_iterable(pool.map(fit, used)))
    numbers = [each for each in inputs if isinstance(each, NumberInput)]
    categories = [each for each in inputs if isinstance(each, CategoryInput)]
    numbers.sort(key=lambda number: not number.scale.continuous)
    return TableInputs(numbers, categories, [e for e in inputs if isinstance(e, TextModel)])
