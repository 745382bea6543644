"""Runs networks over any number of rows, in chunks of a fixed size.

A fixed size needs one compiled program, and makes a row's output independent of the other rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mlpx.engine.compiler import compiled
from mlpx.engine.devices import Devices
from mlpx.engine.xla_options import usual_options
from mlpx.nn.architecture import Architecture
from mlpx.nn.flax_network import flax_network
from mlpx.nn.inputs import Codes, Numbers
from mlpx.nn.network import Outputs
from mlpx.nn.weights import Weights

CHUNK_ROWS = 512


def chunks(numbers: np.ndarray, codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    def piece(array: np.ndarray, start: int) -> np.ndarray:
        rows = np.asarray(array[start : start + CHUNK_ROWS])
        lacking = CHUNK_ROWS - len(rows)
        return np.pad(rows, ((0, lacking), (0, 0))) if lacking else rows

    for start in range(0, len(numbers), CHUNK_ROWS):
        yield piece(numbers, start), piece(codes, start)


def output_rows(
    architecture: Architecture, layer: int, weights: Weights, numbers: Numbers, codes: Codes
) -> Outputs:
    outputs, activations = flax_network(architecture, weights).with_activations(numbers, codes)
    return activations[layer - 1] if layer else outputs


class ForwardPass:
    """A compiled forward pass, from a network's weights and some rows to its outputs."""

    def __init__(
        self, architecture: Architecture, devices: Devices, stack: int = 0, layer: int = 0
    ) -> None:
        """With `stack`, the weights and the outputs have a leading axis of that many networks.

        With `layer`, counted from 1, it returns that hidden layer's activations instead.
        """
        axes = (0, None, None) if stack else None
        # Always predict in full precision, whatever the training precision was.
        constants = (replace(architecture, precision="float32"), layer)
        options = usual_options(devices.platform)
        self._run = compiled(output_rows, constants, devices.replicated, options, stacked=axes)
        self._stack, self._width = stack, architecture.output_width

    def __call__(
        self, weights: Weights, pieces: Iterable[tuple[Numbers, Codes]], rows: int
    ) -> Float[np.ndarray, "*stack rows outputs"]:
        if not rows:
            return np.empty((*[self._stack] * bool(self._stack), 0, self._width), np.float32)
        parts = [self._run((self._stack, x.dtype), weights, x, codes) for x, codes in pieces]
        return np.concatenate(parts, axis=-2)[..., :rows, :]


def outputs_of(
    architecture: Architecture,
    networks: Sequence[Weights],
    numbers: np.ndarray,
    codes: np.ndarray,
    devices: Devices,
    layer: int = 0,
) -> Float[np.ndarray, "networks rows outputs"]:
    forward = ForwardPass(architecture, devices, layer=layer)
    each = [forward(devices.put(one), chunks(numbers, codes), len(numbers)) for one in networks]
    return np.stack(each, dtype=np.float64)
