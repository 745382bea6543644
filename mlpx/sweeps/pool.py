"""Trains batches of trials side by side, on this machine's cores and devices."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from queue import SimpleQueue

from mlpx.errors import MlpxError
from mlpx.machine import cores
from mlpx.runs.files import WriteError
from mlpx.runs.folder import RunFolder
from mlpx.sweeps.stacks import places_for
from mlpx.tracking.follower import Tracking
from mlpx.training.cache import DataCache
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.fit import Pruner, fit
from mlpx.training.writer import RunWriter


@dataclass
class Pool:
    """The trials to train, by their numbers, and what they share."""

    folder: Callable[[int], RunFolder]
    experiment: Callable[[int], Experiment]
    cache: DataCache
    stop: threading.Event
    fail_fast: bool
    prune: Pruner | None
    extra_metrics: Sequence[str]
    tracking: Tracking | None = None
    unwritable: bool = False  # Whether a trial has failed because a file could not be written.

    def run(self, batches: list[list[int]], workers: int) -> Iterator[Event | Refusal]:
        """Train the batches on `workers` threads, and yield their events as they happen."""
        events: SimpleQueue[Event | Refusal | None] = SimpleQueue()
        threads = max(cores() // min(workers, len(batches)), 1)
        slots, own = count(), threading.local()

        def work(numbers: list[int]) -> None:
            try:
                if self.stop.is_set():
                    return
                for event in self._train(numbers, threads, own.slot):
                    if self.fail_fast and event.went_wrong:
                        self.stop.set()
                    events.put(event)
            finally:
                events.put(None)

        # Each thread keeps to one device, so that no two share one while another is free.
        with ThreadPoolExecutor(
            workers, initializer=lambda: setattr(own, "slot", next(slots))
        ) as pool:
            jobs = [pool.submit(work, batch) for batch in batches]
            try:
                for _ in jobs:
                    yield from iter(events.get, None)
            except BaseException:
                self.stop.set()
                raise
        for job in jobs:
            job.result()

    def refusal(self, number: int, error: Exception) -> Refusal:
        self.unwritable |= isinstance(error, WriteError)
        return Refusal(self.folder(number), str(error))

    def _train(self, numbers: list[int], threads: int, slot: int) -> Iterator[Event | Refusal]:
        with ExitStack() as locks:
            runs = []
            for number in numbers:
                try:
                    places = places_for(trial := self.experiment(number))
                    trial = replace(trial, devices=places[slot % len(places)])
                    locks.enter_context((folder := self.folder(number)).locked())
                    runs.append(
                        RunWriter(trial, folder, self.cache, self.extra_metrics, len(numbers))
                    )
                except (MlpxError, MemoryError) as error:
                    yield self.refusal(number, error)
            if runs:
                events = fit(runs, self.stop, threads=threads, prune=self.prune)
                yield from self.tracking.follow(events) if self.tracking else events
            self.unwritable |= any(isinstance(run.failure, WriteError) for run in runs)
