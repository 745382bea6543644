"""Weight initialisation. NumPy draws the weights: that needs no compiler, and suits any device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

# The variance of a weight, given its layer's fan-in and fan-out.
VARIANCES: dict[str, Callable[[float, float], float]] = {
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
    "he": lambda fan_in, _: 2 / fan_in,
    "lecun": lambda fan_in, _: 1 / fan_in,
    "orthogonal": lambda fan_in, fan_out: 1 / max(fan_in, fan_out),
}


@dataclass(frozen=True)
class Initialiser:
    """Draws a network's arrays. Without a generator it returns `zeros`, which take no memory."""

    generator: np.random.Generator | None = None
    sample: Float[np.ndarray, "rows numbers"] | None = None  # A sample of the training rows.
    output_bias: Float[np.ndarray, " outputs"] | float = 0.0  # For `bias_init=prior`.
    # The positions of two inputs to cross, and the edges of their grid.
    cross: tuple[Sequence[int], Sequence[np.ndarray]] | None = None
    zeros: Callable[..., Any] = lambda shape, dtype: np.broadcast_to(dtype(0), shape)

    def array(
        self, shape: tuple[int, ...], draw: Callable[[np.random.Generator], np.ndarray | float]
    ) -> Any:
        if self.generator is None:
            return self.zeros(shape, np.float32)
        return np.full(shape, draw(self.generator), np.float32)

    def constant(self, shape: tuple[int, ...], value: float) -> Any:
        return self.array(shape, lambda _: value)

    def named(
        self,
        name: str,
        shape: tuple[int, ...],
        fans: tuple[float, float],
        stddev: float = 1,
        gain: float = 1,
    ) -> Any:
        if name in ("zeros", "prior"):
            return self.constant(shape, 0)
        family, _, distribution = name.partition("_")
        if family in VARIANCES:
            stddev = VARIANCES[family](*fans) ** 0.5
        stddev *= gain
        if family == "orthogonal":
            return self.array(shape, lambda g: _orthogonal(g, shape) * stddev * max(shape) ** 0.5)
        if distribution == "uniform":
            return self.array(shape, lambda g: g.uniform(-1, 1, shape) * stddev * 3**0.5)
        return self.array(shape, lambda g: g.normal(0, stddev, shape))


def _orthogonal(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw a matrix with orthonormal columns or, if it is wide, rows."""
    q, r = np.linalg.qr(generator.normal(size=(max(shape), min(shape))))
    q *= np.sign(r.diagonal())[None]  # This makes the draw uniform.
    return q if q.shape == shape else q.T
