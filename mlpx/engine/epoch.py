"""The one engine: a scan over an epoch's batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int

from mlpx.engine.diagnostics import SAMPLE_ROWS, LayerFigures, Sample, layer_figures
from mlpx.engine.schedules import rate_shares
from mlpx.engine.state import Program, State, Traced
from mlpx.engine.step import Examples, Update, update
from mlpx.nn.dropout import fold_in
from mlpx.nn.numbering import unfrozen
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Arrays, Weights


class Lines(NamedTuple):
    """Which lines of an order are taken, and which are diagnosed.

    A stack shares all but `own`. Under vmap, a choice for each network would run both its branches.
    """

    taken: Int[Any, ""] | None = None  # The first so many, where a budget may end the epoch.
    own: Int[Any, ""] | None = None  # In a stack, a network may have fewer steps left than that.
    diagnosed: Bool[Any, " steps"] | None = None


ALL_LINES = Lines()


class StepLog(NamedTuple):
    """Figures for single steps."""

    loss: Float[Any, " steps"]  # The mean over the step's batch.
    learning_rate: Float[Any, " steps"]
    layers: LayerFigures | None


class Totals(NamedTuple):
    """What a pass over training rows reports."""

    loss: Float[Any, ""]  # Summed over the rows.
    tally: Float[Any, " tallies"]  # Likewise; see Task.tally.
    learning_rate: Float[Any, ""]  # At the last step.
    weight_norm: Float[Any, ""]  # Of all the parameters, which shows divergence.
    log: StepLog | None


class _Carried(NamedTuple):
    """What each step hands to the next."""

    weights: Weights
    optimizer: Any
    average: Arrays
    losses: Float[Array, " batch"]
    tally: Float[Array, "batch tallies"]
    log: StepLog | None


class _Line(NamedTuple):
    """What one step is given."""

    chosen: Any  # Row numbers.
    mask: Any
    rate: Any
    key: Any
    averaging_rate: Any
    place: Any  # In the order, if there is a log.


_Step = Callable[[_Carried, _Line], _Carried]


def train_rows(
    program: Program,
    by_row: NamedSharding | None,
    state: State,
    traced: Traced,
    rows: Examples,
    order: Int[Array, "steps batch"],
    lines: Lines = ALL_LINES,
) -> tuple[State, Totals]:
    """Take a step for each line of `order`, which holds row numbers, and -1 as padding."""
    architecture, optimizer = program.architecture, program.optimizer
    steps = state.step + jnp.arange(len(order), dtype=jnp.int32)
    counts = steps.astype(jnp.float32)
    shares = rate_shares(optimizer.schedule, optimizer.config, counts, traced.steps)
    rates, keys = traced.rates.learning_rate * shares, fold_in(traced.dropout_key, steps)
    # The average's span grows to its full length, so that it soon forgets the first weights.
    averaging_rates = 1 / jnp.clip(optimizer.config.averaging * traced.steps, 1, 1 + counts / 4)
    # Padding counts in no loss, but a user's batch norm sees it. So it is the first batch's rows.
    masks, chosen = (order >= 0).astype(jnp.float32), jnp.where(order < 0, order[:1], order)
    batch_size = (order[0] >= 0).sum()

    def updated(carried: _Carried, line: _Line) -> Update:
        chosen, mask = line.chosen, line.mask
        if by_row:
            chosen, mask = lax.with_sharding_constraint((chosen, mask), by_row)
        step = TrainingStep(mask, batch_size, traced.dropout_rates, line.key)
        now = traced._replace(rates=traced.rates._replace(learning_rate=line.rate))
        return update(program, carried.weights, carried.optimizer, _take(rows, chosen), step, now)

    def take_step(carried: _Carried, line: _Line) -> _Carried:
        done, log, average = updated(carried, line), carried.log, carried.average
        if log:
            loss = done.losses.sum() / jnp.maximum(line.mask.sum(), 1)
            log = log._replace(loss=_with_line(log.loss, loss, line.place))
        if average:
            newest = unfrozen(done.weights.params, architecture.model)
            average = optax.incremental_update(newest, average, line.averaging_rate)
        sums = carried.losses + done.losses, carried.tally + done.tally
        return _Carried(done.weights, done.optimizer, average, *sums, log)

    def diagnose(carried: _Carried, line: _Line) -> _Carried:
        """Work a step out once more. Reading the real one's gradients could change its bits."""
        assert carried.log
        done, first = updated(carried, line), order.reshape(-1)[:SAMPLE_ROWS]
        sample = Sample(*_take(rows, first)[:2], first >= 0)
        figures = layer_figures(architecture, carried.weights, done.weights, done.gradients, sample)
        layers = jax.tree.map(partial(_with_line, place=line.place), carried.log.layers, figures)
        return carried._replace(log=carried.log._replace(layers=layers))

    # Sums are kept for each place in the batch, which saves two reductions in every step.
    places, tallies = order.shape[1], (rows.targets.shape[1:] or (1,))[0]
    log = _blank_log(program, rates) if program.logs else None
    sums = jnp.zeros(places, jnp.float32), jnp.zeros((places, tallies), jnp.float32)
    start = _Carried(*state[:3], *sums, log)
    given = _Line(chosen, masks, rates, keys, averaging_rates, log and jnp.arange(len(order)))
    end = _repeat(take_step, diagnose, start, given, lines)
    taken = next(count for count in (lines.own, lines.taken, len(order)) if count is not None)
    norm = optax.tree.norm(end.weights.params)
    totals = Totals(end.losses.sum(), end.tally.sum(0), rates[taken - 1], norm, end.log)
    return State(end.weights, end.optimizer, end.average, state.step + taken), totals


def _repeat(step: _Step, diagnose: _Step, start: _Carried, given: _Line, lines: Lines) -> _Carried:
    """A scan over `given`, which may end early, and may pause to diagnose a line."""
    if lines.taken is None and lines.diagnosed is None:
        return lax.scan(lambda carried, line: (step(carried, line), None), start, given)[0]
    end = len(given.rate) if lines.taken is None else lines.taken
    own, marked = lines.own, lines.diagnosed

    def line(n: Array) -> _Line:
        return jax.tree.map(lambda array: array[n], given)

    def one(n: Array, before: _Carried) -> _Carried:
        after = step(before, line(n))
        return after if own is None else jax.tree.map(partial(jnp.where, n < own), after, before)

    if marked is None:
        return lax.fori_loop(0, end, one, start)

    # A branch in every step would make XLA copy the weights in every step.
    def to_next_mark(at: tuple[Array, _Carried]) -> tuple[Array, _Carried]:
        (n, carried), places = at, jnp.arange(len(marked), dtype=jnp.int32)
        carried = lax.cond(marked[n], diagnose, lambda same, _: same, carried, line(n))
        stop = jnp.minimum(jnp.where(marked & (places > n), places, end).min(), end)
        return stop, lax.fori_loop(n, stop, one, carried)

    return lax.while_loop(lambda at: at[0] < end, to_next_mark, (jnp.int32(0), start))[1]


def _take(rows: Examples, chosen: Int[Array, " batch"]) -> Examples:
    return jax.tree.map(lambda column: column.take(chosen, axis=0, mode="clip"), rows)


def _with_line(table: Array, line: Array, place: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, line.astype(table.dtype), place, 0)


def _blank_log(program: Program, rates: Float[Array, " steps"]) -> StepLog:
    blank = jnp.zeros((len(rates), len(program.architecture.model.hidden) + 1), jnp.float32)
    layers = LayerFigures(*[blank] * len(LayerFigures._fields)) if program.diagnoses else None
    return StepLog(jnp.zeros_like(rates), rates, layers)
