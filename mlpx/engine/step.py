"""One step of training: the loss of a batch, its gradient, and the new weights."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from mlpx.engine.hooks import (
    MIXUP,
    OBJECTIVE,
    Batch,
    Hooks,
    as_floats,
    random_key,
    training_network,
)
from mlpx.engine.state import Program, Traced
from mlpx.nn.flax_network import flax_network
from mlpx.nn.numbering import unfrozen
from mlpx.nn.regularisers import constrain, input_penalty, penalty
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Arrays, Weights


class Examples(NamedTuple):
    """Encoded rows with their targets: a whole part, a streamed block, or a batch."""

    numbers: Shaped[Any, "rows numbers"]
    codes: Int[Any, "rows categories"]
    targets: Shaped[Any, "rows ..."]
    # The weights in the loss: sample weights times class weights.
    weights: Float[Any, " rows"] | None
    sample_weights: Float[Any, " rows"] | None = None


class Update(NamedTuple):
    """The result of one step."""

    weights: Weights
    optimizer: Any
    gradients: Arrays
    losses: Float[Array, " batch"]
    metric_terms: Float[Array, "batch terms"]


def batch_loss(
    params: Arrays,
    batch_stats: Arrays,
    program: Program,
    batch: Examples,
    step: TrainingStep,
    input_penalties: Float[Array, "3"],
) -> tuple[Float[Array, ""], tuple[Arrays, Float[Array, " batch"], Float[Array, "batch terms"]]]:
    """Return the objective, with the new batch statistics and each row's loss and metric terms."""
    from mlpx.nn.backends.flax import weights_of

    weights, task, objective = Weights(params, batch_stats), program.task, program.hooks.objective
    network = flax_network(program.architecture, weights, training=True)
    mixture = _mixture(program.hooks, batch, step)
    outputs, activations = network.with_activations(mixture[0].numbers, mixture[0].codes, step)

    def loss_and_terms(rows: Examples) -> tuple[Array, Array]:
        if objective:
            given = (
                training_network(program.architecture, weights, step),
                as_floats(Batch(*rows[:3])),
            )
            each = objective(*given, random_key(step.key, OBJECTIVE))
        else:
            each = task.loss(outputs, rows.targets)
        factors, counted = (step.mask if w is None else step.mask * w for w in rows[3:])
        return each * factors, task.metric_terms(outputs, rows.targets) * counted[:, None]

    losses, metric_terms = (
        reduce(add, each) for each in zip(*map(loss_and_terms, mixture), strict=True)
    )
    total = losses.sum() / step.rows
    total += penalty(program.architecture.model, params, activations, step.mask / step.rows)
    total += input_penalty(params, input_penalties)
    return total, (weights_of(network).batch_stats, losses, metric_terms)


def _mixture(hooks: Hooks, rows: Examples, step: TrainingStep) -> list[Examples]:
    """Return the batch to train on. With mixup, it comes once with each mixed row's targets."""
    rows = Examples(*hooks.transformed(Batch(*rows[:3]), step.key), *rows[3:])
    if not (hooks.augmentation and (alpha := hooks.augmentation.mixup)):
        return [rows]
    from scipy.special import betaincinv

    # Pick among Beta's upper quantiles, as its sampler is a loop that stalls a GPU at every step.
    shares = betaincinv(alpha, alpha, np.linspace(0.5, 1, 1024)).astype(np.float32)
    share_key, shift_key = jax.random.split(random_key(step.key, MIXUP))
    share, count = jax.random.choice(share_key, shares), len(step.mask)
    partners = (jnp.arange(count) + jax.random.randint(shift_key, (), 1, count)) % count
    others = jax.tree.map(lambda column: column[partners], rows)
    numbers = share * rows.numbers + (1 - share) * others.numbers

    def weighted(each: Examples, factor: Array) -> Examples:
        weights = (factor if w is None else factor * w for w in each[3:])
        # Categories cannot be mixed, so they come from the row with the larger share.
        return Examples(numbers, rows.codes, each.targets, *weights)

    return [weighted(rows, share), weighted(others, 1 - share)]


def running_statistics(
    program: Program, weights: Weights, batch: Examples, step: TrainingStep
) -> Arrays:
    """Return batch norm's running statistics after a forward pass that changes no parameter."""
    _, (batch_stats, *_) = batch_loss(*weights, program, batch, step, jnp.zeros(3))
    return weights.batch_stats | unfrozen(batch_stats, program.architecture.model)


def update(
    program: Program,
    weights: Weights,
    optimizer_state: Any,
    batch: Examples,
    step: TrainingStep,
    traced: Traced,
) -> Update:
    """Take one optimizer step. Frozen layers skip both the optimizer and the constraints."""
    model = program.architecture.model

    def loss(params: Arrays) -> Any:
        given = program, batch, step, traced.input_penalties
        return batch_loss(weights.params | params, weights.batch_stats, *given)

    params = unfrozen(weights.params, model)
    gradients, (batch_stats, losses, metric_terms) = jax.grad(loss, has_aux=True)(params)
    params, optimizer_state = program.optimizer.step(
        params, gradients, optimizer_state, traced.rates
    )
    weights = Weights(
        weights.params | constrain(model, params),
        weights.batch_stats | unfrozen(batch_stats, model),
    )
    return Update(weights, optimizer_state, gradients, losses, metric_terms)
