"""Scales numbers by what the training rows show, in 64 bits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.privacy import CROWD, outer_range

# No training value lies further out than this many "standard" deviations: a rare flag would.
FURTHEST_STANDARD = 20
# No scaled value is larger than this, so that no input can overflow the network.
BOUND = 1e9
FAR = 0.3  # A value this many training ranges outside the training range draws a warning.


class Spread(NamedTuple):
    """A column's values, sorted."""

    values: np.ndarray

    def quantile(self, share: float) -> float:
        below, part = divmod(share * (len(self.values) - 1), 1)
        left, right = self.values[int(below) : int(below) + 2]
        return float(left + part * (right - left))

    @property
    def median(self) -> float:
        """Where it would be one row's own value, the mean of that and its two neighbours."""
        middle = self.values[len(self.values) // 2 - 1 :][:3]
        alone = len(self.values) % 2 and middle[0] < middle[1] < middle[2]
        return float(middle.mean()) if alone else self.quantile(0.5)

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])


def _standard(spread: Spread) -> tuple[float, float]:
    mean, (low, high) = float(spread.values.mean()), outer_range(spread.values)
    return mean, max(float(spread.values.std()), max(high - mean, mean - low) / FURTHEST_STANDARD)


def _robust(spread: Spread) -> tuple[float, float]:
    low, high = outer_range(spread.values)
    return spread.median, spread.quantile(0.75) - spread.quantile(0.25) or (high - low) / 2


# Each gives the centre and the unit of values that are not all equal.
SCALINGS: dict[str, Callable[[Spread], tuple[float, float]]] = {
    "standard": _standard,
    "minmax": lambda s: (s.low, s.high - s.low),
    "symmetric": lambda s: ((s.low + s.high) / 2, (s.high - s.low) / 2),
    "robust": _robust,
    "pixels": lambda s: (0.0, 255.0),
    "none": lambda s: (0.0, 1.0),
}


@dataclass(frozen=True)
class Scale:
    """A number becomes (x - centre) * factor. A factor of 0 silences a constant."""

    centre: float
    factor: float
    fill: float  # The median, which stands in for a missing value.
    low: float  # With `high`, the training range, rounded outwards.
    high: float
    continuous: bool  # It has more than two values.

    @classmethod
    def fit(cls, values: np.ndarray, scaling: str) -> "Scale":
        spread = Spread(np.sort(values[~np.isnan(values)].astype(np.float64, copy=False)))
        if not len(spread.values) or spread.low == spread.high:
            value = spread.low if len(spread.values) else 0.0
            return cls(value, 0.0, value, value, value, False)
        (low, high), usual = outer_range(spread.values), spread.values == spread.median
        if len(usual) - usual.sum() < CROWD <= usual.sum():  # A mean would give those few away.
            ends = np.where(spread.values < spread.median, low, high)
            spread = Spread(np.where(usual, spread.values, ends))
        centre, unit = SCALINGS[scaling](spread)
        continuous = bool(
            spread.values[spread.values.searchsorted(spread.low, "right")] < spread.high
        )
        factor = 1 / max(unit, 1e-150)
        return cls(centre, factor, spread.median, low, high, continuous)

    def count_far(self, values: np.ndarray) -> int:
        margin = FAR * (self.high - self.low)
        return int(((values < self.low - margin) | (values > self.high + margin)).sum())


def apply_scales(values: Any, scales: list[Scale]) -> Any:
    """Fill and scale a NumPy array, or a value in an ONNX graph."""
    xp = values.__array_namespace__()
    centre, factor, fill = np.array([(s.centre, s.factor, s.fill) for s in scales]).reshape(-1, 3).T
    scaled = xp.where(xp.isnan(values), fill, values)
    scaled -= centre
    scaled *= factor
    return scaled.clip(-BOUND, BOUND).astype(np.float32)
