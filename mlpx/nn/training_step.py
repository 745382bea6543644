"""What a forward pass does only in training: dropout, and batch norm by the batch's statistics."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from mlpx.nn.dropout import dropout, fold_in, kept
from mlpx.nn.lookup import lookup


class TrainingStep(NamedTuple):
    """One batch's training context, which the engine passes to the network."""

    mask: Float[Array, " batch"]  # 1 for a row, 0 for padding.
    batch_size: Int[Array, ""]  # Rows in a full batch.
    # For the inputs, for each hidden layer, and last for whole columns.
    dropout_rates: Float[Array, " positions"]
    key: UInt32[Array, ""]

    @property
    def rows(self) -> Float[Array, ""]:
        """The number of real rows, but at least 1: a fold may have none in a block."""
        return jnp.maximum(self.mask.sum(), 1)

    def dropout(self, x: Array, layer: int) -> Array:
        """Apply a layer's dropout. Layer 0 is the input stage."""
        return dropout(x, self.dropout_rates[layer], fold_in(self.key, layer))

    def kept_columns(self, count: int) -> Float[Array, "batch columns"]:
        """Draw the column dropout mask. It is not rescaled, as it imitates missing values."""
        key = fold_in(self.key, len(self.dropout_rates))
        return kept((len(self.mask), count), self.dropout_rates[-1], key).astype(jnp.float32)

    def take_rows(self, table: Array, index: Array) -> Array:
        """Look up embeddings with a gradient that is quick on a GPU. It has no forward mode."""
        return lookup(table, index)

    def batch_norm(self, norm: Any, x: Array) -> Array:
        """Apply batch norm without the padding. A short batch moves the running statistics less.

        An epoch's last batch may be a single row, which would pull the running variance towards 0.
        """
        count = self.rows
        share = self.mask[:, None] / count
        mean = (x * share).sum(0)
        variance = ((x - mean[None]) ** 2 * share).sum(0)
        # One row has no variance, so it takes the running statistics.
        mean = jnp.where(count > 1, mean, norm.mean[...])
        variance = jnp.where(count > 1, variance, norm.var[...])
        unbiased = variance * count / jnp.maximum(count - 1, 1)
        rate = (1 - norm.momentum) * count / jnp.maximum(self.batch_size, 1)
        for running, seen in ((norm.mean, mean), (norm.var, unbiased)):
            running.set_value(lax.stop_gradient(running[...] + rate * (seen - running[...])))
        normal = (x - mean[None]) * lax.rsqrt(variance[None] + norm.epsilon)
        return normal * norm.scale[None] + norm.bias[None]
