"""The multilayer perceptron: the one forward pass, which trains, predicts and exports."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from jaxtyping import Float

from mlpx.nn.activations import OUTPUTS
from mlpx.nn.backends.numpy import Module
from mlpx.nn.blocks import BLOCKS, Step, UserBlock
from mlpx.nn.inputs import Codes, Inputs, Numbers, Widths
from mlpx.nn.layers import Layers

Outputs = Float[Any, "batch outputs"]
Activations = list[Float[Any, "batch _width"]]


class Network(Module):
    """The input stage, a block for each hidden layer, and the output layer."""

    def __init__(
        self, widths: Widths, block: Any, activations: Sequence[Any], output: str, layers: Layers
    ) -> None:
        xp, sizes = self.xp, [widths.joined(layers.model), *layers.model.hidden]
        self.inputs = xp.bind(Inputs)(widths, layers)
        *hidden, last = (replace(layers, number=n) for n in range(1, len(sizes) + 1))
        self.hidden = xp.module_list(
            xp.bind(block)(*fans, activation, layer)
            if block in BLOCKS.values()
            else xp.bind(UserBlock)(block, *fans, layer)
            for fans, activation, layer in zip(pairwise(sizes), activations, hidden, strict=True)
        )
        if layers.model.network:  # `block` is the user's whole network.
            self.output = xp.bind(UserBlock)(block, sizes[-1], widths.outputs, last)
        else:
            self.output = last.linear(sizes[-1], widths.outputs)
        self.output_name = output
        self.has_dropout = tuple(map(bool, layers.model.dropout_rates))

    def __call__(self, numbers: Numbers, codes: Codes | None = None) -> Outputs:
        """Return log-probabilities or scaled targets. `codes` is needed only with categories."""
        return self.with_activations(numbers, codes)[0]

    def with_activations(
        self, numbers: Numbers, codes: Codes | None, step: Step = None
    ) -> tuple[Outputs, Activations]:
        x, activations = self.inputs(numbers, codes, step), []
        x = step.dropout(x, 0) if step and self.has_dropout[0] else x
        for layer, block in enumerate(self.hidden, start=1):
            activations.append(x := block(x, step))
            x = step.dropout(x, layer) if step and self.has_dropout[layer] else x
        return OUTPUTS[self.output_name](self.output(x), self.xp), activations
