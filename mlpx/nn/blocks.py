"""What a hidden layer can be: one class a block."""

from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jaxtyping import Array, Float

from mlpx.nn.activations import Values
from mlpx.nn.layers import BatchNorm, Layers, TrainingStep

Incoming = Float[Array, "batch inputs"]


class Dense(nnx.Module):
    """activation(norm(x W + b))."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        self.dense = layers.linear(inputs, width)
        self.norm = layers.norm(width)
        self.activation = layers.activation(activation, width)

    def __call__(self, x: Incoming, step: TrainingStep | None = None) -> Values:
        x = self.dense(x)
        if isinstance(self.norm, BatchNorm) and step and not self.norm.use_running_average:
            x = self.norm.on_batch(x, step)
        elif self.norm is not None:
            x = self.norm(x)
        return self.activation(x)


class Residual(Dense):
    """x + dense(x) W + b. Where the width changes, x passes through a linear layer of its own."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        super().__init__(inputs, width, activation, layers)
        self.mix = layers.linear(width, width)
        self.shortcut = None if inputs == width else layers.linear(inputs, width)

    def __call__(self, x: Incoming, step: TrainingStep | None = None) -> Values:
        kept = x if self.shortcut is None else self.shortcut(x)
        return kept + self.mix(super().__call__(x, step))


class Gated(Dense):
    """dense(x) * (x V + c): a gated linear unit, which with `silu` is SwiGLU."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        super().__init__(inputs, width, activation, layers)
        self.value = layers.linear(inputs, width)

    def __call__(self, x: Incoming, step: TrainingStep | None = None) -> Values:
        return super().__call__(x, step) * self.value(x)


class Own(nnx.Module):
    """Holds a block of the user's, which knows only its sizes and its batch."""

    def __init__(self, make: Callable[..., Any], inputs: int, width: int, layers: Layers) -> None:
        self.block = make(inputs, width, rngs=layers.rngs)
        self.precision = layers.precision

    def __call__(self, x: Incoming, step: TrainingStep | None = None) -> Values:
        with jax.default_matmul_precision(self.precision):
            return self.block(x)


BLOCKS: dict[str, type[Dense]] = {"dense": Dense, "residual": Residual, "gated": Gated}
