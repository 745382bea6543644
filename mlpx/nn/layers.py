"""Flax's layers, made as a model's settings ask."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from mlpx.config.schema import ModelConfig
from mlpx.nn.activations import Activation, Values
from mlpx.nn.initialisers import Initialiser

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.9
# In place of `nnx.Rngs`. NumPy draws our layers' weights, and making a key would compile a program.
NO_KEYS: Any = SimpleNamespace(params=lambda: None)


class TrainingStep(NamedTuple):
    """What a forward pass needs in training, and not in prediction."""

    mask: Float[Array, " batch"]  # 1 for a row, 0 for padding.
    batch_size: Int[Array, ""]  # Rows in a full batch.
    dropout_rates: Float[Array, " places"]  # The inputs', each layer's, and last the columns'.
    key: UInt32[Array, ""]

    @property
    def rows(self) -> Float[Array, ""]:
        """At least 1, though a fold may have no rows in a small block."""
        return jnp.maximum(self.mask.sum(), 1)


class BatchNorm(nnx.BatchNorm):
    """Flax's, except that a short batch counts for less in the running statistics.

    An epoch's last batch may be a single row, which would pull the running variance towards 0.
    """

    def on_batch(self, x: Values, step: TrainingStep) -> Values:
        assert self.scale is not None and self.bias is not None
        count = step.rows
        share = step.mask[:, None] / count
        mean = (x * share).sum(0)
        variance = ((x - mean[None]) ** 2 * share).sum(0)
        # One row has no spread, so it takes the running statistics.
        mean = jnp.where(count > 1, mean, self.mean[...])
        variance = jnp.where(count > 1, variance, self.var[...])
        unbiased = variance * count / jnp.maximum(count - 1, 1)
        rate = (1 - self.momentum) * count / jnp.maximum(step.batch_size, 1)
        for running, seen in ((self.mean, mean), (self.var, unbiased)):
            running.set_value(lax.stop_gradient(running[...] + rate * (seen - running[...])))
        normal = (x - mean[None]) * lax.rsqrt(variance[None] + self.epsilon)
        return normal * self.scale[None] + self.bias[None]


def product(x: Array, kernel: Array, axes: Any, *, precision: Any, **_: Any) -> Array:
    """`lax.dot_general`, with the factors in the `precision` named. The sums are float32."""
    if precision == "float32":
        # Left to itself, a recent GPU would round the factors to ten bits.
        return lax.dot_general(x, kernel, axes, precision=lax.Precision.HIGHEST)
    factors = x.astype(precision), kernel.astype(precision)
    return lax.dot_general(*factors, axes, preferred_element_type=jnp.float32)


@dataclass(frozen=True)
class Layers:
    """Makes the layers of one network."""

    model: ModelConfig
    precision: str
    initialiser: Initialiser
    rngs: nnx.Rngs

    def linear(self, inputs: int, outputs: int, *, last: bool = False) -> nnx.Linear:
        model, fans = self.model, (inputs, outputs)
        kernel = self.initialiser.named(model.weight_init, fans, fans, model.weight_stddev)
        bias = self.initialiser.named(model.bias_init, (outputs,), fans, model.bias_stddev)
        if last and model.bias_init == "prior":
            bias = self.initialiser.array((outputs,), lambda _: self.initialiser.output_bias)
        return nnx.Linear(
            inputs,
            outputs,
            use_bias=model.bias,
            kernel_init=lambda *_: kernel,
            bias_init=lambda *_: bias,
            precision=self.precision,
            dot_general=product,
            rngs=self.rngs,
        )

    def norm(self, width: int) -> BatchNorm | nnx.LayerNorm | None:
        shared: dict[str, Any] = {"epsilon": NORM_EPSILON, "rngs": self.rngs}
        if self.model.norm == "layer":
            return nnx.LayerNorm(width, use_fast_variance=False, **shared)
        if self.model.norm == "batch":
            return BatchNorm(width, use_running_average=True, momentum=NORM_MOMENTUM, **shared)
        return None

    def activation(self, entry: Any, width: int) -> Activation:
        return entry(width) if isinstance(entry, type) else entry
