"""The host's side of an epoch: it orders the rows, calls the compiled epoch, and validates."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from mlpx.engine.epoch import StepLog, Totals
from mlpx.engine.feed import Feed, ShuffleKey
from mlpx.engine.placement import Stacked, Threaded


class EpochSteps(NamedTuple):
    """The steps that a network takes in an epoch, numbered through the run from 1."""

    steps: range
    logged: Int[np.ndarray, " _logged"]  # The steps to log.


class Epoch(NamedTuple):
    """What one network reports after an epoch."""

    epoch_steps: EpochSteps
    rows: int  # The number of rows that it trained on.
    totals: Totals  # Its log has the logged steps only.
    validation: Float[np.ndarray, "rows outputs"]  # The outputs for its validation rows.


def train_epoch(
    networks: Threaded | Stacked,
    feed: Feed,
    keys: Sequence[ShuffleKey],
    steps_by_network: Sequence[EpochSteps],
) -> list[Epoch]:
    parts: list[list[tuple[int, Totals]]] = [[] for _ in steps_by_network]
    done, longest = 0, max(len(epoch_steps.steps) for epoch_steps in steps_by_network)
    for number, block in enumerate(feed.blocks(keys[0].seed, keys[0].epoch)):
        orders = feed.orders(block, number, keys)
        batches = len(orders[0])
        logged = [_logged_positions(epoch_steps, done, batches) for epoch_steps in steps_by_network]
        taken = [len(epoch_steps.steps[done : done + batches]) for epoch_steps in steps_by_network]
        for n, totals in enumerate(networks.train(block.rows, orders, taken, logged)):
            # A stack goes on for as long as any of its networks has steps left.
            if taken[n] or not number:
                rows = int(np.count_nonzero(orders[n][: taken[n]] >= 0))
                parts[n].append((rows, _with_logged(totals, logged[n])))
        if (done := done + batches) >= longest:
            break
    outputs = networks.validate([key.fold for key in keys])
    return [_summed(*each) for each in zip(steps_by_network, parts, outputs, strict=True)]


def _logged_positions(epoch_steps: EpochSteps, done: int, batches: int) -> np.ndarray:
    """Return the logged steps' positions in a block of `batches` that follows `done` steps."""
    positions = epoch_steps.logged - epoch_steps.steps.start - done
    return positions[(positions >= 0) & (positions < batches)]


def _with_logged(totals: Totals, positions: np.ndarray) -> Totals:
    return totals._replace(log=totals.log and jax.tree.map(lambda a: a[positions], totals.log))


def _summed(epoch_steps: EpochSteps, parts: list[tuple[int, Totals]], outputs: np.ndarray) -> Epoch:
    rows, blocks = zip(*parts, strict=True)
    logs: list[StepLog | None] = [block.log for block in blocks]
    totals = blocks[-1]._replace(
        loss=sum(float(block.loss) for block in blocks),
        metric_terms=sum(block.metric_terms.astype(np.float64) for block in blocks),
        log=logs[0] and jax.tree.map(lambda *pieces: np.concatenate(pieces), *logs),
    )
    return Epoch(epoch_steps, sum(rows), totals, outputs)
