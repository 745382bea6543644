"""A feature cross: two inputs are cut into a grid, and each cell is treated as a category."""

from typing import Any

import numpy as np
from jaxtyping import Float

from mlpx.nn.backends.numpy import Module
from mlpx.nn.layers import Layers
from mlpx.nn.numbers import bin_edges

SIDE = 64  # The grid has up to this many cells each way.
NO_EDGE = np.finfo(np.float32).max


def grid_edges(values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " edges"]:
    """Return edges between the quantiles, padded with ones that no value exceeds."""
    quantiles = bin_edges(values, SIDE - 1)
    gaps = np.diff(quantiles)
    # An irrational share of each gap misses the column's values. A midpoint often hits one, and
    # rounding would then decide its cell.
    return np.where(gaps > 0, quantiles[:-1] + gaps * 0.5**0.5, NO_EDGE)


class Cross(Module):
    """Gives each row the code of its cell, from 1. A fold that crosses nothing gives code 0."""

    def __init__(self, layers: Layers) -> None:
        cross = layers.initialiser.cross
        pair, edges = ((0, 0), NO_EDGE) if cross is None else cross
        self.pair = layers.constant((2,), np.array(pair))
        self.edges = layers.constant((2, SIDE - 1), np.array(edges))
        self.first_code = layers.constant((1,), np.array(cross is not None))

    def __call__(self, inputs: Float[Any, "batch inputs"]) -> Float[Any, "batch 1"]:
        pair = self.xp.take_rows(inputs.T, self.pair[...].astype(np.int32))
        steps = (pair[:, None] > self.edges[:, :, None]).astype(np.float32).sum(1)
        return (steps[0] * SIDE + steps[1] + self.first_code[...])[:, None]
