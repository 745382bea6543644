"""The one engine: a scan over an epoch's batches, and the forward pass that scores rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import NamedSharding

from mlpx.learn.dropout import fold_in
from mlpx.learn.layers import Training
from mlpx.learn.network import Architecture, Arrays, Weights, constrain, penalty, weights_of
from mlpx.learn.optimizers import schedule, update
from mlpx.learn.state import Program, State, Traced
from mlpx.learn.tasks import Objective


class Examples(NamedTuple):
    numbers: Any  # row, number
    codes: Any  # row, categorical column
    targets: Any  # A class for each row, or: row, target
    weights: Any  # A weight for each row, or None


class Totals(NamedTuple):
    """What a pass over training rows reports."""

    loss: Any  # Summed over the rows.
    tally: Any  # Likewise; see Objective.tally.
    learning_rate: Any  # At the last step.
    size: Any  # The length of all the weights, which shows divergence.


def batch_loss(
    learnt: Arrays, fixed: Arrays, program: Program, batch: Examples, training: Training
) -> tuple[Array, tuple[Arrays, Array, Array]]:
    """What a step minimises; also the new fixed arrays, and each row's loss and tally."""
    network = program.architecture.network(Weights(learnt, fixed))
    raw, activations = network(batch.numbers, batch.codes, training)
    estimates, real = program.objective.estimates(raw), training.real
    weights = real if batch.weights is None else real * batch.weights
    losses = program.objective.losses(estimates, batch.targets) * weights
    tally = program.objective.tally(estimates, batch.targets) * real[:, None]
    total = losses.sum() / real.sum()
    total += penalty(program.architecture.model, learnt, activations, real)
    return total, (weights_of(network).fixed, losses, tally)


def train_rows(
    program: Program,
    by_row: NamedSharding | None,
    state: State,
    traced: Traced,
    rows: Examples,
    order: Array,
) -> tuple[State, Totals]:
    """Take a step for each line of `order`, which holds row numbers, and -1 as padding."""
    model = program.architecture.model
    steps = state.step + jnp.arange(len(order))
    rates = traced.learning_rate * schedule(program.optimizer, steps * 1.0, traced.steps)
    full = (order[0] >= 0).sum()
    keys = fold_in(traced.dropout_key, steps)
    # The average's span grows to its full length, so that it soon forgets the first weights.
    pulls = 1 / jnp.clip(program.optimizer.averaging * traced.steps, 1, 1 + steps / 4)

    def step(carried: Any, given: tuple[Array, ...]) -> tuple[Any, None]:
        (learnt, fixed), optimizer, average, loss_sums, tally_sums = carried
        chosen, rate, key, pull = given
        if by_row:
            chosen = lax.with_sharding_constraint(chosen, by_row)
        batch = jax.tree.map(lambda column: column.take(chosen, axis=0, mode="clip"), rows)
        training = Training((chosen >= 0).astype(jnp.float32), full, traced.dropout_rates, key)
        gradients, (fixed, losses, tally) = jax.grad(batch_loss, has_aux=True)(
            learnt, fixed, program, batch, training
        )
        learnt, optimizer = update(
            program.optimizer, model, learnt, gradients, optimizer, rate, traced.weight_decay
        )
        weights = Weights(constrain(model, learnt), fixed)
        average = {name: a + pull * (weights.learnt[name] - a) for name, a in average.items()}
        return (weights, optimizer, average, loss_sums + losses, tally_sums + tally), None

    # Sums are kept for each place in the batch, which saves two reductions in every step.
    places, tallies = order.shape[1], (rows.targets.shape[1:] or (1,))[0]
    start = *state[:3], jnp.zeros(places), jnp.zeros((places, tallies))
    (weights, optimizer, average, losses, tally), _ = lax.scan(
        step, start, (order, rates, keys, pulls)
    )
    size = jnp.sqrt(sum((array**2).sum() for array in weights.learnt.values()))
    totals = Totals(losses.sum(), tally.sum(0), rates[-1], size)
    return State(weights, optimizer, average, state.step + len(order)), totals


def estimate_rows(
    architecture: Architecture, objective: Objective, weights: Weights, numbers: Array, codes: Array
) -> Array:
    raw, _ = architecture.network(weights)(numbers, codes)
    return objective.estimates(raw)
