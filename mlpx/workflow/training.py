"""Drives the engine for trials that share data and a program, and reports what happens."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter

from mlpx.data.encoder import Encoded
from mlpx.learn.engine import Examples
from mlpx.learn.feed import Feed
from mlpx.learn.loop import Epoch, Position, epochs
from mlpx.learn.network import Weights
from mlpx.learn.placement import Apart, Mapper, Stacked
from mlpx.learn.state import State, traced_of
from mlpx.report.events import Event, Kind
from mlpx.runs.records import Ending, Line
from mlpx.workflow.tracker import Tracker

# Given a trial and its newest epoch, says whether to give it up.
Pruner = Callable[[Tracker, Line], bool]


def train(
    trackers: Sequence[Tracker],
    stop: threading.Event,
    *,
    threads: int = 1,
    prune: Pruner | None = None,
) -> Iterator[Event]:
    """Train until every trial has ended. Their folders must be locked."""
    try:
        for tracker in trackers:
            with _failing(tracker):
                tracker.begin()
            yield _event("started" if tracker.running else "ended", tracker)
        with ThreadPoolExecutor(threads) as pool:
            yield from _run_epochs(trackers, stop, pool.map if threads > 1 else map, prune)
    except Exception as error:
        for tracker in filter(attrgetter("running"), trackers):
            tracker.fail(error)
            yield _event("ended", tracker)
    finally:
        for tracker in filter(attrgetter("running"), trackers):
            tracker.end("interrupted")


@dataclass(frozen=True)
class _Seat:
    """A trial, and which of the networks are its members."""

    tracker: Tracker
    networks: Apart | Stacked
    members: range

    def weights(self) -> list[Weights]:
        return [self.networks.weights(member) for member in self.members]

    def states(self) -> list[State]:
        return [self.networks.state(member) for member in self.members]


def _run_epochs(
    trackers: Sequence[Tracker], stop: threading.Event, mapper: Mapper, prune: Pruner | None
) -> Iterator[Event]:
    networks, loop = _place(trackers, mapper)
    size = trackers[0].trial.config.model.members
    seats = [_Seat(t, networks, range(n * size, (n + 1) * size)) for n, t in enumerate(trackers)]
    for seat in seats:  # A trial may have been killed just before it finished.
        yield from _settle(seat, stop)
    while seats := [seat for seat in seats if seat.tracker.running]:
        started = time.perf_counter()
        results = next(loop)
        seconds = time.perf_counter() - started
        for seat in seats:
            tracker, line = seat.tracker, None
            with _failing(tracker):
                line = tracker.add_epoch([results[m] for m in seat.members], seconds, seat.weights)
            if line:
                yield _event("epoch", tracker, line)
                yield from _settle(seat, stop, pruned=bool(prune and prune(tracker, line)))
            else:
                yield _event("ended", tracker)


def _place(
    trackers: Sequence[Tracker], mapper: Mapper
) -> tuple[Apart | Stacked, Iterator[list[Epoch]]]:
    """Put the rows and every member of every trial on the devices."""
    first, plan = trackers[0].trial, trackers[0].plan
    rows = _examples(first.data.train), _examples(first.data.validation)
    feed = Feed(*rows, plan["batch_size"], plan["block_batches"], first.devices)
    steps = math.ceil(first.data.rows["train"] / plan["batch_size"])
    states, traced, positions = [], [], []
    for tracker in trackers:
        config = tracker.trial.config
        for member, state in enumerate(tracker.take_states()):
            states.append(state)
            traced.append(traced_of(config, member, steps * tracker.plan["epochs"]))
            positions.append(Position(config.seed, member, tracker.progress.epoch))
    networks: Apart | Stacked
    if len(states) > 1 and first.stacks:
        networks = Stacked(first.program, states, traced, feed)
    else:
        side_by_side = len(states) > 1 and len(first.devices.all) == 1
        networks = Apart(first.program, states, traced, feed, mapper if side_by_side else map)
    return networks, epochs(networks, feed, positions)


def _settle(seat: _Seat, stop: threading.Event, *, pruned: bool = False) -> Iterator[Event]:
    """Between two epochs: save if it is time to, and end the trial if it is over."""
    tracker, stopping = seat.tracker, stop.is_set()
    if not tracker.running:
        return
    reason: Ending | None = tracker.reason_to_end() or ("pruning" if pruned else None)
    with _failing(tracker):
        if tracker.progress.epoch and (reason or stopping or tracker.save_is_due):
            tracker.save(seat.states)
        if reason:
            tracker.finish(reason)
        elif stopping:
            tracker.end("interrupted")
    if not tracker.running:
        yield _event("ended", tracker)


@contextmanager
def _failing(tracker: Tracker) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tracker.fail(error)


def _examples(part: Encoded) -> Examples:
    return Examples(part.numbers, part.codes, part.targets, part.weights)


def _event(kind: Kind, tracker: Tracker, line: Line | None = None) -> Event:
    return Event(kind, tracker.folder, tracker.record.copy(), line, tuple(tracker.notes))
