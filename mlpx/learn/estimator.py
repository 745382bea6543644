"""Runs networks over any number of rows, in chunks of one size.

One size means one compiled program, and a row's answer that does not depend on its neighbours.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mlpx.learn.compiler import compiled
from mlpx.learn.devices import Devices
from mlpx.learn.engine import estimate_rows
from mlpx.learn.network import Architecture, Weights
from mlpx.learn.tasks import Objective
from mlpx.learn.xla_options import usual_options

CHUNK_ROWS = 512


def chunks(numbers: np.ndarray, codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    def piece(array: np.ndarray, start: int) -> np.ndarray:
        rows = np.asarray(array[start : start + CHUNK_ROWS])
        lacking = CHUNK_ROWS - len(rows)
        return np.pad(rows, ((0, lacking), (0, 0))) if lacking else rows

    for start in range(0, len(numbers), CHUNK_ROWS):
        yield piece(numbers, start), piece(codes, start)


class Estimator:
    def __init__(
        self, architecture: Architecture, objective: Objective, devices: Devices, stack: int = 0
    ) -> None:
        """With `stack`, the weights and the estimates have a first axis of so many networks."""
        axes = (0, None, None) if stack else None
        # However a model was trained, its answers are computed in full precision.
        constants = (replace(architecture, precision="float32"), objective)
        options = usual_options(devices.platform)
        self._run = compiled(estimate_rows, constants, devices.everywhere, options, stacked=axes)
        self._stack = stack

    def __call__(
        self, weights: Weights, pieces: Iterable[tuple[Any, Any]], rows: int
    ) -> np.ndarray:
        parts = [self._run((self._stack, x.dtype), weights, x, codes) for x, codes in pieces]
        return np.concatenate(parts, axis=-2)[..., :rows, :]
