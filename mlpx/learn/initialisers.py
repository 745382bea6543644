"""Starting weights. NumPy draws them: that compiles nothing and is the same on every device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# The variance of a weight, from its layer's inputs and outputs.
VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
    "he": lambda fan_in, _: 2 / fan_in,
    "lecun": lambda fan_in, _: 1 / fan_in,
}


@dataclass(frozen=True)
class Start:
    """Makes a network's arrays. With no generator it makes only shapes, which take no memory."""

    generator: np.random.Generator | None = None
    sample: np.ndarray | None = None  # Scaled numbers of some training rows.

    def array(
        self, shape: tuple[int, ...], draw: Callable[[np.random.Generator], np.ndarray | float]
    ) -> np.ndarray:
        if self.generator is None:
            return np.broadcast_to(np.float32(0), shape)
        return np.full(shape, draw(self.generator), np.float32)

    def constant(self, shape: tuple[int, ...], value: float) -> np.ndarray:
        return self.array(shape, lambda _: value)

    def named(
        self, name: str, shape: tuple[int, ...], fans: tuple[int, int], stddev: float = 1
    ) -> np.ndarray:
        if name == "zeros":
            return self.constant(shape, 0)
        family, _, distribution = name.partition("_")
        if family in VARIANCES:
            stddev = VARIANCES[family](*fans) ** 0.5
        if distribution == "uniform":
            return self.array(shape, lambda g: g.uniform(-1, 1, shape) * stddev * 3**0.5)
        return self.array(shape, lambda g: g.normal(0, stddev, shape))
