"""Scales numbers by statistics of the training rows, in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.privacy import CROWD, outer_range

# Standard scaling keeps training values within this bound, which a rare indicator would pass.
FURTHEST_STANDARD = 20
# No scaled value is larger than this, so that no input can overflow the network.
BOUND = 1e9
FAR = 0.3  # A value is far if it is this many training ranges outside the training range.


class SortedValues(NamedTuple):
    """A column's values, sorted."""

    values: np.ndarray

    def quantile(self, share: float) -> float:
        below, part = divmod(share * (len(self.values) - 1), 1)
        left, right = self.values[int(below) : int(below) + 2]
        return float(left + part * (right - left))

    @property
    def median(self) -> float:
        """The median. If that is a single row's value, the mean of it and its two neighbours."""
        middle = self.values[len(self.values) // 2 - 1 :][:3]
        alone = len(self.values) % 2 and middle[0] < middle[1] < middle[2]
        return float(middle.mean()) if alone else self.quantile(0.5)

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])


def _standard(column: SortedValues) -> tuple[float, float]:
    mean, (low, high) = float(column.values.mean()), outer_range(column.values)
    return mean, max(float(column.values.std()), max(high - mean, mean - low) / FURTHEST_STANDARD)


def _robust(column: SortedValues) -> tuple[float, float]:
    low, high = outer_range(column.values)
    return column.median, column.quantile(0.75) - column.quantile(0.25) or (high - low) / 2


# Each returns the centre and the unit of values that are not all equal.
SCALINGS: dict[str, Callable[[SortedValues], tuple[float, float]]] = {
    "standard": _standard,
    "minmax": lambda s: (s.low, s.high - s.low),
    "symmetric": lambda s: ((s.low + s.high) / 2, (s.high - s.low) / 2),
    "robust": _robust,
    "pixels": lambda s: (0.0, 255.0),
    "none": lambda s: (0.0, 1.0),
}


@dataclass(frozen=True)
class Scale:
    """A number becomes (x - centre) * factor. A constant has a factor of 0."""

    centre: float
    factor: float
    fill: float  # The median, which is imputed for a missing value.
    low: float  # With `high`, the training range, rounded outwards.
    high: float
    continuous: bool  # Whether it has more than two values.
    bounded: bool = False  # Whether a far value is clipped to the nearest one that is not far.

    @classmethod
    def fit(cls, values: np.ndarray, scaling: str) -> "Scale":
        column = SortedValues(np.sort(values[~np.isnan(values)].astype(np.float64, copy=False)))
        if not len(column.values) or column.low == column.high:
            value = column.low if len(column.values) else 0.0
            return cls(value, 0.0, value, value, value, False)
        (low, high), usual = outer_range(column.values), column.values == column.median
        if len(usual) - usual.sum() < CROWD <= usual.sum():  # A mean would reveal those few values.
            ends = np.where(column.values < column.median, low, high)
            column = SortedValues(np.where(usual, column.values, ends))
        centre, unit = SCALINGS[scaling](column)
        continuous = bool(
            column.values[column.values.searchsorted(column.low, "right")] < column.high
        )
        factor = 1 / max(unit, 1e-150)
        return cls(centre, factor, column.median, low, high, continuous)

    @property
    def near(self) -> tuple[float, float]:
        """The lowest and the highest value that are not far."""
        margin = FAR * (self.high - self.low)
        return self.low - margin, self.high + margin

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest scaled value."""
        if not self.bounded:
            return -BOUND, BOUND
        low, high = ((end - self.centre) * self.factor for end in self.near)
        return max(low, -BOUND), min(high, BOUND)

    def count_far(self, values: np.ndarray) -> int:
        low, high = self.near
        return int(((values < low) | (values > high)).sum())


def apply_scales(values: Any, scales: list[Scale]) -> Any:
    """Impute and scale a NumPy array, or a value in an ONNX graph."""
    xp = values.__array_namespace__()
    each = [(s.centre, s.factor, s.fill, *s.limits) for s in scales]
    centre, factor, fill, low, high = np.array(each).reshape(-1, 5).T
    scaled = xp.where(xp.isnan(values), fill, values)
    scaled -= centre
    scaled *= factor
    return scaled.clip(low, high).astype(np.float32)
