"""The host's side of training: it orders the rows, and calls the compiled epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from mlpx.engine.epoch import Totals, most_steps
from mlpx.engine.feed import Feed, ShuffleKey
from mlpx.engine.placement import Share, Stacked, Threaded

NO_STEPS = np.empty(0, int)


class Leg(NamedTuple):
    """Consecutive steps of one network. They lie in one epoch, unless each is a full batch."""

    steps: range  # Numbered through the run from 1.
    epoch: int = 1
    skipped: int = 0  # The epoch's steps before these.
    logged: Int[np.ndarray, " _logged"] = NO_STEPS  # The steps to log.


class Trained(NamedTuple):
    """What one network reports about some steps."""

    rows: int  # The number of rows that it trained on.
    totals: Totals  # Its log has the logged steps only.

    def then(self, later: "Trained") -> "Trained":
        if not later.rows:  # A stack goes on for as long as any of its networks has steps left.
            return self
        before, after = self.totals, later.totals
        totals = after._replace(
            loss=float(before.loss) + float(after.loss),
            metric_terms=before.metric_terms.astype(np.float64) + after.metric_terms,
            log=before.log and jax.tree.map(lambda *a: np.concatenate(a), before.log, after.log),
        )
        return Trained(self.rows + later.rows, totals)


def train_leg(
    networks: Threaded | Stacked, feed: Feed, keys: Sequence[ShuffleKey], legs: Sequence[Leg]
) -> list[Trained]:
    """Take each network's leg. Networks that stream their rows are all at the same step."""
    results: list[Trained] = []
    for number, before, block in feed.blocks(keys[0].seed, keys[0].epoch, legs[0].skipped):
        orders = feed.orders(block, number, keys)
        batches = len(orders[0])
        end = before + (batches if feed.streams else most_steps(networks.program, batches))
        shares = [_share(leg, order, before, end) for leg, order in zip(legs, orders, strict=True)]
        now = list(map(_trained, shares, networks.train(block.rows, shares)))
        results = list(map(Trained.then, results, now)) if results else now
        if all(end >= leg.skipped + len(leg.steps) for leg in legs):
            break
    return results


def _share(leg: Leg, order: np.ndarray, start: int, end: int) -> Share:
    """Return a leg's share of the block that has the epoch's batches from `start` to `end`."""
    steps = leg.steps[max(start - leg.skipped, 0) : end - leg.skipped]
    logged = leg.logged[(leg.logged >= steps.start) & (leg.logged < steps.stop)]
    return Share(order, max(leg.skipped - start, 0), len(steps), logged - steps.start)


def _trained(share: Share, totals: Totals) -> Trained:
    order, skipped, taken, logged = share
    rows = np.count_nonzero(order[skipped:][:taken] >= 0) * max(taken // len(order), 1)
    log = totals.log and jax.tree.map(lambda array: array[logged], totals.log)
    return Trained(int(rows), totals._replace(log=log))
