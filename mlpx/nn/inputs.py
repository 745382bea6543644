"""A network's first stage: from scaled numbers and category codes to one vector a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, Shaped

from mlpx.config.schema import ModelConfig
from mlpx.nn.dropout import fold_in, kept
from mlpx.nn.layers import Layers, TrainingStep
from mlpx.nn.lookup import lookup, take_rows
from mlpx.nn.numbers import NumberEmbedding, Standardiser, Values, smooth_clip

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


class Inputs(nnx.Module):
    """Joins the numbers, their embeddings, one-hot categories and embedded categories."""

    def __init__(self, widths: Widths, layers: Layers) -> None:
        model, initialiser, count = layers.model, layers.initialiser, widths.continuous
        self.widths, self.clip, self.closes = widths, model.smooth_clip, bool(model.column_dropout)
        self.standardiser = (
            Standardiser(count, initialiser) if count and model.standardise else None
        )
        sample = None if initialiser.sample is None else self._scaled(initialiser.sample)
        self.numbers = NumberEmbedding(count, sample, layers) if count and model.bins else None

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

        self.width, self.gated = widths.joined(model), model.input_scale == "column"
        scales = widths.numbers + len(sizes) if self.gated else self.width
        self.scale = nnx.Param(initialiser.constant((scales,), 1)) if model.input_scale else None

    def __call__(
        self, numbers: Numbers, codes: Codes | None, step: TrainingStep | None = None
    ) -> Float[Array, "batch width"]:
        numbers, widths = jnp.asarray(numbers), self.widths
        if numbers.dtype == jnp.uint8:  # The encoder keeps pixels as 255ths, to save memory.
            numbers = numbers.astype(jnp.float32) * np.float32(1 / 255)
        if widths.unseen_numbers:
            numbers = _zeroed(numbers, widths.unseen_numbers)
        continuous, gates = self._scaled(numbers), self._gates(len(numbers), step)
        if self.clip or self.standardiser is not None:
            numbers = jnp.concatenate([continuous, numbers[:, widths.continuous :]], axis=1)
        parts = [numbers * gates[:, : widths.numbers]]
        if self.numbers is not None:
            embedded = self.numbers(continuous.T) * gates.T[: widths.continuous, None]
            parts.append(embedded.reshape(-1, len(numbers)).T)
        if widths.categories:
            assert codes is not None, "a network with categories takes their codes too"
            # `lookup` has no forward-mode derivative, which users may want of a trained network.
            take = take_rows if step is None else lookup
            parts += self._categories(jnp.asarray(codes), gates[:, widths.numbers :], take)
        x = jnp.concatenate(parts, axis=1)
        return x if self.scale is None or self.gated else x * self.scale[None]

    def _scaled(self, numbers: Values) -> Values:
        x = numbers[:, : self.widths.continuous]
        return smooth_clip(x if self.standardiser is None else self.standardiser(x), self.clip)

    def _gates(self, rows: int, step: TrainingStep | None) -> Float[Any, "#batch columns"]:
        """A factor for all that a column gives the network."""
        gates: Any = np.ones((1, self.widths.numbers + len(self.widths.categories)), np.float32)
        if self.scale is not None and self.gated:
            gates = self.scale[None]
        if step is None or not self.closes:
            return gates
        # Unlike dropout, this does not rescale the rest: a closed gate is like a missing value.
        key = fold_in(step.key, len(step.dropout_rates))
        return gates * kept((rows, gates.shape[1]), step.dropout_rates[-1], key)

    def _categories(
        self, codes: Codes, gates: Array, take: Callable[[Any, Any], Array]
    ) -> list[Float[Array, "batch _width"]]:
        if self.widths.unseen_categories:
            codes = _zeroed(codes, self.widths.unseen_categories)
        parts = []
        if self.one_hot:
            columns, values = np.array(self.one_hot, np.int32).T
            parts.append((codes[:, columns] == values[None]) * take(gates.T, columns).T)
        if self.table is not None:
            columns, sizes = np.array(self.embedded, np.int32).T
            own = codes[:, columns]
            places = (own + (np.cumsum(sizes) - sizes - 1)[None]).clip(0)
            rows = take(self.table.embedding[...], places.ravel()).reshape(*own.shape, -1)
            own_gates = take(gates.T, columns).T if len(columns) < gates.shape[1] else gates
            parts.append((rows * ((own > 0) * own_gates)[:, :, None]).reshape(len(codes), -1))
        return parts


def _zeroed(values: Array, columns: tuple[int, ...]) -> Array:
    return jnp.where(np.isin(np.arange(values.shape[1]), columns)[None], 0, values)
