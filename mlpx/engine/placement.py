"""Where several networks train side by side: each by itself in a thread, or stacked under vmap.

A network here is an ensemble's member or a sweep's trial. Both ways run the same engine.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from mlpx.engine.compiler import Compiled, compiled
from mlpx.engine.epoch import Examples, Totals, train_rows
from mlpx.engine.feed import Feed
from mlpx.engine.forward import ForwardPass
from mlpx.engine.state import Program, State, Traced
from mlpx.engine.xla_options import training_options
from mlpx.model.weights import Weights

Mapper = Callable[[Callable[[int], Any], range], Iterable[Any]]
Orders = Sequence[np.ndarray]  # Of rows, for each network.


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


def _diagnosed(program: Program, order: np.ndarray, logged: np.ndarray) -> np.ndarray | None:
    """One mask for a whole stack: under vmap, a mask for each network would make all steps slow."""
    return np.isin(np.arange(len(order)), logged) if program.diagnoses else None


def _to_host(tree: Any) -> Any:
    """A copy: the next epoch reuses the device's buffers."""
    return jax.tree.map(np.array, tree)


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

    def train(self, rows: Examples, orders: Orders, logged: np.ndarray) -> list[Totals]:
        """`logged` are the lines of the orders whose figures are wanted."""
        diagnosed = _diagnosed(self._program, orders[0], logged)

        def one(i: int) -> Totals:
            arguments = self._states[i], self._traced[i], rows, orders[i], diagnosed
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
        devices, self._train = feed.devices, _compiled_epoch(program, feed, (0, 0, None, 0, None))
        self._forward = ForwardPass(program.architecture, devices, len(states))
        stacks = jax.tree.map(lambda *arrays: np.stack(arrays), *zip(states, traced, strict=True))
        self._state, self._traced = devices.put(stacks)
        self._program, self._feed = program, feed

    def train(self, rows: Examples, orders: Orders, logged: np.ndarray) -> list[Totals]:
        order, diagnosed = np.stack(orders), _diagnosed(self._program, orders[0], logged)
        self._state, totals = self._train(
            _shapes(rows, order), self._state, self._traced, rows, order, diagnosed
        )
        arrays, structure = jax.tree.flatten(jax.device_get(totals))
        return [structure.unflatten(each) for each in zip(*arrays, strict=True)]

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
