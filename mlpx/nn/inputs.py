"""A network's input stage: it turns scaled numbers and category codes into one vector a row."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from mlpx.config.schema import ModelConfig
from mlpx.nn.backends.numpy import Module
from mlpx.nn.blocks import Step
from mlpx.nn.cross import SIDE, Cross
from mlpx.nn.layers import Layers
from mlpx.nn.numbers import NumberEmbedding, Standardiser, smooth_clip

Numbers = Shaped[Any, "batch numbers"]  # Scaled, or pixels as bytes.
Codes = Int[Any, "batch categories"]
Gates = Any  # A factor on each column's inputs, or None if all factors are 1.


@dataclass(frozen=True)
class Widths:
    """The sizes of a network's inputs and outputs, which the data determines."""

    numbers: int
    continuous: int  # This many leading numbers may be clipped and embedded.
    categories: tuple[int, ...]  # Each column's highest code. Code 0 is a rare or unseen category.
    outputs: int
    masked_numbers: tuple[int, ...] = ()  # These inputs are set to 0.
    masked_categories: tuple[int, ...] = ()
    crossed: bool = False  # Whether two inputs are also crossed, which adds a category.

    @property
    def coded(self) -> tuple[int, ...]:
        """The highest code of each categorical column, and then of any cross."""
        return self.categories + (SIDE**2,) * self.crossed

    def joined(self, model: ModelConfig) -> int:
        """Return the width of the input stage's output."""
        each = (n if n <= model.one_hot_limit else model.category_embedding for n in self.coded)
        return (
            self.numbers + sum(each) + bool(model.bins) * self.continuous * model.number_embedding
        )


class _Categories(NamedTuple):
    """Which categorical columns are one-hot encoded, and which are embedded."""

    one_hot: np.ndarray  # The column of each one-hot input.
    one_hot_codes: np.ndarray  # The code for which each one-hot input is 1.
    embedded: np.ndarray  # The columns that are embedded.
    offsets: np.ndarray  # What to add to a column's codes to index the shared embedding table.
    table_rows: int


@functools.lru_cache(maxsize=256)
def _categories(sizes: tuple[int, ...], limit: int) -> _Categories:
    pairs = [
        (column, code + 1) for column, n in enumerate(sizes) if n <= limit for code in range(n)
    ]
    columns, codes = np.array(pairs, np.int32).reshape(-1, 2).T
    embedded = np.flatnonzero(np.array(sizes) > limit).astype(np.int32)
    selected = np.array(sizes, np.int32)[embedded]
    offsets = selected.cumsum(dtype=np.int32) - selected - 1
    return _Categories(columns, codes[None], embedded, offsets[None], int(selected.sum()))


class Inputs(Module):
    """Joins the numbers, their embeddings, one-hot categories and embedded categories."""

    def __init__(self, widths: Widths, layers: Layers) -> None:
        xp, model, initialiser, count = self.xp, layers.model, layers.initialiser, widths.continuous
        self.widths, self.model = widths, model
        standardises = count and model.standardise
        self.standardiser = xp.bind(Standardiser)(count, layers) if standardises else None
        sample = None if initialiser.sample is None else self._scaled(initialiser.sample)
        embeds = count and model.bins
        # The number embedding. Checkpoints fix this attribute's name.
        self.numbers = xp.bind(NumberEmbedding)(count, sample, layers) if embeds else None

        self.cross = xp.bind(Cross)(layers) if widths.crossed else None
        shape = _categories(widths.coded, model.one_hot_limit).table_rows, model.category_embedding
        table = initialiser.array(shape, lambda generator: generator.normal(0, 0.05, shape))
        self.table = xp.embedding(table) if shape[0] else None

        self.gated = model.input_scale == "column"
        self.columns = widths.numbers + len(widths.coded)
        scales = self.columns if self.gated else widths.joined(model)
        self.scale = layers.param((scales,), 1) if model.input_scale else None

    def __call__(
        self, numbers: Numbers, codes: Codes | None, step: Step = None
    ) -> Float[Any, "batch width"]:
        gates = self.scale[None] if self.scale is not None and self.gated else None
        if step and self.model.column_dropout:
            kept = step.kept_columns(self.columns)
            gates = kept if gates is None else gates * kept
        widths, parts = self.widths, []
        if widths.numbers:
            numbers = self.xp.as_floats(numbers)
            numbers = self._without(numbers, widths.numbers, widths.masked_numbers)
            parts = self._numbers(numbers, gates)
        if widths.categories:
            assert codes is not None, "a network with categories takes their codes too"
            codes = self._without(codes, len(widths.categories), widths.masked_categories)
        if widths.coded:
            take = (step or self.xp).take_rows
            parts += self._categories(self._crossed(numbers, codes), gates, take)
        x = self.xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]
        return x if self.scale is None or self.gated else x * self.scale[None]

    def _crossed(self, numbers: Any, codes: Any) -> Any:
        """Return the codes, followed by that of any cross."""
        if self.cross is None:
            return codes
        floats = [codes.astype(np.float32)] if self.widths.categories else []
        cells = self.cross(self.xp.concat([numbers] * bool(self.widths.numbers) + floats, axis=1))
        return self.xp.concat([*floats, cells], axis=1).astype(np.int32)

    def _scaled(self, numbers: Any) -> Any:
        x = numbers[:, : self.widths.continuous]
        x = x if self.standardiser is None else self.standardiser(x)
        return smooth_clip(x, self.model.smooth_clip)

    def _numbers(self, numbers: Any, gates: Gates) -> list[Any]:
        widths, count = self.widths, self.widths.continuous
        continuous = self._scaled(numbers)
        if count == widths.numbers:
            numbers = continuous
        elif count and (self.model.smooth_clip or self.standardiser is not None):
            numbers = self.xp.concat([continuous, numbers[:, count:]], axis=1)
        parts = [numbers if gates is None else numbers * gates[:, : widths.numbers]]
        if self.numbers is not None:
            embedded = self.numbers(continuous.T)
            embedded = embedded if gates is None else embedded * gates.T[:count, None]
            parts.append(embedded.reshape(count * self.model.number_embedding, -1).T)
        return parts

    def _categories(self, codes: Any, gates: Gates, take: Callable[[Any, Any], Any]) -> list[Any]:
        widths, parts = self.widths, []
        columns = _categories(widths.coded, self.model.one_hot_limit)

        def gated(flags: Any, selected: np.ndarray) -> Any:
            if gates is None:
                return flags.astype(np.float32)
            factors = gates[:, widths.numbers :]
            if len(columns.one_hot):  # Otherwise `selected` is every categorical column, in order.
                factors = take(factors.T, selected).T
            return flags.astype(np.float32) * factors

        if len(columns.one_hot):
            parts.append(gated(codes[:, columns.one_hot] == columns.one_hot_codes, columns.one_hot))
        if self.table is not None:
            selected = codes[:, columns.embedded] if len(columns.one_hot) else codes
            count, size = len(columns.embedded), self.model.category_embedding
            index = self.xp.maximum(selected + columns.offsets, 0).reshape(-1)
            rows = take(self.table.embedding[...], index).reshape(-1, count, size)
            known = gated(selected > 0, columns.embedded)  # A rare or unseen category gives zeros.
            parts.append((rows * known[:, :, None]).reshape(-1, count * size))
        return parts

    def _without(self, values: Any, width: int, columns: tuple[int, ...]) -> Any:
        """Set these columns to zero."""
        if not columns:
            return values
        return self.xp.where(np.isin(np.arange(width), columns)[None], 0, values)
