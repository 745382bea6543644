"""Brings rows to the device, and decides their order in each epoch."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from mlpx.engine.devices import Devices
from mlpx.engine.forward import chunks
from mlpx.engine.state import BLOCKS, SHUFFLE, generator
from mlpx.engine.step import Examples


class Position(NamedTuple):
    """All that a network's order of rows depends on."""

    seed: int
    network: int
    fold: int
    epoch: int  # From 1.


class Block(NamedTuple):
    """Training rows that are on the device together."""

    rows: Examples
    folds: list[np.ndarray]  # For each fold, the places in `rows` that it trains on.


def epoch_steps(rows: int, fold_rows: int, batch_size: int, block_batches: int | None) -> int:
    """How many steps a feed of so many `rows` gives its largest fold, and so every fold."""
    size = block_batches * batch_size if block_batches else rows
    full, rest = divmod(rows, size)
    each, last = (math.ceil(_fold_part(n, fold_rows / rows) / batch_size) for n in (size, rest))
    return full * each + bool(rest) * last


def _fold_part(rows: int, share: float) -> int:
    return max(round(rows * share), 1)


class Feed:
    """Keeps all the rows on the device or, given `block_batches`, one shuffled block at a time."""

    def __init__(
        self,
        train: Examples,
        folds: list[np.ndarray],
        validation: list[Examples],
        batch_size: int,
        block_batches: int | None,
        devices: Devices,
        shuffler: Executor | None = None,
    ) -> None:
        """`folds` has each fold's rows of `train`. `validation` is for each fold, or for all.

        A `shuffler` draws the next epoch's orders while the device trains on this one's.
        """
        self._shuffler = None if block_batches else shuffler
        self._coming: dict[Position, Future[np.ndarray]] = {}
        self.batch_size, self.devices = batch_size, devices
        self.shares_validation = len(validation) == 1
        self._train, self._validation, self._block_batches = train, validation, block_batches
        self._share = max(map(len, folds)) / len(train.numbers)
        if block_batches:
            self._in_fold = np.zeros((len(train.numbers), len(folds)), bool)
            for fold, rows in enumerate(folds):
                self._in_fold[rows, fold] = True
        else:
            self._resident = Block(devices.put(train), folds)
            self._chunks = devices.put([list(chunks(v.numbers, v.codes)) for v in validation])

    def validation(self, fold: int) -> tuple[Iterable[tuple[Any, Any]], int]:
        """A fold's validation rows in chunks, and how many they are."""
        rows = self._validation[place := 0 if self.shares_validation else fold]
        pieces = chunks(rows.numbers, rows.codes) if self._block_batches else self._chunks[place]
        return pieces, len(rows.numbers)

    def blocks(self, seed: int, epoch: int) -> Iterator[Block]:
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

    def orders(self, block: Block, number: int, positions: Sequence[Position]) -> list[np.ndarray]:
        """Trials with one seed have one order, which is drawn once."""
        distinct = dict.fromkeys(positions)
        if not self._shuffler:
            drawn = {at: self._order(block, number, at) for at in distinct}
            return [drawn[at] for at in positions]
        for at in (*distinct, *(at._replace(epoch=at.epoch + 1) for at in distinct)):
            if at not in self._coming:
                self._coming[at] = self._shuffler.submit(self._order, block, number, at)
        drawn = {at: self._coming.pop(at).result() for at in distinct}
        return [drawn[at] for at in positions]

    def _order(self, block: Block, number: int, at: Position) -> Int[np.ndarray, "steps batch"]:
        """A line of row numbers for each step, padded with -1 to suit the batch and the devices.

        Every fold takes as many rows as the largest, so that they have one compiled program.
        """
        rows, own = _fold_part(len(block.rows.numbers), self._share), block.folds[at.fold]
        steps, count = math.ceil(rows / self.batch_size), len(self.devices.all)
        order = np.full(steps * self.batch_size, -1, np.int32)
        if len(own):
            shuffle = generator(at.seed, SHUFFLE, at.network, at.epoch, number)
            own = shuffle.permutation(own)
            order[:rows] = own if len(own) == rows else np.resize(own, rows)
        lines, spare = order.reshape(steps, self.batch_size), -self.batch_size % count
        return np.pad(lines, ((0, 0), (0, spare)), constant_values=-1) if spare else lines

    def _read(self, runs: np.ndarray) -> Block:
        starts = np.sort(runs) * self.batch_size

        def gather(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array[start : start + self.batch_size] for start in starts])

        rows = self.devices.put(jax.tree.map(gather, self._train))
        return Block(rows, [np.flatnonzero(mask) for mask in gather(self._in_fold).T])
