"""Brings rows to the device, and decides their order in each epoch."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mlpx.engine.devices import Devices
from mlpx.engine.epoch import Examples
from mlpx.engine.forward import chunks
from mlpx.engine.state import BLOCKS, SHUFFLE, generator


class Feed:
    """Keeps all the rows on the device or, given `block_batches`, one shuffled block at a time."""

    def __init__(
        self,
        train: Examples,
        validation: Examples,
        batch_size: int,
        block_batches: int | None,
        devices: Devices,
    ) -> None:
        self.batch_size, self.devices = batch_size, devices
        self.validation_rows = len(validation.numbers)
        self._train, self._validation, self._block_batches = train, validation, block_batches
        if not block_batches:
            self._resident = devices.put(train)
            self._chunks = devices.put(list(chunks(validation.numbers, validation.codes)))

    def validation(self) -> Iterable[tuple[Any, Any]]:
        if self._block_batches:
            return chunks(self._validation.numbers, self._validation.codes)
        return self._chunks

    def blocks(self, seed: int, epoch: int) -> Iterator[Examples]:
        if not self._block_batches:
            yield self._resident
            return
        # A block gathers short runs of rows from all over the data, so a sorted file is mixed too.
        full, rest = divmod(len(self._train.numbers), self.batch_size)
        runs = generator(seed, BLOCKS, epoch).permutation(full)
        runs = np.append(runs, full) if rest else runs
        first, *others = np.split(runs, range(self._block_batches, len(runs), self._block_batches))
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, first)
            for block in others:
                ready, coming = coming.result(), reader.submit(self._read, block)
                yield ready
            yield coming.result()

    def order(
        self, rows: int, seed: int, member: int, epoch: int, block: int
    ) -> Int[np.ndarray, "steps batch"]:
        """A line of row numbers for each step, padded with -1 to suit the batch and the devices."""
        steps, count = math.ceil(rows / self.batch_size), len(self.devices.all)
        order = np.full(steps * self.batch_size, -1, np.int32)
        order[:rows] = generator(seed, SHUFFLE, member, epoch, block).permutation(rows)
        lines, spare = order.reshape(steps, self.batch_size), -self.batch_size % count
        return np.pad(lines, ((0, 0), (0, spare)), constant_values=-1) if spare else lines

    def _read(self, runs: np.ndarray) -> Examples:
        starts = np.sort(runs) * self.batch_size

        def gather(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array[start : start + self.batch_size] for start in starts])

        return self.devices.put(jax.tree.map(gather, self._train))
