"""Runs networks over any number of rows, in chunks of one size.

One size means one compiled program, and a row's answer that does not depend on its neighbours.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mlpx.engine.compiler import compiled
from mlpx.engine.devices import Devices
from mlpx.engine.xla_options import usual_options
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import flax_network
from mlpx.nn.inputs import Codes, Numbers
from mlpx.nn.network import Estimates
from mlpx.nn.weights import Weights

CHUNK_ROWS = 512


def chunks(numbers: np.ndarray, codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    def piece(array: np.ndarray, start: int) -> np.ndarray:
        rows = np.asarray(array[start : start + CHUNK_ROWS])
        lacking = CHUNK_ROWS - len(rows)
        return np.pad(rows, ((0, lacking), (0, 0))) if lacking else rows

    for start in range(0, len(numbers), CHUNK_ROWS):
        yield piece(numbers, start), piece(codes, start)


def estimate_rows(
    architecture: Architecture, layer: int, weights: Weights, numbers: Numbers, codes: Codes
) -> Estimates:
    estimates, activations = flax_network(architecture, weights).with_activations(numbers, codes)
    return activations[layer - 1] if layer else estimates


class ForwardPass:
    """The compiled way from a network's weights and some rows to its estimates."""

    def __init__(
        self, architecture: Architecture, devices: Devices, stack: int = 0, layer: int = 0
    ) -> None:
        """With `stack`, the weights and the estimates have a first axis of so many networks.

        With `layer`, it gives the values of that hidden layer, from 1, in place of the estimates.
        """
        axes = (0, None, None) if stack else None
        # However a model was trained, its answers are computed in full precision.
        constants = (replace(architecture, precision="float32"), layer)
        options = usual_options(devices.platform)
        self._run = compiled(estimate_rows, constants, devices.everywhere, options, stacked=axes)
        self._stack, self._width = stack, architecture.estimate_width

    def __call__(
        self, weights: Weights, pieces: Iterable[tuple[Numbers, Codes]], rows: int
    ) -> Float[np.ndarray, "*stack rows outputs"]:
        if not rows:
            return np.empty((*[self._stack] * bool(self._stack), 0, self._width), np.float32)
        parts = [self._run((self._stack, x.dtype), weights, x, codes) for x, codes in pieces]
        return np.concatenate(parts, axis=-2)[..., :rows, :]


def estimates_of(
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
