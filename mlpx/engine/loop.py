"""The host's loop over epochs. It is a generator: its caller scores, saves and prints."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mlpx.engine.epoch import Totals
from mlpx.engine.feed import Feed
from mlpx.engine.placement import Stacked, Threaded


class Position(NamedTuple):
    """All that a network's order of rows depends on."""

    seed: int
    member: int
    epochs_done: int


class Epoch(NamedTuple):
    """What one network reports after an epoch."""

    totals: Totals
    validation: (
        Float[np.ndarray, "rows outputs"] | None
    )  # Estimates for the validation rows, if there are any.


def epochs(
    networks: Threaded | Stacked, feed: Feed, positions: Sequence[Position]
) -> Iterator[list[Epoch]]:
    """Yield each network's results after every epoch, without end."""
    for passed in count(1):
        blocks, first = [], positions[0]
        for block, rows in enumerate(feed.blocks(first.seed, first.epochs_done + passed)):
            orders = [
                feed.order(len(rows.numbers), seed, member, done + passed, block)
                for seed, member, done in positions
            ]
            blocks.append(networks.train(rows, orders))
        totals = [_summed(each) for each in zip(*blocks, strict=True)]
        estimates = networks.validate() if feed.validation_rows else [None] * len(totals)
        yield [Epoch(*pair) for pair in zip(totals, estimates, strict=True)]


def _summed(blocks: Sequence[Totals]) -> Totals:
    return blocks[-1]._replace(
        loss=sum(float(block.loss) for block in blocks),
        tally=sum(block.tally.astype(np.float64) for block in blocks),
    )
