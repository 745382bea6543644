"""The one engine: a scan over an epoch's batches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import NamedSharding
from jaxtyping import Array, Float, Int, Shaped

from mlpx.engine.schedules import rate_shares
from mlpx.engine.state import Program, State, Traced
from mlpx.model.dropout import fold_in
from mlpx.model.layers import TrainingStep
from mlpx.model.regularisers import constrain, input_penalty, penalty
from mlpx.model.weights import Arrays, Weights, weights_of


class Examples(NamedTuple):
    """The rows that a network trains on: all of them, a block, or a batch."""

    numbers: Shaped[Any, "rows numbers"]
    codes: Int[Any, "rows categories"]
    targets: Shaped[Any, "rows ..."]
    weights: Float[Any, " rows"] | None


class Totals(NamedTuple):
    """What a pass over training rows reports."""

    loss: Float[Any, ""]  # Summed over the rows.
    tally: Float[Any, " tallies"]  # Likewise; see Task.tally.
    learning_rate: Float[Any, ""]  # At the last step.
    weight_norm: Float[Any, ""]  # Of all the parameters, which shows divergence.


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


def train_rows(
    program: Program,
    by_row: NamedSharding | None,
    state: State,
    traced: Traced,
    rows: Examples,
    order: Int[Array, "steps batch"],
) -> tuple[State, Totals]:
    """Take a step for each line of `order`, which holds row numbers, and -1 as padding."""
    optimizer, steps = program.optimizer, state.step + jnp.arange(len(order))
    shares = rate_shares(optimizer.schedule, optimizer.config, steps * 1.0, traced.steps)
    rates, keys = traced.rates.learning_rate * shares, fold_in(traced.dropout_key, steps)
    # The average's span grows to its full length, so that it soon forgets the first weights.
    averaging_rates = 1 / jnp.clip(optimizer.config.averaging * traced.steps, 1, 1 + steps / 4)
    # Padding counts in no loss, but a user's batch norm sees it. So it is the first batch's rows.
    masks, chosen = (order >= 0).astype(jnp.float32), jnp.where(order < 0, order[:1], order)
    batch_size = (order[0] >= 0).sum()

    def take_step(carried: Any, given: tuple[Array, ...]) -> tuple[Any, None]:
        (params, batch_stats), optimizer_state, average, loss_sums, tally_sums = carried
        chosen, mask, rate, key, averaging_rate = given
        if by_row:
            chosen, mask = lax.with_sharding_constraint((chosen, mask), by_row)
        batch = jax.tree.map(lambda column: column.take(chosen, axis=0, mode="clip"), rows)
        step = TrainingStep(mask, batch_size, traced.dropout_rates, key)
        gradients, (batch_stats, losses, tally) = jax.grad(batch_loss, has_aux=True)(
            params, batch_stats, program, batch, step, traced.input_penalties
        )
        params, optimizer_state = optimizer.step(
            params, gradients, optimizer_state, traced.rates._replace(learning_rate=rate)
        )
        weights = Weights(constrain(program.architecture.model, params), batch_stats)
        average = average and optax.incremental_update(weights.params, average, averaging_rate)
        return (weights, optimizer_state, average, loss_sums + losses, tally_sums + tally), None

    # Sums are kept for each place in the batch, which saves two reductions in every step.
    places, tallies = order.shape[1], (rows.targets.shape[1:] or (1,))[0]
    start = *state[:3], jnp.zeros(places), jnp.zeros((places, tallies))
    (weights, optimizer_state, average, losses, tally), _ = lax.scan(
        take_step, start, (chosen, masks, rates, keys, averaging_rates)
    )
    totals = Totals(losses.sum(), tally.sum(0), rates[-1], optax.tree.norm(weights.params))
    return State(weights, optimizer_state, average, state.step + len(order)), totals
