"""The hidden blocks. Each is written once, for every back end."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Float

from mlpx.nn.activations import Values
from mlpx.nn.backends.numpy import Module
from mlpx.nn.layers import Layers
from mlpx.plugins import layer_argument

Incoming = Float[Any, "batch inputs"]
Step = Any  # A `TrainingStep` in training, and None in prediction.


class Dense(Module):
    """activation(norm(x W + b))."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        self.dense = layers.linear(inputs, width)
        self.norm = layers.norm(width)
        self.activation = layers.activation(activation, width)

    def __call__(self, x: Incoming, step: Step = None) -> Values:
        x = self.dense(x)
        return self.activation(x if self.norm is None else self.xp.normalise(self.norm, x, step))


class Residual(Dense):
    """x + dense(x) W + b. Where the width changes, x passes through a linear layer of its own."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        super().__init__(inputs, width, activation, layers)
        self.mix = layers.linear(width, width, inner=True)
        self.shortcut = None if inputs == width else layers.linear(inputs, width)

    def __call__(self, x: Incoming, step: Step = None) -> Values:
        kept = x if self.shortcut is None else self.shortcut(x)
        return kept + self.mix(super().__call__(x, step))


class Gated(Dense):
    """dense(x) * (x V + c): a gated linear unit, which with `silu` is SwiGLU."""

    def __init__(self, inputs: int, width: int, activation: Any, layers: Layers) -> None:
        super().__init__(inputs, width, activation, layers)
        self.value = layers.linear(inputs, width)

    def __call__(self, x: Incoming, step: Step = None) -> Values:
        return super().__call__(x, step) * self.value(x)


class UserBlock(Module):
    """Wraps a user's block or network, which is an NNX module and so runs only on Flax."""

    def __init__(self, make: Callable[..., Any], inputs: int, width: int, layers: Layers) -> None:
        place = {} if layers.model.network else layer_argument(make, layers.number)
        self.block = make(inputs, width, rngs=layers.rngs, **place)
        self.precision = layers.precision

    def __call__(self, x: Incoming, step: Step = None) -> Values:
        with self.xp.default_matmul_precision(self.precision):
            return self.block(x)


BLOCKS: dict[str, type[Dense]] = {"dense": Dense, "residual": Residual, "gated": Gated}
