"""The compiled training epoch: a scan over its batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int

from mlpx.engine.diagnostics import SAMPLE_ROWS, LayerStatistics, Sample, layer_statistics
from mlpx.engine.schedules import rate_multipliers
from mlpx.engine.state import Program, State, Traced
from mlpx.engine.step import Examples, Update, running_statistics, update
from mlpx.nn.dropout import fold_in
from mlpx.nn.numbering import unfrozen
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Arrays, Weights


class StepSelection(NamedTuple):
    """Which of the epoch's batches run, and which are diagnosed.

    Stacked networks share `taken` and `diagnosed`, because under vmap a condition for each network
    would run both branches.
    """

    taken: Int[Any, ""] | None = None  # How many steps run, if the program has a budget.
    taken_by_network: Int[Any, ""] | None = None  # A stacked network may have fewer steps left.
    diagnosed: Bool[Any, " steps"] | None = None
    skipped: Int[Any, ""] | None = None  # The batches that earlier calls have taken.


ALL_STEPS = StepSelection()
REPEATS = 1024  # The most steps that one call takes on a full batch.
# An average's batch norm statistics come from this many batches, after which 3% of the old remain.
REFRESH_BATCHES = 32


class StepLog(NamedTuple):
    """The values that are logged for each step."""

    loss: Float[Any, " steps"]  # The mean over the step's batch.
    learning_rate: Float[Any, " steps"]
    layers: LayerStatistics | None


class Totals(NamedTuple):
    """The totals of a pass over training rows."""

    loss: Float[Any, ""]  # Summed over the rows.
    metric_terms: Float[Any, " terms"]  # Summed over the rows; see `Task.metric_terms`.
    learning_rate: Float[Any, ""]  # At the last step.
    weight_norm: Float[Any, ""]  # The norm of all parameters, which reveals divergence.
    log: StepLog | None


class _Carry(NamedTuple):
    """The scan's carry."""

    weights: Weights
    optimizer: Any
    average: Arrays
    losses: Float[Array, " batch"]
    metric_terms: Float[Array, "batch terms"]
    log: StepLog | None


class _Batch(NamedTuple):
    """The inputs of one step."""

    chosen: Any  # Row numbers, or None if every step has the same rows.
    mask: Any
    rate: Any
    key: Any
    ema_rate: Any
    position: Any  # The step's position in the epoch, if there is a log.


_Step = Callable[[_Carry, _Batch], _Carry]


def most_steps(program: Program, batches: int) -> int:
    """Return how many steps one call can take. A full batch may be repeated, epoch after epoch."""
    return REPEATS if program.repeats and batches == 1 else batches


def train_rows(
    program: Program,
    batch_sharding: NamedSharding | None,
    state: State,
    traced: Traced,
    rows: Examples,
    order: Int[Array, "steps batch"],
    selection: StepSelection = ALL_STEPS,
) -> tuple[State, Totals]:
    """Take a step for each batch in `order`, which holds row numbers, with -1 as padding."""
    architecture, optimizer = program.architecture, program.optimizer
    steps = state.step + jnp.arange(most_steps(program, len(order)), dtype=jnp.int32)
    counts = steps.astype(jnp.float32)
    shares = rate_multipliers(optimizer.schedule, optimizer.config, counts, traced.steps)
    rates, keys = traced.rates.learning_rate * shares, fold_in(traced.dropout_key, steps)
    # The EMA's span grows to its full length, so that it soon forgets the initial weights.
    ema_rates = 1 / jnp.clip(optimizer.config.averaging * traced.steps, 1, 1 + counts / 4)
    # Padding adds no loss, but a user's batch norm sees it, so fill it from the first batch.
    filling = jnp.where(order[:1] < 0, order[0, 0], order[:1])
    masks, chosen = (order >= 0).astype(jnp.float32), jnp.where(order < 0, filling, order)
    batch_size = (order[0] >= 0).sum()

    def rows_of(chosen: Array, mask: Array) -> tuple[Examples, Array]:
        if batch_sharding:
            chosen, mask = lax.with_sharding_constraint((chosen, mask), batch_sharding)
        return _take(rows, chosen), mask

    full_batch = rows_of(chosen[0], masks[0]) if len(steps) > len(order) else None

    def updated(carry: _Carry, batch: _Batch) -> Update:
        examples, mask = full_batch or rows_of(batch.chosen, batch.mask)
        step = TrainingStep(mask, batch_size, traced.dropout_rates, batch.key)
        now = traced._replace(rates=traced.rates._replace(learning_rate=batch.rate))
        return update(program, carry.weights, carry.optimizer, examples, step, now)

    def take_step(carry: _Carry, batch: _Batch) -> _Carry:
        done, log, average = updated(carry, batch), carry.log, carry.average
        if log:
            loss = done.losses.sum() / jnp.maximum((masks if full_batch else batch.mask).sum(), 1)
            log = log._replace(loss=_with_row(log.loss, loss, batch.position))
        if optimizer.config.averaging:
            newest = unfrozen(done.weights.params, architecture.model)
            average = optax.incremental_update(newest, average, batch.ema_rate)
        sums = carry.losses + done.losses, carry.metric_terms + done.metric_terms
        return _Carry(done.weights, done.optimizer, average, *sums, log)

    def diagnose(carry: _Carry, batch: _Batch) -> _Carry:
        """Compute a step again for diagnostics, so that they never change the result."""
        assert carry.log
        done, first = updated(carry, batch), order.reshape(-1)[:SAMPLE_ROWS]
        sample = Sample(*_take(rows, first)[:2], first >= 0)
        figures = layer_statistics(
            architecture, carry.weights, done.weights, done.gradients, sample
        )
        layers = jax.tree.map(
            partial(_with_row, position=batch.position), carry.log.layers, figures
        )
        return carry._replace(log=carry.log._replace(layers=layers))

    # Keep a sum for each position in the batch, which saves two reductions in every step.
    positions, terms = order.shape[1], program.task.metric_term_count
    log = _blank_log(program, rates) if program.logs else None
    sums = jnp.zeros(positions, jnp.float32), jnp.zeros((positions, terms), jnp.float32)
    start = _Carry(*state[:3], *sums, log)
    each: tuple[Any, Any] = (None, None) if full_batch else (chosen, masks)
    if selection.skipped is not None:
        each = jax.tree.map(partial(jnp.roll, shift=-selection.skipped, axis=0), each)
    batches = _Batch(*each, rates, keys, ema_rates, log and jnp.arange(len(steps)))
    end = _repeat(take_step, diagnose, start, batches, selection)
    taken = next(
        count
        for count in (selection.taken_by_network, selection.taken, len(order))
        if count is not None
    )
    norm = optax.tree.norm(end.weights.params)
    totals = Totals(end.losses.sum(), end.metric_terms.sum(0), rates[taken - 1], norm, end.log)
    state = State(end.weights, end.optimizer, end.average, state.step + taken)
    if not optimizer.is_schedule_free:
        return state, totals
    trained = unfrozen(state.weights.params, architecture.model)
    average = optax.contrib.schedule_free_eval_params(end.optimizer, trained)

    def refresh(n: Array, batch_stats: Arrays) -> Arrays:
        examples, mask = rows_of(chosen[n % len(order)], masks[n % len(order)])
        step = TrainingStep(mask, batch_size, traced.dropout_rates, fold_in(traced.dropout_key, n))
        weights = Weights(state.weights.params | average, batch_stats)
        return running_statistics(program, weights, examples, step)

    # Batch norm must suit the point at which it is evaluated.
    if batch_stats := state.weights.batch_stats:
        batch_stats = lax.fori_loop(0, REFRESH_BATCHES, refresh, batch_stats)
    return state._replace(average=average | batch_stats), totals


def _repeat(
    step: _Step, diagnose: _Step, start: _Carry, batches: _Batch, selection: StepSelection
) -> _Carry:
    """Scan over `batches`. The scan may end early, and may pause to diagnose a step."""
    if selection.taken is None and selection.diagnosed is None:
        return lax.scan(lambda carry, batch: (step(carry, batch), None), start, batches)[0]
    end = len(batches.rate) if selection.taken is None else selection.taken
    taken_by_network, marked = selection.taken_by_network, selection.diagnosed

    def batch(n: Array) -> _Batch:
        return jax.tree.map(lambda array: array[n], batches)

    def one(n: Array, before: _Carry) -> _Carry:
        after = step(before, batch(n))
        return (
            after
            if taken_by_network is None
            else jax.tree.map(partial(jnp.where, n < taken_by_network), after, before)
        )

    if marked is None:
        return lax.fori_loop(0, end, one, start)

    # A branch in every step would make XLA copy the weights in every step.
    def to_next_mark(at: tuple[Array, _Carry]) -> tuple[Array, _Carry]:
        (n, carry), positions = at, jnp.arange(len(marked), dtype=jnp.int32)
        carry = lax.cond(marked[n], diagnose, lambda same, _: same, carry, batch(n))
        stop = jnp.minimum(jnp.where(marked & (positions > n), positions, end).min(), end)
        return stop, lax.fori_loop(n, stop, one, carry)

    return lax.while_loop(lambda at: at[0] < end, to_next_mark, (jnp.int32(0), start))[1]


def _take(rows: Examples, chosen: Int[Array, " batch"]) -> Examples:
    return jax.tree.map(lambda column: column.take(chosen, axis=0, mode="clip"), rows)


def _with_row(table: Array, row: Array, position: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, row.astype(table.dtype), position, 0)


def _blank_log(program: Program, rates: Float[Array, " steps"]) -> StepLog:
    blank = jnp.zeros((len(rates), len(program.architecture.model.hidden) + 1), jnp.float32)
    layers = LayerStatistics(*[blank] * len(LayerStatistics._fields)) if program.diagnoses else None
    return StepLog(jnp.zeros_like(rates), rates, layers)
