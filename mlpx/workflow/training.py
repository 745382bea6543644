"""Drives the engine for trials that share data and a program, and reports what happens."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event as Flag
from typing import Any

from mlpx.data.encoder import Encoded
from mlpx.learn.engine import Rows
from mlpx.learn.feed import Feed
from mlpx.learn.loop import Position, epochs
from mlpx.learn.placement import Apart, Stacked
from mlpx.learn.state import State, numbers_of
from mlpx.report.events import Event
from mlpx.runs.folder import Record
from mlpx.workflow.tracker import Tracker

# Given a trial and its newest epoch, says whether to give it up.
Pruner = Callable[[Tracker, Record], bool]


def stacks(tracker: Tracker) -> bool:
    placement = tracker.config.sweep.placement
    return placement == "stacked" or (placement == "auto" and tracker.devices.platform != "cpu")


def train(
    trials: Sequence[tuple[Tracker, list[State]]],
    stop: Flag,
    *,
    threads: int = 1,
    prune: Pruner | None = None,
) -> Iterator[Event]:
    """Train from the given states until every trial has ended. Their folders must be locked."""
    trackers = [tracker for tracker, _ in trials]
    try:
        for tracker in trackers:
            with _failing(tracker):
                tracker.begin()
            yield _event("started" if tracker.running else "ended", tracker)
        yield from _train(trials, stop, threads, prune)
    except BaseException as error:
        broken = [tracker for tracker in trackers if tracker.running]
        if not isinstance(error, Exception):
            for tracker in broken:
                tracker.end("interrupted")
            raise
        for tracker in broken:
            tracker.fail(error)
            yield _event("ended", tracker)


def _train(
    trials: Sequence[tuple[Tracker, list[State]]], stop: Flag, threads: int, prune: Pruner | None
) -> Iterator[Event]:
    trackers, first = [tracker for tracker, _ in trials], trials[0][0]
    members, plan, data = range(first.config.model.members), first.plan, first.data
    feed = Feed(
        _rows(data.train),
        _rows(data.validation),
        plan.batch_size,
        plan.block_batches,
        first.devices,
    )
    steps = math.ceil(data.rows["train"] / plan.batch_size)
    states = [state for _, own in trials for state in own]
    numbers = [numbers_of(t.config, m, steps * t.plan.epochs) for t in trackers for m in members]
    positions = [Position(t.config.seed, m, t.progress.epoch) for t in trackers for m in members]

    with ExitStack() as cleanup:
        networks: Apart | Stacked
        if stacks(first) and len(states) > 1:
            networks = Stacked(first.program, states, numbers, feed)
        elif min(threads, len(states)) > 1 and len(first.devices.all) == 1:
            pool = cleanup.enter_context(ThreadPoolExecutor(threads))
            networks = Apart(first.program, states, numbers, feed, pool.map)
        else:
            networks = Apart(first.program, states, numbers, feed)
        for _, own in trials:
            own.clear()  # The networks have their own copy.
        del states

        def of(place: int, get: Callable[[int], Any]) -> list[Any]:
            return [get(place * len(members) + member) for member in members]

        # The first round trains nothing: a trial may have been killed just before it finished.
        loop, results, seconds = epochs(networks, feed, positions), None, 0.0
        while True:
            for place, tracker in enumerate(trackers):
                if not tracker.running:
                    continue
                with _failing(tracker):
                    line = None
                    if results:
                        weights = partial(of, place, networks.weights)
                        line = tracker.add_epoch(of(place, results.__getitem__), seconds, weights)
                    if line:
                        yield _event("epoch", tracker, line)
                    pruned = bool(line and prune and prune(tracker, line))
                    _settle(tracker, partial(of, place, networks.state), stop, pruned)
                if not tracker.running:
                    yield _event("ended", tracker)
            if not any(tracker.running for tracker in trackers):
                return
            started = time.perf_counter()
            results = next(loop)
            seconds = time.perf_counter() - started


def _settle(tracker: Tracker, states: Callable[[], list[State]], stop: Flag, pruned: bool) -> None:
    """Between two epochs: save if it is time to, and end the trial if it is over."""
    if not tracker.running:
        return
    reason, stopping = tracker.reason_to_end() or ("pruning" if pruned else None), stop.is_set()
    if tracker.progress.epoch and (reason or stopping or tracker.save_is_due):
        tracker.save(states)
    if reason:
        tracker.finish(reason)
    elif stopping:
        tracker.end("interrupted")


@contextmanager
def _failing(tracker: Tracker) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tracker.fail(error)


def _rows(part: Encoded) -> Rows:
    return Rows(part.numbers, part.codes, part.targets, part.weights)


def _event(kind: str, tracker: Tracker, line: Record | None = None) -> Event:
    return Event(kind, tracker.folder, dict(tracker.record), line, tuple(tracker.notes))
