"""Places the networks of several runs on the devices, and returns each run's results."""

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from operator import methodcaller

import numpy as np

from mlpx.config.schema import ModelConfig
from mlpx.data.encoder.base import Encoded
from mlpx.data.rows import scaled_pixels
from mlpx.data.statistics import SAMPLE_ROWS
from mlpx.engine.feed import Feed, ShuffleKey
from mlpx.engine.loop import Leg, Trained, train_leg
from mlpx.engine.placement import Mapper, Stacked, Threaded, compile_validation
from mlpx.engine.state import State, first_state, traced_of
from mlpx.engine.step import Examples
from mlpx.nn.cross import grid_edges
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.weights import Weights
from mlpx.training.early_stopping import VariantResult
from mlpx.training.experiment import Experiment
from mlpx.training.training_data import TrainingData
from mlpx.training.writer import RunWriter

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

    def begin(self) -> int:
        """Plan each run's legs up to its next evaluation, and return the most that any has."""
        self._legs = {run: list(run.next_legs(self._position)) for run in self._runs}
        self._trained: list[Trained] = []
        return max(map(len, self._legs.values()))

    def train(self, number: int) -> None:
        """Take each run's leg with this number. After the last, also validate."""
        if number >= (count := max(map(len, self._legs.values()))):
            return
        legs = [leg for run in self._runs for leg in [self.leg(run, number)] * self.size]
        networks = itertools.product(self._runs, zip(self._numbers, self._folds, strict=True))
        keys = [
            ShuffleKey(run.experiment.config.seed, network, fold, leg.epoch)
            for (run, (network, fold)), leg in zip(networks, legs, strict=True)
        ]
        now = train_leg(self._placed, self._feed, keys, legs)
        self._trained = list(map(Trained.then, self._trained, now)) if number else now
        if number == count - 1:
            self._outputs = self._placed.validate([key.fold for key in keys])

    def result(self, run: RunWriter) -> VariantResult:
        legs = self._legs[run]
        return VariantResult(
            step=legs[-1].steps.stop - 1,
            logged=[step for leg in legs for step in leg.logged.tolist()],
            networks=[self._trained[n] for n in self._of(run)],
            validation=[self._outputs[n] for n in self._of(run)],
            weights=functools.partial(self.weights, run),
        )

    def leg(self, run: RunWriter, number: int) -> Leg:
        own = self._legs[run]
        return own[number] if number < len(own) else Leg(range(0))

    def states(self, run: RunWriter) -> list[State]:
        return [self._placed.state(network) for network in self._of(run)]

    def weights(self, run: RunWriter) -> list[Weights]:
        return [self._placed.weights(network) for network in self._of(run)]

    def _of(self, run: RunWriter) -> range:
        start = self._runs.index(run) * self.size
        return range(start, start + self.size)

    def _first_states(self, experiment: Experiment, position: int) -> list[State]:
        variant, data = experiment.variants[position], experiment.data
        config = variant.config
        return [
            first_state(variant.program, config, number, _initialiser(config.model, data, fold))
            for number, fold in zip(self._numbers, self._folds, strict=True)
        ]


def _initialiser(model: ModelConfig, data: TrainingData, fold: int) -> Initialiser:
    """Return what an input stage takes from its fold's training rows."""
    pair = data.encoder.crosses[fold] if model.cross and data.encoder.crosses else ()
    if not (model.bins or model.standardise or pair):
        return Initialiser()
    rows = data.split.folds[fold].train
    sampled = data.split.subset.searchsorted(rows[:: 1 + len(rows) // SAMPLE_ROWS])
    numbers, cross = scaled_pixels(data.train.numbers[sampled]), None
    if pair:
        inputs = np.hstack([numbers, data.train.codes[sampled]], dtype=np.float32)
        cross = pair, [grid_edges(inputs[:, position]) for position in pair]
    return Initialiser(sample=numbers, cross=cross)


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

    def train_to_evaluation(
        self, runs: Sequence[RunWriter]
    ) -> Iterator[tuple[RunWriter, dict[int, VariantResult], float]]:
        """Train for an epoch, or by `eval_every`. Yield each run, its results, and the seconds."""
        wanted = {run: run.progress.training(run.plan) for run in runs}
        started, variants = time.perf_counter(), self._variants
        active = [variants[n] for n in sorted({n for each in wanted.values() for n in each})]
        for number in range(max((variant.begin() for variant in active), default=0)):
            list(self._each_variant(methodcaller("train", number), active))
            for run in (run for run in runs if run.running and run.takes_snapshots):
                legs = (variants[position].leg(run, number) for position in wanted[run])
                step = max((leg.steps[-1] for leg in legs if leg.steps), default=0)
                if run.snapshot_is_due(step):
                    with run.isolating_errors():
                        run.save_snapshot(step, self.weights(run))
        seconds = time.perf_counter() - started
        for run in runs:
            yield (
                run,
                {position: variants[position].result(run) for position in wanted[run]},
                seconds,
            )

    def weights(self, run: RunWriter) -> list[Weights]:
        return [weights for variant in self._variants for weights in variant.weights(run)]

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
