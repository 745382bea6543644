"""Trains several networks side by side: each in a thread, or all stacked under vmap.

A network is one member of one fold of one run. Both ways run the same compiled epoch.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from mlpx.engine.compiler import Compiled, compiled
from mlpx.engine.epoch import StepSelection, Totals, most_steps, train_rows
from mlpx.engine.feed import Feed
from mlpx.engine.forward import ForwardPass
from mlpx.engine.state import Program, State, Traced
from mlpx.engine.step import Examples
from mlpx.engine.xla_options import training_options
from mlpx.nn.architecture import Architecture
from mlpx.nn.flax_network import weight_shapes
from mlpx.nn.weights import Weights

Mapper = Callable[[Callable[[int], Any], range], Iterable[Any]]

# The vmap axes of `train_rows`'s arguments, from the state on.
STACKED_AXES: tuple[Any, ...] = (0, 0, None, 0, StepSelection(None, 0, None, 0))


class Share(NamedTuple):
    """The steps that one network takes on a block of rows."""

    order: np.ndarray  # The row numbers of each batch.
    skipped: int  # The batches that it has already taken.
    taken: int
    logged: np.ndarray  # The positions, among the steps that it takes, of those to log.


def _compiled_epoch(
    program: Program, feed: Feed, stacked: tuple[int | None, ...] | None = None
) -> Compiled:
    devices, constants = feed.devices, (program, feed.devices.batch_sharding)
    options = training_options(devices.platform, program.architecture, feed.batch_size)
    return compiled(
        train_rows, constants, devices.replicated, options, stacked=stacked, donate=True
    )


def _shapes(rows: Examples, order: np.ndarray) -> tuple[Any, ...]:
    weighted = rows.weights is not None, rows.sample_weights is not None
    return order.shape, len(rows.numbers), rows.numbers.dtype, weighted


def _selection(
    program: Program, order: np.ndarray, skipped: Any, taken: int, logged: np.ndarray
) -> StepSelection:
    steps = most_steps(program, len(order))
    return StepSelection(
        taken=np.int32(taken) if program.has_budget else None,
        diagnosed=np.isin(np.arange(steps), logged) if program.diagnoses else None,
        skipped=np.array(skipped, np.int32) if program.has_budget else None,
    )


def _to_host(tree: Any) -> Any:
    """Copy arrays to the host, since the next epoch reuses the device's buffers."""
    return jax.tree.map(np.array, tree)


def compile_validation(architecture: Architecture, feed: Feed) -> None:
    """Run one chunk through zero weights, so that validation is compiled before it is needed."""
    weights = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), weight_shapes(architecture))
    pieces, rows = feed.validation(0)
    ForwardPass(architecture, feed.devices)(feed.devices.put(weights), islice(pieces, 1), rows)


class Threaded:
    """Trains each network in a thread. This suits a CPU, where stacking gains nothing."""

    def __init__(
        self,
        program: Program,
        states: Sequence[State],
        traced: Sequence[Traced],
        feed: Feed,
        mapper: Mapper = map,
    ) -> None:
        devices, self._train = feed.devices, _compiled_epoch(program, feed)
        self._forward = ForwardPass(program.architecture, devices)
        self._states, self._traced = devices.put((_to_host(list(states)), list(traced)))
        self.program, self._feed, self._map = program, feed, mapper

    def train(self, rows: Examples, shares: Sequence[Share]) -> list[Totals]:
        def one(i: int) -> Totals:
            order, selection = shares[i].order, _selection(self.program, *shares[i])
            arguments = self._states[i], self._traced[i], rows, order, selection
            self._states[i], totals = self._train(_shapes(rows, order), *arguments)
            return jax.tree.map(np.asarray, totals)

        return list(self._map(one, range(len(shares))))

    def validate(self, folds: Sequence[int]) -> list[np.ndarray]:
        def one(i: int) -> np.ndarray:
            return self._forward(self._states[i].final_weights, *self._feed.validation(folds[i]))

        return list(self._map(one, range(len(folds))))

    def weights(self, i: int) -> Weights:
        return _to_host(self._states[i].final_weights)

    def state(self, i: int) -> State:
        return _to_host(self._states[i])


class Stacked:
    """Trains all networks under vmap. This suits an accelerator, which one cannot fill."""

    def __init__(
        self, program: Program, states: Sequence[State], traced: Sequence[Traced], feed: Feed
    ) -> None:
        devices, self._train = feed.devices, _compiled_epoch(program, feed, STACKED_AXES)
        self._forward = ForwardPass(program.architecture, devices, len(states))
        stacks = jax.tree.map(lambda *arrays: np.stack(arrays), *zip(states, traced, strict=True))
        self._state, self._traced = devices.put(stacks)
        self.program, self._feed = program, feed

    def train(self, rows: Examples, shares: Sequence[Share]) -> list[Totals]:
        orders, skipped, taken, logged = zip(*shares, strict=True)
        order = np.stack(orders)
        selection = _selection(self.program, orders[0], skipped, max(taken), np.concatenate(logged))
        if self.program.has_budget:
            selection = selection._replace(taken_by_network=np.array(taken, np.int32))
        self._state, totals = self._train(
            _shapes(rows, order), self._state, self._traced, rows, order, selection
        )
        arrays, structure = jax.tree.flatten(jax.device_get(totals))
        return [jax.tree.unflatten(structure, each) for each in zip(*arrays, strict=True)]

    def validate(self, folds: Sequence[int]) -> list[np.ndarray]:
        """Run the whole stack on each fold's validation rows, which is cheap on an accelerator."""
        feed, weights = self._feed, self._state.final_weights
        folds = [0] * len(folds) if feed.shares_validation else folds
        outputs = {fold: self._forward(weights, *feed.validation(fold)) for fold in set(folds)}
        return [outputs[fold][i] for i, fold in enumerate(folds)]

    def weights(self, i: int) -> Weights:
        return self._slice(self._state.final_weights, i)

    def state(self, i: int) -> State:
        return self._slice(self._state, i)

    @staticmethod
    def _slice(tree: Any, i: int) -> Any:
        # JAX keeps an array's host copy, so the stack crosses from the device once an epoch.
        return jax.tree.map(lambda stack: np.array(np.asarray(stack)[i]), tree)
