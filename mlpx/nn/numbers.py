"""What the input stage can do to a number: standardise it, clip it and embed it."""

from typing import Any

import numpy as np
from jaxtyping import Float

from mlpx.data.privacy import microaggregated, outer_range
from mlpx.nn.backends.numpy import Module
from mlpx.nn.layers import Layers


def smooth_clip(x: Any, bound: float | None) -> Any:
    return x / x.__array_namespace__().sqrt(1 + (x / bound) ** 2) if bound else x


def bin_edges(values: Float[np.ndarray, " rows"], bins: int) -> Float[np.ndarray, " edges"]:
    """Return quantile bin edges, where a common value such as zero uses up at most one bin."""
    distinct, counts = np.unique(
        microaggregated(np.sort(values)).astype(values.dtype), return_counts=True
    )
    mass = counts
    for _ in range(8):
        mass = np.minimum(counts, max(1, mass.sum() / bins))
    if len(distinct) > bins + 1:
        levels = np.linspace(0, 1, bins + 1)
        distinct = np.unique(np.quantile(distinct, levels, weights=mass, method="inverted_cdf"))
    return np.pad(distinct, (0, bins + 1 - len(distinct)), mode="edge")


class Standardiser(Module):
    """Rescales numbers by their mean and standard deviation in the network's training rows.

    Values beyond the range of those rows are clipped to it, so that an outlier does little harm.
    """

    def __init__(self, count: int, layers: Layers) -> None:
        given = layers.initialiser.sample
        sample = np.zeros((1, 1)) if given is None else given[:, :count]
        deviation = sample.std(0, dtype=float)
        low, high = np.transpose([outer_range(column) for column in np.sort(sample.T)])
        self.low, self.high = layers.constant((count,), low), layers.constant((count,), high)
        self.mean = layers.constant((count,), sample.mean(0, dtype=float))
        self.factor = layers.constant((count,), 1 / np.where(deviation > 1e-6, deviation, 1))

    def __call__(self, x: Any) -> Any:
        return (x.clip(self.low[None], self.high[None]) - self.mean[None]) * self.factor[None]


class NumberEmbedding(Module):
    """A piecewise-linear embedding: a linear map of a number's position in each of its bins."""

    def __init__(self, count: int, sample: np.ndarray | None, layers: Layers) -> None:
        model, self.precision = layers.model, layers.precision
        shape, edges = (count, model.bins), np.zeros((1, model.bins + 1), np.float32)
        if sample is not None:
            edges = np.stack([bin_edges(column, model.bins) for column in sample.T])
        widths = np.diff(edges)
        slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-12)
        self.middle = layers.constant(shape, edges[:, :-1] + widths / 2)
        self.slope = layers.constant(shape, slopes)
        # Start at zero, so that the network begins with the plain numbers and adds detail as
        # needed.
        self.kernel = layers.param((*shape, model.number_embedding), 0)

    def __call__(self, numbers: Float[Any, "numbers batch"]) -> Float[Any, "numbers size batch"]:
        positions = numbers[:, None] - self.middle[:, :, None]
        positions *= self.slope[:, :, None]
        return self.xp.product_over_bins(
            self.kernel[...], positions.clip(-0.5, 0.5), self.precision
        )
