"""A network's first stage: from scaled numbers and category codes to one vector a row."""

from dataclasses import dataclass
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from mlpx.config.schema import ModelConfig
from mlpx.learn.initialisers import Start
from mlpx.learn.layers import Fixed, product

Values = TypeVar("Values", Array, np.ndarray)


@dataclass(frozen=True)
class Widths:
    """What the data decides about a network."""

    numbers: int
    continuous: int  # The first so many numbers may be clipped and embedded.
    categories: tuple[int, ...]  # A column's codes run from 1 to this; 0 is rare or unseen.
    outputs: int


def smooth_clip(x: Values, bound: float | None) -> Values:
    return x / x.__array_namespace__().sqrt(1 + (x / bound) ** 2) if bound else x


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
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

    def __init__(self, count: int, model: ModelConfig, start: Start) -> None:
        shape, edges = (count, model.bins), np.zeros((count, model.bins + 1), np.float32)
        if start.sample is not None:
            columns = smooth_clip(start.sample[:, :count], model.smooth_clip).T
            edges = np.stack([bin_edges(column, model.bins) for column in columns])
        widths = np.diff(edges)
        slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-12)
        self.middle = Fixed(start.array(shape, lambda _: edges[:, :-1] + widths / 2))
        self.slope = Fixed(start.array(shape, lambda _: slopes))
        # From zero: the network begins with the plain numbers, and adds detail as it is needed.
        self.kernel = nnx.Param(start.constant((*shape, model.number_embedding), 0))

    def __call__(self, numbers: Array, precision: str) -> Array:
        x = numbers.T[:, None]  # number, bin, row
        positions = jnp.clip((x - self.middle[:, :, None]) * self.slope[:, :, None], -0.5, 0.5)
        embedded = product("nbr,nbe->ner", positions, self.kernel[...], precision)
        return embedded.reshape(-1, len(numbers)).T


class Inputs(nnx.Module):
    """Joins the numbers, their embeddings, one-hot categories and embedded categories."""

    def __init__(self, widths: Widths, model: ModelConfig, start: Start) -> None:
        self.continuous, self.clip = widths.continuous, model.smooth_clip
        embeds = widths.continuous and model.bins
        self.numbers = NumberEmbedding(widths.continuous, model, start) if embeds else None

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
        table = start.array(shape, lambda g: g.normal(0, 0.05, shape))
        self.table = nnx.Param(table) if self.embedded else None

        self.width = widths.numbers + len(self.one_hot) + len(self.embedded) * shape[1]
        self.width += widths.continuous * model.number_embedding if embeds else 0
        self.scale = nnx.Param(start.constant((self.width,), 1)) if model.input_scale else None

    def __call__(self, numbers: Array, codes: Array, precision: str) -> Array:
        if numbers.dtype == jnp.uint8:  # The encoder keeps pixels as 255ths, to save memory.
            numbers = numbers.astype(jnp.float32) * np.float32(1 / 255)
        continuous = smooth_clip(numbers[:, : self.continuous], self.clip)
        parts = [continuous, numbers[:, self.continuous :]] if self.clip else [numbers]
        if self.numbers is not None:
            parts.append(self.numbers(continuous, precision))
        if self.one_hot:
            columns, values = np.array(self.one_hot, np.int32).T
            parts.append((codes[:, columns] == values[None]).astype(jnp.float32))
        if self.table is not None:
            columns, sizes = np.array(self.embedded, np.int32).T
            own = codes[:, columns]
            rows = self.table[...][own + (np.cumsum(sizes) - sizes - 1)[None]]
            parts.append(jnp.where(own[:, :, None] > 0, rows, 0).reshape(len(codes), -1))
        x = jnp.concatenate(parts, axis=1)
        return x if self.scale is None else x * self.scale[None]
