"""What the input stage can do to a number: standardise it, clip it and embed it."""

from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from mlpx.data.privacy import blurred, outer_range
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.layers import Layers, product

Values = TypeVar("Values", Array, np.ndarray)


class Constant(nnx.Variable[Any]):
    """An array that is fitted to the data at the start, and never changes."""


def smooth_clip(x: Values, bound: float | None) -> Values:
    return x / x.__array_namespace__().sqrt(1 + (x / bound) ** 2) if bound else x


def bin_edges(values: Float[np.ndarray, " rows"], bins: int) -> Float[np.ndarray, " edges"]:
    """Quantiles in which a common value, such as zero, uses up at most one bin."""
    distinct, counts = np.unique(blurred(np.sort(values)).astype(values.dtype), return_counts=True)
    mass = counts
    for _ in range(8):
        mass = np.minimum(counts, max(1, mass.sum() / bins))
    if len(distinct) > bins + 1:
        levels = np.linspace(0, 1, bins + 1)
        distinct = np.unique(np.quantile(distinct, levels, weights=mass, method="inverted_cdf"))
    return np.pad(distinct, (0, bins + 1 - len(distinct)), mode="edge")


class Standardiser(nnx.Module):
    """Rescales numbers by their mean and standard deviation in the network's training rows.

    Values beyond those rows' range count as its ends, so that a wild one does little harm.
    """

    def __init__(self, count: int, initialiser: Initialiser) -> None:
        sample = (
            np.zeros((1, count)) if initialiser.sample is None else initialiser.sample[:, :count]
        )
        mean, spread = sample.mean(0, dtype=float), sample.std(0, dtype=float)
        low, high = np.transpose([outer_range(column) for column in np.sort(sample.T)])
        self.low = Constant(initialiser.array((count,), lambda _: low))
        self.high = Constant(initialiser.array((count,), lambda _: high))
        self.mean = Constant(initialiser.array((count,), lambda _: mean))
        self.factor = Constant(
            initialiser.array((count,), lambda _: 1 / np.where(spread > 1e-6, spread, 1))
        )

    def __call__(self, x: Values) -> Values:
        return (x.clip(self.low[None], self.high[None]) - self.mean[None]) * self.factor[None]


class NumberEmbedding(nnx.Module):
    """Piecewise-linear: each number's own linear map of its position in each of its bins."""

    def __init__(self, count: int, sample: np.ndarray | None, layers: Layers) -> None:
        model, initialiser, self.precision = layers.model, layers.initialiser, layers.precision
        shape, edges = (count, model.bins), np.zeros((1, model.bins + 1), np.float32)
        if sample is not None:
            edges = np.stack([bin_edges(column, model.bins) for column in sample.T])
        widths = np.diff(edges)
        slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-12)
        self.middle = Constant(initialiser.array(shape, lambda _: edges[:, :-1] + widths / 2))
        self.slope = Constant(initialiser.array(shape, lambda _: slopes))
        # From zero: the network begins with the plain numbers, and adds detail as it is needed.
        self.kernel = nnx.Param(initialiser.constant((*shape, model.number_embedding), 0))

    def __call__(
        self, numbers: Float[Array, "numbers batch"]
    ) -> Float[Array, "numbers size batch"]:
        x = numbers[:, None]
        positions = jnp.clip((x - self.middle[:, :, None]) * self.slope[:, :, None], -0.5, 0.5)
        over_bins = ((1,), (1,)), ((0,), (0,))
        return product(self.kernel[...], positions, over_bins, precision=self.precision)
