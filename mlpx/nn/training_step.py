"""What a forward pass does only in training: dropout, and batch norm by the batch's statistics."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from mlpx.nn.dropout import dropout, fold_in, kept
from mlpx.nn.lookup import lookup


class TrainingStep(NamedTuple):
    """The engine gives one to the network for each batch. Prediction gives none."""

    mask: Float[Array, " batch"]  # 1 for a row, 0 for padding.
    batch_size: Int[Array, ""]  # Rows in a full batch.
    dropout_rates: Float[Array, " places"]  # The inputs', each layer's, and last the columns'.
    key: UInt32[Array, ""]

    @property
    def rows(self) -> Float[Array, ""]:
        """At least 1, though a fold may have no rows in a small block."""
        return jnp.maximum(self.mask.sum(), 1)

    def dropout(self, x: Array, layer: int) -> Array:
        """Layer 0 is the input stage."""
        return dropout(x, self.dropout_rates[layer], fold_in(self.key, layer))

    def kept_columns(self, count: int) -> Float[Array, "batch columns"]:
        """Unlike dropout, this does not rescale the rest: a dropped column is a missing value."""
        key = fold_in(self.key, len(self.dropout_rates))
        return kept((len(self.mask), count), self.dropout_rates[-1], key).astype(jnp.float32)

    def take_rows(self, table: Array, index: Array) -> Array:
        """Its gradient is quick on a GPU. It has no forward-mode one, so only training uses it."""
        return lookup(table, index)

    def batch_norm(self, norm: Any, x: Array) -> Array:
        """As Flax's, except that a short batch counts for less in the running statistics.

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
