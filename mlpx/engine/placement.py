"""Where several networks train side by side: each by itself in a thread, or stacked under vmap.

A network here is an ensemble's member or a sweep's trial. Both ways run the same engine.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import jax
import numpy as np

from mlpx.engine.compiler import Compiled, compiled
from mlpx.engine.epoch import Lines, Totals, train_rows
from mlpx.engine.feed import Feed
from mlpx.engine.forward import ForwardPass
from mlpx.engine.state import Program, State, Traced
from mlpx.engine.step import Examples
from mlpx.engine.xla_options import training_options
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import weight_shapes
from mlpx.nn.weights import Weights

Mapper = Callable[[Callable[[int], Any], range], Iterable[Any]]
Each = Sequence[np.ndarray]  # An array for each network.

# Of the arguments of `train_rows`, from the state on.
STACKED_AXES: tuple[Any, ...] = (0, 0, None, 0, Lines(None, 0, None))


def _compiled_epoch(
    program: Program, feed: Feed, stacked: tuple[int | None, ...] | None = None
) -> Compiled:
    devices, constants = feed.devices, (program, feed.devices.by_row)
    options = training_options(devices.platform, program.architecture, feed.batch_size)
    return compiled(
        train_rows, constants, devices.everywhere, options, stacked=stacked, donate=True
    )


def _shapes(rows: Examples, order: np.ndarray) -> tuple[Any, ...]:
    return order.shape, len(rows.numbers), rows.numbers.dtype, rows.weights is None


def _lines(program: Program, order: np.ndarray, taken: int, logged: np.ndarray) -> Lines:
    return Lines(
        taken=np.int32(taken) if program.has_budget else None,
        diagnosed=np.isin(np.arange(len(order)), logged) if program.diagnoses else None,
    )


def _to_host(tree: Any) -> Any:
    """A copy: the next epoch reuses the device's buffers."""
    return jax.tree.map(np.array, tree)


def compile_validation(architecture: Architecture, feed: Feed) -> None:
    """Run one chunk through blank weights, so that the first validation finds its program ready."""
    weights = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), weight_shapes(architecture))
    pieces, rows = feed.validation(0)
    ForwardPass(architecture, feed.devices)(feed.devices.put(weights), islice(pieces, 1), rows)


class Threaded:
    """For a CPU, where stacking gains nothing and threads do."""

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
        self._program, self._feed, self._map = program, feed, mapper

    def train(self, rows: Examples, orders: Each, taken: list[int], logged: Each) -> list[Totals]:
        """For each network: its order, how many lines it takes, and which lines are logged."""

        def one(i: int) -> Totals:
            lines = _lines(self._program, orders[i], taken[i], logged[i])
            arguments = self._states[i], self._traced[i], rows, orders[i], lines
            self._states[i], totals = self._train(_shapes(rows, orders[i]), *arguments)
            return jax.tree.map(np.asarray, totals)

        return list(self._map(one, range(len(orders))))

    def validate(self, folds: Sequence[int]) -> list[np.ndarray]:
        def one(i: int) -> np.ndarray:
            return self._forward(self._states[i].delivered, *self._feed.validation(folds[i]))

        return list(self._map(one, range(len(folds))))

    def weights(self, i: int) -> Weights:
        return _to_host(self._states[i].delivered)

    def state(self, i: int) -> State:
        return _to_host(self._states[i])


class Stacked:
    """For an accelerator, which one small network would leave idle."""

    def __init__(
        self, program: Program, states: Sequence[State], traced: Sequence[Traced], feed: Feed
    ) -> None:
        devices, self._train = feed.devices, _compiled_epoch(program, feed, STACKED_AXES)
        self._forward = ForwardPass(program.architecture, devices, len(states))
        stacks = jax.tree.map(lambda *arrays: np.stack(arrays), *zip(states, traced, strict=True))
        self._state, self._traced = devices.put(stacks)
        self._program, self._feed = program, feed

    def train(self, rows: Examples, orders: Each, taken: list[int], logged: Each) -> list[Totals]:
        order = np.stack(orders)
        lines = _lines(self._program, orders[0], max(taken), np.concatenate(logged))
        if self._program.has_budget:
            lines = lines._replace(own=np.array(taken, np.int32))
        self._state, totals = self._train(
            _shapes(rows, order), self._state, self._traced, rows, order, lines
        )
        arrays, structure = jax.tree.flatten(jax.device_get(totals))
        return [jax.tree.unflatten(structure, each) for each in zip(*arrays, strict=True)]

    def validate(self, folds: Sequence[int]) -> list[np.ndarray]:
        """The whole stack runs on each fold's rows, which costs an accelerator little."""
        feed, weights = self._feed, self._state.delivered
        folds = [0] * len(folds) if feed.shares_validation else folds
        estimates = {fold: self._forward(weights, *feed.validation(fold)) for fold in set(folds)}
        return [estimates[fold][i] for i, fold in enumerate(folds)]

    def weights(self, i: int) -> Weights:
        return self._slice(self._state.delivered, i)

    def state(self, i: int) -> State:
        return self._slice(self._state, i)

    @staticmethod
    def _slice(tree: Any, i: int) -> Any:
        # JAX keeps an array's host copy, so the stack crosses from the device once an epoch.
        return jax.tree.map(lambda stack: np.array(np.asarray(stack)[i]), tree)
