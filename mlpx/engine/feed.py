"""Moves rows to the device, and shuffles them for each epoch."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from mlpx.engine.devices import Devices
from mlpx.engine.forward import chunks
from mlpx.engine.state import BLOCKS, SHUFFLE, generator
from mlpx.engine.step import Examples
from mlpx.prefetch import prefetched


class ShuffleKey(NamedTuple):
    """Everything that determines a network's order of rows in an epoch."""

    seed: int
    network: int
    fold: int
    epoch: int  # Counted from 1.


class Block(NamedTuple):
    """Training rows that are on the device together."""

    rows: Examples
    folds: list[np.ndarray]  # Each fold's training rows, as positions in `rows`.


def epoch_steps(rows: int, fold_rows: int, batch_size: int, block_batches: int | None) -> int:
    """Count an epoch's steps. Every fold takes as many as the largest fold."""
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
        """`folds` has each fold's positions in `train`. `validation` is per fold, or shared.

        A `shuffler` draws the next epoch's orders while the device trains on the current ones.
        """
        self._shuffler = None if block_batches or batch_size >= max(map(len, folds)) else shuffler
        self._coming: dict[ShuffleKey, Future[np.ndarray]] = {}
        self.batch_size, self.devices, self.streams = batch_size, devices, bool(block_batches)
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
        """Return a fold's validation rows in chunks, and their number."""
        rows = self._validation[position := 0 if self.shares_validation else fold]
        pieces = chunks(rows.numbers, rows.codes) if self._block_batches else self._chunks[position]
        return pieces, len(rows.numbers)

    def blocks(self, seed: int, epoch: int, skipped: int = 0) -> Iterator[tuple[int, int, Block]]:
        """Yield each block's number, the steps before it, and the block, from step `skipped` on."""
        if not self._block_batches:
            yield 0, 0, self._resident
            return
        # A block gathers short stretches of rows from all over the data, to shuffle a sorted file.
        full, rest = divmod(len(self._train.numbers), self.batch_size)
        stretches = generator(seed, BLOCKS, epoch).permutation(full)
        stretches = np.append(stretches, full) if rest else stretches
        rows = _fold_part(self._block_batches * self.batch_size, self._share)
        start = skipped // (steps := math.ceil(rows / self.batch_size))
        cuts = range(self._block_batches, len(stretches), self._block_batches)
        blocks = prefetched(map(self._read, np.split(stretches, cuts)[start:]))
        for number, block in enumerate(blocks, start):
            yield number, number * steps, block

    def orders(self, block: Block, number: int, keys: Sequence[ShuffleKey]) -> list[np.ndarray]:
        """Return each network's order of rows. Networks with equal seeds share one draw."""
        distinct = dict.fromkeys(keys)
        if not self._shuffler:
            drawn = {key: self._order(block, number, key) for key in distinct}
            return [drawn[key] for key in keys]
        for key in (*distinct, *(key._replace(epoch=key.epoch + 1) for key in distinct)):
            if key not in self._coming:
                self._coming[key] = self._shuffler.submit(self._order, block, number, key)
        drawn = {key: self._coming.pop(key).result() for key in distinct}
        return [drawn[key] for key in keys]

    def _order(self, block: Block, number: int, key: ShuffleKey) -> Int[np.ndarray, "steps batch"]:
        """Draw a batch of row numbers for each step, padded with -1 to fit the batch and devices.

        Every fold takes as many rows as the largest, so that all share one compiled program.
        """
        rows, fold_rows = _fold_part(len(block.rows.numbers), self._share), block.folds[key.fold]
        steps, count = math.ceil(rows / self.batch_size), len(self.devices.all)
        order = np.full(steps * self.batch_size, -1, np.int32)
        if steps == 1 and not self._block_batches:  # The order within a full batch does not matter.
            order[: len(fold_rows)] = fold_rows
        elif len(fold_rows):
            shuffle = generator(key.seed, SHUFFLE, key.network, key.epoch, number)
            fold_rows = shuffle.permutation(fold_rows)
            order[:rows] = fold_rows if len(fold_rows) == rows else np.resize(fold_rows, rows)
        batches, spare = order.reshape(steps, self.batch_size), -self.batch_size % count
        return np.pad(batches, ((0, 0), (0, spare)), constant_values=-1) if spare else batches

    def _read(self, stretches: np.ndarray) -> Block:
        starts = np.sort(stretches) * self.batch_size

        def gather(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array[start : start + self.batch_size] for start in starts])

        rows = self.devices.put(jax.tree.map(gather, self._train))
        return Block(rows, [np.flatnonzero(mask) for mask in gather(self._in_fold).T])
