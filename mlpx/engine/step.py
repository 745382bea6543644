"""One step of training: the loss of a batch, its gradient, and the new weights."""

from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int, Shaped

from mlpx.engine.state import Program, Traced
from mlpx.nn.backends.flax import flax_network
from mlpx.nn.backends.flax_state import weights_of
from mlpx.nn.numbering import unfrozen
from mlpx.nn.regularisers import constrain, input_penalty, penalty
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Arrays, Weights


class Examples(NamedTuple):
    """The rows that a network trains on: all of them, a block, or a batch."""

    numbers: Shaped[Any, "rows numbers"]
    codes: Int[Any, "rows categories"]
    targets: Shaped[Any, "rows ..."]
    weights: Float[Any, " rows"] | None  # In the loss: sample weights times class weights.
    sample_weights: Float[Any, " rows"] | None = None


class Update(NamedTuple):
    """What one step gives."""

    weights: Weights
    optimizer: Any
    gradients: Arrays
    losses: Float[Array, " batch"]
    tally: Float[Array, "batch tallies"]


def batch_loss(
    params: Arrays,
    batch_stats: Arrays,
    program: Program,
    batch: Examples,
    step: TrainingStep,
    input_penalties: Float[Array, "3"],
) -> tuple[Float[Array, ""], tuple[Arrays, Float[Array, " batch"], Float[Array, "batch tallies"]]]:
    """What a step minimises; also the new batch statistics, and each row's loss and tally."""
    network = flax_network(program.architecture, Weights(params, batch_stats), training=True)
    estimates, activations = network.with_activations(batch.numbers, batch.codes, step)
    weights = step.mask if batch.weights is None else step.mask * batch.weights
    losses = program.task.loss(estimates, batch.targets) * weights
    counted = step.mask if batch.sample_weights is None else step.mask * batch.sample_weights
    tally = program.task.tally(estimates, batch.targets) * counted[:, None]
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
