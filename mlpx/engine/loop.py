"""One epoch of some networks, from the host's side: their orders of rows, then their validation."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from mlpx.engine.epoch import StepLog, Totals
from mlpx.engine.feed import Feed, Position
from mlpx.engine.placement import Stacked, Threaded


class Course(NamedTuple):
    """The steps that a network takes in an epoch, numbered through the run from 1."""

    steps: range
    logged: Int[np.ndarray, " _logged"]  # Those whose figures are wanted.


class Epoch(NamedTuple):
    """What one network reports after an epoch."""

    course: Course
    rows: int  # That it trained on.
    totals: Totals  # Its log has the logged steps only.
    validation: Float[np.ndarray, "rows outputs"]  # Estimates for its validation rows.


def train_epoch(
    networks: Threaded | Stacked,
    feed: Feed,
    positions: Sequence[Position],
    courses: Sequence[Course],
) -> list[Epoch]:
    parts: list[list[tuple[int, Totals]]] = [[] for _ in courses]
    done, longest = 0, max(len(course.steps) for course in courses)
    for number, block in enumerate(feed.blocks(positions[0].seed, positions[0].epoch)):
        orders = feed.orders(block, number, positions)
        lines = len(orders[0])
        logged = [_logged_lines(course, done, lines) for course in courses]
        taken = [len(course.steps[done : done + lines]) for course in courses]
        for n, totals in enumerate(networks.train(block.rows, orders, taken, logged)):
            # A stack goes on for as long as any of its networks has steps left.
            if taken[n] or not number:
                rows = int(np.count_nonzero(orders[n][: taken[n]] >= 0))
                parts[n].append((rows, _with_lines(totals, logged[n])))
        if (done := done + lines) >= longest:
            break
    estimates = networks.validate([position.fold for position in positions])
    return [_summed(*each) for each in zip(courses, parts, estimates, strict=True)]


def _logged_lines(course: Course, done: int, lines: int) -> np.ndarray:
    """The logged steps' places in a block of so many `lines`, which follows `done` others."""
    places = course.logged - course.steps.start - done
    return places[(places >= 0) & (places < lines)]


def _with_lines(totals: Totals, places: np.ndarray) -> Totals:
    return totals._replace(log=totals.log and jax.tree.map(lambda a: a[places], totals.log))


def _summed(course: Course, parts: list[tuple[int, Totals]], estimates: np.ndarray) -> Epoch:
    rows, blocks = zip(*parts, strict=True)
    logs: list[StepLog | None] = [block.log for block in blocks]
    totals = blocks[-1]._replace(
        loss=sum(float(block.loss) for block in blocks),
        tally=sum(block.tally.astype(np.float64) for block in blocks),
        log=logs[0] and jax.tree.map(lambda *pieces: np.concatenate(pieces), *logs),
    )
    return Epoch(course, sum(rows), totals, estimates)
