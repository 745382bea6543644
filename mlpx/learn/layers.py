"""Dense layers and normalisation."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array, lax

from mlpx.config.schema import ModelConfig
from mlpx.learn.activations import ACTIVATIONS, PRELU_START
from mlpx.learn.initialisers import Start

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.9


class Training(NamedTuple):
    """What sets a training pass apart from a prediction."""

    real: Array  # 1 for a row, 0 for padding.
    batch_size: Array  # Rows in a full batch.
    dropout_rates: Array
    key: Array


class Fixed(nnx.Variable[Any]):
    """An array that no gradient changes."""


def product(subscripts: str, x: Array, kernel: Array, precision: str) -> Array:
    """Weights and sums are always float32; `precision` is that of the factors."""
    if precision == "float32":
        # Left to itself, a recent GPU would round the factors to ten bits.
        return jnp.einsum(subscripts, x, kernel, precision=lax.Precision.HIGHEST)
    factors = x.astype(precision), kernel.astype(precision)
    return jnp.einsum(subscripts, *factors, preferred_element_type=jnp.float32)


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, model: ModelConfig, start: Start) -> None:
        fans = (inputs, outputs)
        self.kernel = nnx.Param(start.named(model.weight_init, fans, fans, model.weight_stddev))
        bias = start.named(model.bias_init, (outputs,), fans, model.bias_stddev)
        self.bias = nnx.Param(bias) if model.bias else None

    def __call__(self, x: Array, precision: str) -> Array:
        y = product("bi,io->bo", x, self.kernel[...], precision)
        return y if self.bias is None else y + self.bias[None]


class Norm(nnx.Module):
    """Layer norm, or batch norm over a batch's real rows."""

    def __init__(self, width: int, kind: str, start: Start) -> None:
        self.kind = kind
        self.scale = nnx.Param(start.constant((width,), 1))
        self.shift = nnx.Param(start.constant((width,), 0))
        if kind == "batch":
            self.mean = Fixed(start.constant((width,), 0))
            self.variance = Fixed(start.constant((width,), 1))

    def __call__(self, x: Array, training: Training | None) -> Array:
        if self.kind == "layer":
            mean, variance = x.mean(1, keepdims=True), x.var(1, keepdims=True)
        elif training is None:
            mean, variance = self.mean[None], self.variance[None]
        else:
            mean, variance = self._batch_statistics(x, training)
        return (x - mean) * lax.rsqrt(variance + NORM_EPSILON) * self.scale[None] + self.shift[None]

    def _batch_statistics(self, x: Array, training: Training) -> tuple[Array, Array]:
        count = training.real.sum()
        share = training.real[:, None] / count
        mean = (x * share).sum(0)
        variance = ((x - mean[None]) ** 2 * share).sum(0)
        # One row has no spread, so it takes the running statistics.
        mean = jnp.where(count > 1, mean, self.mean[...])
        variance = jnp.where(count > 1, variance, self.variance[...])
        unbiased = variance * count / jnp.maximum(count - 1, 1)
        # A short last batch says less about the data, so it counts for less.
        pull = (1 - NORM_MOMENTUM) * count / training.batch_size
        for running, seen in ((self.mean, mean), (self.variance, unbiased)):
            running.set_value(lax.stop_gradient(running[...] + pull * (seen - running[...])))
        return mean[None], variance[None]


class Hidden(nnx.Module):
    """A dense layer, its normalisation and its activation."""

    def __init__(
        self, inputs: int, width: int, activation: str, model: ModelConfig, start: Start
    ) -> None:
        self.dense = Dense(inputs, width, model, start)
        self.norm = None if model.norm == "none" else Norm(width, model.norm, start)
        self.activation = activation
        slope = start.constant((width,), PRELU_START)
        self.slope = nnx.Param(slope) if activation == "prelu" else None

    def __call__(self, x: Array, training: Training | None, precision: str) -> Array:
        x = self.dense(x, precision)
        if self.norm is not None:
            x = self.norm(x, training)
        return ACTIVATIONS[self.activation](x, None if self.slope is None else self.slope[None])
