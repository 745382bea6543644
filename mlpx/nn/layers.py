"""Creates a network's layers on one back end, following the model's settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpx.config.schema import ModelConfig
from mlpx.nn import mup
from mlpx.nn.activations import ACTIVATIONS, Activation
from mlpx.nn.backends.numpy import Backend
from mlpx.nn.initialisers import Initialiser


@dataclass(frozen=True)
class Layers:
    """The layer factory that every module receives when it is built."""

    xp: Backend
    model: ModelConfig
    precision: str
    initialiser: Initialiser
    rngs: Any = None  # Flax's random streams, for a user's block.
    number: int = 1  # The layer that is being built.

    def linear(self, inputs: int, outputs: int, *, inner: bool = False) -> Any:
        """Create a linear layer. An `inner` one takes its inputs from within its own block."""
        model, last = self.model, self.number > len(self.model.hidden)
        fans, gain = mup.at_base_width(model, inputs, outputs, inner or self.number > 1, last)
        shape = inputs, outputs
        kernel = self.initialiser.named(model.weight_init, shape, fans, model.weight_stddev, gain)
        bias = self.initialiser.named(model.bias_init, (outputs,), fans, model.bias_stddev)
        if last and model.bias_init == "prior":
            bias = self.initialiser.array((outputs,), lambda _: self.initialiser.output_bias)
        return self.xp.linear(kernel, bias if model.bias else None, self.precision)

    def norm(self, width: int) -> Any:
        return None if self.model.norm == "none" else self.xp.norm(self.model.norm, width)

    def activation(self, entry: Any, width: int) -> Any:
        """Create an activation from an entry of `ACTIVATIONS`, or from the user's own."""
        if entry not in ACTIVATIONS.values():
            return entry(width) if isinstance(getattr(entry, "func", entry), type) else entry
        if isinstance(entry, type):
            return self.xp.bind(entry)(width)
        return self.xp.bind(Activation)(entry)

    def param(self, shape: tuple[int, ...], value: float) -> Any:
        return self.xp.param(self.initialiser.constant(shape, value))

    def constant(self, shape: tuple[int, ...], values: np.ndarray) -> Any:
        return self.xp.constant(self.initialiser.array(shape, lambda _: values))
