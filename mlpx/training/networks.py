"""Places the networks of several runs on the devices, and returns each run's results."""

import functools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from mlpx.data.encoder.base import Encoded
from mlpx.engine.feed import Feed, ShuffleKey
from mlpx.engine.loop import train_epoch
from mlpx.engine.placement import Mapper, Stacked, Threaded, compile_validation
from mlpx.engine.state import State, first_state, traced_of
from mlpx.engine.step import Examples
from mlpx.nn.weights import Weights
from mlpx.training.early_stopping import VariantEpoch
from mlpx.training.experiment import Experiment
from mlpx.training.step_log import next_steps
from mlpx.training.writer import RunWriter

SAMPLE_ROWS = 20_000  # The rows from which the bin edges of numeric features are computed.
# The gap between two variants' network numbers, which seed their random streams.
VARIANT_STRIDE = 2**20


class _Variant:
    """One variant's networks in all the runs. They share a compiled program."""

    def __init__(
        self, position: int, runs: Sequence[RunWriter], feed: Feed, mapper: Mapper
    ) -> None:
        first = runs[0].experiment
        variant, folds = first.variants[position], len(first.data.split.folds)
        self.size, self._runs, self._feed = folds * variant.config.model.members, runs, feed
        self._position = position
        self._folds = [n // variant.config.model.members for n in range(self.size)]
        self._numbers = [position * VARIANT_STRIDE + network for network in range(self.size)]
        states, traced, rows = [], [], first.data.rows["train"]
        for run in runs:
            config = run.experiment.variants[position].config
            planned = first.scheduled_steps(run.plan, position)
            states += run.take_restored(position) or self._first_states(run.experiment, position)
            traced += [traced_of(config, number, planned, rows) for number in self._numbers]
        self._placed: Threaded | Stacked
        if len(states) > 1 and first.stacks:
            self._placed = Stacked(variant.program, states, traced, feed)
        else:
            self._placed = Threaded(variant.program, states, traced, feed, mapper)

    def train_epoch(self) -> dict[RunWriter, VariantEpoch]:
        keys = [
            ShuffleKey(run.experiment.config.seed, number, fold, run.progress.epoch + 1)
            for run in self._runs
            for number, fold in zip(self._numbers, self._folds, strict=True)
        ]
        steps_by_network = [
            steps
            for run in self._runs
            for steps in [next_steps(run.progress, run.plan, self._position)] * self.size
        ]
        results = train_epoch(self._placed, self._feed, keys, steps_by_network)
        return {
            run: VariantEpoch(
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

    def _first_states(self, experiment: Experiment, position: int) -> list[State]:
        variant, data, states = experiment.variants[position], experiment.data, []
        for number, fold in zip(self._numbers, self._folds, strict=True):
            sample = None
            if variant.config.model.bins or variant.config.model.standardise:
                fold_rows = data.split.folds[fold].train
                sampled = data.split.subset.searchsorted(
                    fold_rows[:: 1 + len(fold_rows) // SAMPLE_ROWS]
                )
                sample = data.train.numbers[sampled]
                sample = sample / np.float32(255) if sample.dtype == np.uint8 else sample
            states.append(first_state(variant.program, variant.config, number, sample))
        return states


class Networks:
    """All the networks of runs that share their data and their compiled programs."""

    def __init__(
        self, runs: Sequence[RunWriter], threads: int, networks: Executor, variants: Executor
    ) -> None:
        experiment, plan = runs[0].experiment, runs[0].plan
        data, split = experiment.data, experiment.data.split
        spans = split.spans if split.validates else [slice(None)]
        feed = Feed(
            _examples(data.train),
            data.fold_positions(),
            [_examples(data.validation.take(span)) for span in spans],
            plan["batch_size"],
            plan["block_batches"],
            experiment.devices,
            shuffler=networks if experiment.stacks else None,
        )
        # When several devices share each batch, networks train one at a time.
        side_by_side = len(experiment.devices.all) == 1 and experiment.networks * len(runs) > 1
        mapper: Mapper = networks.map if side_by_side else map
        self._each_variant = variants.map if side_by_side and len(experiment.variants) > 1 else map
        if len(experiment.devices.all) == 1 and not side_by_side and threads > 1:
            # Use a spare thread to compile validation while the epoch compiles.
            networks.submit(compile_validation, experiment.variants[0].program.architecture, feed)
        self._variants = [
            _Variant(position, runs, feed, mapper) for position in range(len(experiment.variants))
        ]

    def train_epoch(
        self, runs: Sequence[RunWriter]
    ) -> Iterator[tuple[RunWriter, dict[int, VariantEpoch], float]]:
        """Train an epoch. Yield each run, its results by variant, and the seconds taken."""
        wanted = {run: run.progress.training(run.plan) for run in runs}
        started = time.perf_counter()
        positions = sorted({position for each in wanted.values() for position in each})
        trained = self._each_variant(
            lambda position: self._variants[position].train_epoch(), positions
        )
        results, seconds = dict(zip(positions, trained, strict=True)), time.perf_counter() - started
        for run in runs:
            yield run, {position: results[position][run] for position in wanted[run]}, seconds

    def states(self, run: RunWriter) -> list[list[State]]:
        return [variant.states(run) for variant in self._variants]


@contextmanager
def placed(runs: Sequence[RunWriter], threads: int) -> Iterator[Networks]:
    """Place the runs' networks, with `threads` threads to train them.

    A second pool runs the variants side by side, and only submits work. Stacked networks need no
    training threads, and use them to shuffle rows.
    """
    with ThreadPoolExecutor(threads) as networks, ThreadPoolExecutor(threads) as variants:
        yield Networks(runs, threads, networks, variants)


def _examples(part: Encoded) -> Examples:
    sample = None if part.sample_weights is None else part.sample_weights.astype(np.float32)
    return Examples(part.numbers, part.codes, part.targets, part.weights, sample)
