"""Puts the networks of several runs on the devices, and hands each run its own results."""

import functools
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from mlpx.data.encoder import Encoded
from mlpx.engine.epoch import Examples
from mlpx.engine.feed import Feed
from mlpx.engine.loop import Position, epochs
from mlpx.engine.placement import Mapper, Stacked, Threaded
from mlpx.engine.state import State, first_state, traced_of
from mlpx.model.weights import Weights
from mlpx.run.plan import Trial
from mlpx.run.progress import RunEpoch
from mlpx.run.writer import RunWriter

SAMPLE_ROWS = 20_000  # For the edges of a number's bins.


class Networks:
    """Every member of some runs that share their data and their program."""

    def __init__(self, runs: Sequence[RunWriter], mapper: Mapper) -> None:
        first, plan = runs[0].trial, runs[0].plan
        rows = _examples(first.data.train), _examples(first.data.validation)
        feed = Feed(*rows, plan["batch_size"], plan["block_batches"], first.devices)
        steps = math.ceil(first.data.rows["train"] / plan["batch_size"])
        states: list[State] = []
        traced, positions = [], []
        self._members: dict[RunWriter, range] = {}
        for run in runs:
            config, own = run.trial.config, run.take_restored() or _first_states(run.trial)
            self._members[run] = range(len(states), len(states) + len(own))
            states += own
            for member in range(len(own)):
                traced.append(traced_of(config, member, steps * run.plan["epochs"]))
                positions.append(Position(config.seed, member, run.progress.epoch))
        self._placed: Threaded | Stacked
        if len(states) > 1 and first.stacks:
            self._placed = Stacked(first.program, states, traced, feed)
        else:
            mapper = mapper if len(states) > 1 and len(first.devices.all) == 1 else map
            self._placed = Threaded(first.program, states, traced, feed, mapper)
        self._epochs = epochs(self._placed, feed, positions)

    def train_epoch(self, runs: Sequence[RunWriter]) -> Iterator[tuple[RunWriter, RunEpoch]]:
        started = time.perf_counter()
        results = next(self._epochs) if runs else []
        seconds = time.perf_counter() - started
        for run in runs:
            own = [results[member] for member in self._members[run]]
            yield run, RunEpoch(own, seconds, functools.partial(self._weights, run))

    def states(self, run: RunWriter) -> list[State]:
        return [self._placed.state(member) for member in self._members[run]]

    def _weights(self, run: RunWriter) -> list[Weights]:
        return [self._placed.weights(member) for member in self._members[run]]


@contextmanager
def placed(runs: Sequence[RunWriter], threads: int) -> Iterator[Networks]:
    with ThreadPoolExecutor(threads) as pool:
        yield Networks(runs, pool.map if threads > 1 else map)


def _first_states(trial: Trial) -> list[State]:
    config, numbers = trial.config, trial.data.train.numbers
    sample = numbers[:: 1 + len(numbers) // SAMPLE_ROWS]
    if sample.dtype == np.uint8 and config.model.bins:
        sample = sample / np.float32(255)
    return [first_state(trial.program, config, n, sample) for n in range(config.model.members)]


def _examples(part: Encoded) -> Examples:
    return Examples(part.numbers, part.codes, part.targets, part.weights)
