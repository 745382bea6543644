"""A network's first stage: from scaled numbers and category codes to one vector a row."""

from dataclasses import dataclass
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, Shaped

from mlpx.config.schema import ModelConfig
from mlpx.model.layers import Layers, product

Values = TypeVar("Values", Array, np.ndarray)
Numbers = Shaped[Any, "batch numbers"]  # Scaled, or pixels as bytes.
Codes = Int[Any, "batch categories"]


@dataclass(frozen=True)
class Widths:
    """What the data decides about a network."""

    numbers: int
    continuous: int  # The first so many numbers may be clipped and embedded.
    categories: tuple[int, ...]  # A column's codes run from 1 to this; 0 is rare or unseen.
    outputs: int
    unseen_numbers: tuple[int, ...] = ()  # These inputs are set to 0.
    unseen_categories: tuple[int, ...] = ()

    def joined(self, model: ModelConfig) -> int:
        """The width of the vector that the input stage gives."""
        each = (
            n if n <= model.one_hot_limit else model.category_embedding for n in self.categories
        )
        return (
            self.numbers + sum(each) + bool(model.bins) * self.continuous * model.number_embedding
        )


class Constant(nnx.Variable[Any]):
    """An array that is fitted to the data at the start, and never changes."""


def smooth_clip(x: Values, bound: float | None) -> Values:
    return x / x.__array_namespace__().sqrt(1 + (x / bound) ** 2) if bound else x


def bin_edges(values: Float[np.ndarray, " rows"], bins: int) -> Float[np.ndarray, " edges"]:
    """Quantiles in which a common value, such as zero, uses up at most one bin."""
    distinct, counts = np.unique(values, return_counts=True)
    mass = counts
    for _ in range(8):
        mass = np.minimum(counts, max(1, mass.sum() / bins))
    if len(distinct) > bins + 1:
        levels = np.linspace(0, 1, bins + 1)
        distinct = np.unique(np.quantile(distinct, levels, weights=mass, method="inverted_cdf"))
    return np.pad(distinct, (0, bins + 1 - len(distinct)), mode="edge")


class NumberEmbedding(nnx.Module):
    """Piecewise-linear: each number's own linear map of its position in each of its bins."""

    def __init__(self, count: int, layers: Layers) -> None:
        model, initialiser, self.precision = layers.model, layers.initialiser, layers.precision
        shape, edges = (count, model.bins), np.zeros((count, model.bins + 1), np.float32)
        if initialiser.sample is not None:
            columns = smooth_clip(initialiser.sample[:, :count], model.smooth_clip).T
            edges = np.stack([bin_edges(column, model.bins) for column in columns])
        widths = np.diff(edges)
        slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-12)
        self.middle = Constant(initialiser.array(shape, lambda _: edges[:, :-1] + widths / 2))
        self.slope = Constant(initialiser.array(shape, lambda _: slopes))
        # From zero: the network begins with the plain numbers, and adds detail as it is needed.
        self.kernel = nnx.Param(initialiser.constant((*shape, model.number_embedding), 0))

    def __call__(self, numbers: Float[Array, "batch numbers"]) -> Float[Array, "batch embedded"]:
        x = numbers.T[:, None]  # number, bin, row
        positions = jnp.clip((x - self.middle[:, :, None]) * self.slope[:, :, None], -0.5, 0.5)
        over_bins = ((1,), (1,)), ((0,), (0,))
        embedded = product(self.kernel[...], positions, over_bins, precision=self.precision)
        return embedded.reshape(-1, len(numbers)).T


class Inputs(nnx.Module):
    """Joins the numbers, their embeddings, one-hot categories and embedded categories."""

    def __init__(self, widths: Widths, layers: Layers) -> None:
        model, initialiser = layers.model, layers.initialiser
        self.widths, self.continuous, self.clip = widths, widths.continuous, model.smooth_clip
        embeds = widths.continuous and model.bins
        self.numbers = NumberEmbedding(widths.continuous, layers) if embeds else None

        sizes = list(enumerate(widths.categories))
        # The column and the code of each one-hot input; the column and the size of each other.
        self.one_hot = tuple(
            (column, code + 1)
            for column, n in sizes
            if n <= model.one_hot_limit
            for code in range(n)
        )
        self.embedded = tuple((column, n) for column, n in sizes if n > model.one_hot_limit)
        shape = (sum(n for _, n in self.embedded), model.category_embedding)
        table = initialiser.array(shape, lambda g: g.normal(0, 0.05, shape))
        embed = nnx.Embed(*shape, embedding_init=lambda *_: table, rngs=layers.rngs)
        self.table = embed if self.embedded else None  # One for all the columns.

        self.width = widths.joined(model)
        self.scale = (
            nnx.Param(initialiser.constant((self.width,), 1)) if model.input_scale else None
        )

    def __call__(self, numbers: Numbers, codes: Codes | None) -> Float[Array, "batch width"]:
        numbers = jnp.asarray(numbers)
        if numbers.dtype == jnp.uint8:  # The encoder keeps pixels as 255ths, to save memory.
            numbers = numbers.astype(jnp.float32) * np.float32(1 / 255)
        if self.widths.unseen_numbers:
            numbers = numbers.at[:, self.widths.unseen_numbers].set(0)
        if self.widths.unseen_categories:
            codes = jnp.asarray(codes).at[:, self.widths.unseen_categories].set(0)
        continuous = smooth_clip(numbers[:, : self.continuous], self.clip)
        parts = [continuous, numbers[:, self.continuous :]] if self.clip else [numbers]
        if self.numbers is not None:
            parts.append(self.numbers(continuous))
        if self.one_hot or self.embedded:
            assert codes is not None, "a network with categories takes their codes too"
            parts += self._categories(codes)
        x = jnp.concatenate(parts, axis=1)
        return x if self.scale is None else x * self.scale[None]

    def _categories(self, codes: Codes) -> list[Float[Array, "batch _width"]]:
        parts = []
        if self.one_hot:
            columns, values = np.array(self.one_hot, np.int32).T
            parts.append((codes[:, columns] == values[None]).astype(jnp.float32))
        if self.table is not None:
            columns, sizes = np.array(self.embedded, np.int32).T
            own = codes[:, columns]
            rows = self.table(own + (np.cumsum(sizes) - sizes - 1)[None])
            parts.append(jnp.where(own[:, :, None] > 0, rows, 0).reshape(len(codes), -1))
        return parts
