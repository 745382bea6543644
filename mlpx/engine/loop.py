"""One epoch of some networks, from the host's side: their orders of rows, then their validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mlpx.engine.epoch import Totals
from mlpx.engine.feed import Feed, Position
from mlpx.engine.placement import Stacked, Threaded


class Epoch(NamedTuple):
    """What one network reports after an epoch."""

    totals: Totals
    validation: Float[np.ndarray, "rows outputs"]  # Estimates for its validation rows.


def train_epoch(
    networks: Threaded | Stacked, feed: Feed, positions: Sequence[Position]
) -> list[Epoch]:
    blocks = []
    for number, block in enumerate(feed.blocks(positions[0].seed, positions[0].epoch)):
        orders = [feed.order(block, number, position) for position in positions]
        blocks.append(networks.train(block.rows, orders))
    totals = [_summed(each) for each in zip(*blocks, strict=True)]
    estimates = networks.validate([position.fold for position in positions])
    return [Epoch(*pair) for pair in zip(totals, estimates, strict=True)]


def _summed(blocks: Sequence[Totals]) -> Totals:
    return blocks[-1]._replace(
        loss=sum(float(block.loss) for block in blocks),
        tally=sum(block.tally.astype(np.float64) for block in blocks),
    )
