"""The one engine: a scan over an epoch's batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int, Shaped

from mlpx.engine.diagnostics import SAMPLE_ROWS, LayerFigures, Sample, layer_figures
from mlpx.engine.schedules import rate_shares
from mlpx.engine.state import Program, State, Traced
from mlpx.model.dropout import fold_in
from mlpx.model.layers import TrainingStep
from mlpx.model.numbering import unfrozen
from mlpx.model.regularisers import constrain, input_penalty, penalty
from mlpx.model.weights import Arrays, Weights, weights_of


class Examples(NamedTuple):
    """The rows that a network trains on: all of them, a block, or a batch."""

    numbers: Shaped[Any, "rows numbers"]
    codes: Int[Any, "rows categories"]
    targets: Shaped[Any, "rows ..."]
    weights: Float[Any, " rows"] | None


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


class Update(NamedTuple):
    """What one step gives."""

    weights: Weights
    optimizer: Any
    gradients: Arrays
    losses: Float[Array, " batch"]
    tally: Float[Array, "batch tallies"]


class _Carried(NamedTuple):
    """What each step hands to the next."""

    weights: Weights
    optimizer: Any
    average: Arrays
    losses: Float[Array, " batch"]
    tally: Float[Array, "batch tallies"]
    log: StepLog | None


def batch_loss(
    params: Arrays,
    batch_stats: Arrays,
    program: Program,
    batch: Examples,
    step: TrainingStep,
    input_penalties: Float[Array, "3"],
) -> tuple[Float[Array, ""], tuple[Arrays, Float[Array, " batch"], Float[Array, "batch tallies"]]]:
    """What a step minimises; also the new batch statistics, and each row's loss and tally."""
    network = program.architecture.network(Weights(params, batch_stats), training=True)
    estimates, activations = network.with_activations(batch.numbers, batch.codes, step)
    weights = step.mask if batch.weights is None else step.mask * batch.weights
    losses = program.task.loss(estimates, batch.targets) * weights
    tally = program.task.tally(estimates, batch.targets) * (weights > 0)[:, None]
    total = losses.sum() / step.rows
    total += penalty(program.architecture.model, params, activations, step.mask / step.rows)
    total += input_penalty(params, input_penalties)
    return total, (weights_of(network).batch_stats, losses, tally)


def update(
    program: Program,
    weights: Weights,
    optimizer_state: Any,
    batch: Examples,
    step: TrainingStep,
    traced: Traced,
) -> Update:
    """One step, at the rates in `traced`. Frozen layers reach neither optimizer nor constraints."""
    model = program.architecture.model

    def loss(params: Arrays) -> Any:
        given = program, batch, step, traced.input_penalties
        return batch_loss(weights.params | params, weights.batch_stats, *given)

    params = unfrozen(weights.params, model)
    gradients, (batch_stats, losses, tally) = jax.grad(loss, has_aux=True)(params)
    params, optimizer_state = program.optimizer.step(
        params, gradients, optimizer_state, traced.rates
    )
    weights = Weights(
        weights.params | constrain(model, params),
        weights.batch_stats | unfrozen(batch_stats, model),
    )
    return Update(weights, optimizer_state, gradients, losses, tally)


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

    def take_step(carried: _Carried, given: Any) -> _Carried:
        chosen, mask, rate, key, averaging_rate, place = given
        if by_row:
            chosen, mask = lax.with_sharding_constraint((chosen, mask), by_row)
        batch = _take(rows, chosen)
        step = TrainingStep(mask, batch_size, traced.dropout_rates, key)
        now = traced._replace(rates=traced.rates._replace(learning_rate=rate))
        arguments = program, carried.weights, carried.optimizer, batch, step, now
        done, log, average = update(*arguments), carried.log, carried.average
        if log:
            log = log._replace(loss=_with_line(log.loss, done.losses.sum() / step.rows, place))
        if log and lines.diagnosed is not None:
            # The step is worked out a second time. To read its gradients would change how XLA
            # compiles it, and so its last bits, and would slow the steps that are not diagnosed.
            def diagnose(table: LayerFigures) -> LayerFigures:
                again, first = update(*arguments), order.reshape(-1)[:SAMPLE_ROWS]
                sample = Sample(*_take(rows, first)[:2], first >= 0)
                figures = layer_figures(
                    architecture, carried.weights, again.weights, again.gradients, sample
                )
                return jax.tree.map(
                    lambda *pair: _with_line(pair[0], pair[1], place), table, figures
                )

            layers = lax.cond(lines.diagnosed[place], diagnose, lambda table: table, log.layers)
            log = log._replace(layers=layers)
        if average:
            newest = unfrozen(done.weights.params, architecture.model)
            average = optax.incremental_update(newest, average, averaging_rate)
        sums = carried.losses + done.losses, carried.tally + done.tally
        return _Carried(done.weights, done.optimizer, average, *sums, log)

    # Sums are kept for each place in the batch, which saves two reductions in every step.
    places, tallies = order.shape[1], (rows.targets.shape[1:] or (1,))[0]
    log = _blank_log(program, rates) if program.logs else None
    sums = jnp.zeros(places, jnp.float32), jnp.zeros((places, tallies), jnp.float32)
    start = _Carried(*state[:3], *sums, log)
    given = chosen, masks, rates, keys, averaging_rates, log and jnp.arange(len(order))
    end, taken = _repeat(take_step, start, given, lines)
    norm = optax.tree.norm(end.weights.params)
    totals = Totals(end.losses.sum(), end.tally.sum(0), rates[taken - 1], norm, end.log)
    return State(end.weights, end.optimizer, end.average, state.step + taken), totals


def _repeat(
    step: Callable[[_Carried, Any], _Carried], start: _Carried, given: Any, lines: Lines
) -> tuple[_Carried, Any]:
    """Scan over `given`, or over its first lines. Also give how many steps that took."""
    if lines.taken is None:
        return lax.scan(lambda *both: (step(*both), None), start, given)[0], len(given[0])

    def one(n: Array, before: _Carried) -> _Carried:
        after, own = step(before, jax.tree.map(lambda a: a[n], given)), lines.own
        if own is None:
            return after
        return jax.tree.map(lambda new, old: jnp.where(n < own, new, old), after, before)

    return lax.fori_loop(
        0, lines.taken, one, start
    ), lines.taken if lines.own is None else lines.own


def _take(rows: Examples, chosen: Int[Array, " batch"]) -> Examples:
    return jax.tree.map(lambda column: column.take(chosen, axis=0, mode="clip"), rows)


def _with_line(table: Array, line: Array, place: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, line.astype(table.dtype), place, 0)


def _blank_log(program: Program, rates: Float[Array, " steps"]) -> StepLog:
    blank = jnp.zeros((len(rates), len(program.architecture.model.hidden) + 1), jnp.float32)
    layers = LayerFigures(*[blank] * len(LayerFigures._fields)) if program.diagnoses else None
    return StepLog(jnp.zeros_like(rates), rates, layers)
