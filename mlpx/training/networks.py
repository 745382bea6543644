"""Puts the networks of several runs on the devices, and hands each run its own results."""

import functools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from mlpx.data.encoder.base import Encoded
from mlpx.engine.feed import Feed, Position
from mlpx.engine.loop import train_epoch
from mlpx.engine.placement import Mapper, Stacked, Threaded, compile_validation
from mlpx.engine.state import State, first_state, traced_of
from mlpx.engine.step import Examples
from mlpx.nn.weights import Weights
from mlpx.training.early_stopping import KindEpoch
from mlpx.training.experiment import Trial
from mlpx.training.step_log import next_course
from mlpx.training.writer import RunWriter

SAMPLE_ROWS = 20_000  # For the edges of a number's bins.
KIND_STRIDE = 2**20  # Between the numbers that seed the networks of two kinds.


class _Kind:
    """The networks of one kind, for all the runs. They share a compiled program."""

    def __init__(self, place: int, runs: Sequence[RunWriter], feed: Feed, mapper: Mapper) -> None:
        first = runs[0].trial
        kind, folds = first.kinds[place], len(first.data.split.folds)
        self.size, self._runs, self._feed = folds * kind.config.model.members, runs, feed
        self._place = place
        self._folds = [n // kind.config.model.members for n in range(self.size)]
        self._numbers = [place * KIND_STRIDE + network for network in range(self.size)]
        states, traced, rows = [], [], first.data.rows["train"]
        for run in runs:
            config, planned = run.trial.kinds[place].config, first.scheduled_steps(run.plan, place)
            states += run.take_restored(place) or self._first_states(run.trial, place)
            traced += [traced_of(config, number, planned, rows) for number in self._numbers]
        self._placed: Threaded | Stacked
        if len(states) > 1 and first.stacks:
            self._placed = Stacked(kind.program, states, traced, feed)
        else:
            self._placed = Threaded(kind.program, states, traced, feed, mapper)

    def train_epoch(self) -> dict[RunWriter, KindEpoch]:
        positions = [
            Position(run.trial.config.seed, number, fold, run.progress.epoch + 1)
            for run in self._runs
            for number, fold in zip(self._numbers, self._folds, strict=True)
        ]
        courses = [
            course
            for run in self._runs
            for course in [next_course(run.progress, run.plan, self._place)] * self.size
        ]
        results = train_epoch(self._placed, self._feed, positions, courses)
        return {
            run: KindEpoch(
                [results[n] for n in self._of(run)], functools.partial(self._weights, run)
            )
            for run in self._runs
        }

    def states(self, run: RunWriter) -> list[State]:
        return [self._placed.state(network) for network in self._of(run)]

    def _weights(self, run: RunWriter) -> list[Weights]:
        return [self._placed.weights(network) for network in self._of(run)]

    def _of(self, run: RunWriter) -> range:
        start = self._runs.index(run) * self.size
        return range(start, start + self.size)

    def _first_states(self, trial: Trial, place: int) -> list[State]:
        kind, data, states = trial.kinds[place], trial.data, []
        for number, fold in zip(self._numbers, self._folds, strict=True):
            sample = None
            if kind.config.model.bins or kind.config.model.standardise:
                own = data.split.folds[fold].train
                sampled = data.split.subset.searchsorted(own[:: 1 + len(own) // SAMPLE_ROWS])
                sample = data.train.numbers[sampled]
                sample = sample / np.float32(255) if sample.dtype == np.uint8 else sample
            states.append(first_state(kind.program, kind.config, number, sample))
        return states


class Networks:
    """Every network of some runs that share their data and their programs."""

    def __init__(
        self, runs: Sequence[RunWriter], threads: int, networks: Executor, kinds: Executor
    ) -> None:
        trial, plan = runs[0].trial, runs[0].plan
        data, folds = trial.data, trial.data.split
        spans = folds.spans if folds.validates else [slice(None)]
        feed = Feed(
            _examples(data.train),
            data.fold_positions(),
            [_examples(data.validation.take(span)) for span in spans],
            plan["batch_size"],
            plan["block_batches"],
            trial.devices,
            shuffler=networks if trial.stacks else None,
        )
        # Devices that share each batch are all busy with one network.
        side_by_side = len(trial.devices.all) == 1 and trial.networks * len(runs) > 1
        mapper: Mapper = networks.map if side_by_side else map
        self._each_kind = kinds.map if side_by_side and len(trial.kinds) > 1 else map
        if len(trial.devices.all) == 1 and not side_by_side and threads > 1:
            # A thread is spare while the epoch compiles.
            networks.submit(compile_validation, trial.kinds[0].program.architecture, feed)
        self._kinds = [_Kind(place, runs, feed, mapper) for place in range(len(trial.kinds))]

    def train_epoch(
        self, runs: Sequence[RunWriter]
    ) -> Iterator[tuple[RunWriter, dict[int, KindEpoch], float]]:
        """For each run, an epoch of the kinds that it still trains, and its seconds."""
        wanted, started = (
            {run: run.progress.training(run.plan) for run in runs},
            time.perf_counter(),
        )
        places = sorted({place for each in wanted.values() for place in each})
        trained = self._each_kind(lambda place: self._kinds[place].train_epoch(), places)
        results, seconds = dict(zip(places, trained, strict=True)), time.perf_counter() - started
        for run in runs:
            yield run, {place: results[place][run] for place in wanted[run]}, seconds

    def states(self, run: RunWriter) -> list[list[State]]:
        return [kind.states(run) for kind in self._kinds]


@contextmanager
def placed(runs: Sequence[RunWriter], threads: int) -> Iterator[Networks]:
    """Networks train on `threads` threads. A thread for each kind only hands them their work.

    Stacked networks need no such threads, which then shuffle their rows.
    """
    with ThreadPoolExecutor(threads) as networks, ThreadPoolExecutor(threads) as kinds:
        yield Networks(runs, threads, networks, kinds)


def _examples(part: Encoded) -> Examples:
    sample = None if part.sample_weights is None else part.sample_weights.astype(np.float32)
    return Examples(part.numbers, part.codes, part.targets, part.weights, sample)
