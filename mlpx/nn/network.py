"""The multilayer perceptron, and an ensemble of them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from mlpx.nn.activations import OUTPUTS
from mlpx.nn.blocks import BLOCKS, Own
from mlpx.nn.dropout import dropout, fold_in
from mlpx.nn.inputs import Codes, Inputs, Numbers, Widths
from mlpx.nn.layers import Layers, TrainingStep

Estimates = Float[Array, "batch outputs"]
Activations = list[Float[Array, "batch _width"]]


class Network(nnx.Module):
    """The input stage, a block for each hidden layer, and the output layer."""

    def __init__(
        self, widths: Widths, block: Any, activations: Sequence[Any], output: str, layers: Layers
    ) -> None:
        self.inputs = Inputs(widths, layers)
        sizes = [self.inputs.width, *layers.model.hidden]
        self.hidden = nnx.List(
            block(*fans, activation, layers)
            if block in BLOCKS.values()
            else Own(block, *fans, layers)
            for fans, activation in zip(pairwise(sizes), activations, strict=True)
        )
        self.output, self.output_name = layers.linear(sizes[-1], widths.outputs, last=True), output
        self.drops = tuple(map(bool, layers.model.dropout_rates))

    def __call__(self, numbers: Numbers, codes: Codes | None = None) -> Estimates:
        """Log-probabilities or scaled targets. `codes` is needed only if there are categories."""
        return self.with_activations(numbers, codes)[0]

    def with_activations(
        self, numbers: Numbers, codes: Codes | None, step: TrainingStep | None = None
    ) -> tuple[Estimates, Activations]:
        x, activations = self._drop(self.inputs(numbers, codes, step), 0, step), []
        for place, block in enumerate(self.hidden, start=1):
            activations.append(block(x, step))
            x = self._drop(activations[-1], place, step)
        return OUTPUTS[self.output_name](self.output(x)), activations

    def _drop(self, x: Array, place: int, step: TrainingStep | None) -> Array:
        if step is None or not self.drops[place]:
            return x
        return dropout(x, step.dropout_rates[place], fold_in(step.key, place))


class Ensemble(nnx.Module):
    """Several networks, which are called as one."""

    def __init__(
        self, members: Sequence[Network], shares: Sequence[float], combine: Callable[..., Array]
    ) -> None:
        self.members, self.shares, self.combine = nnx.List(members), tuple(shares), combine

    def __call__(self, numbers: Numbers, codes: Codes | None = None) -> Estimates:
        each = jnp.stack([member(numbers, codes) for member in self.members])
        return self.combine(each, np.array(self.shares))
