"""One step of training: the loss of a batch, its gradient, and the new weights."""

from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int, Shaped

from mlpx.engine.state import Program, Traced
from mlpx.nn.backends.flax_state import weights_of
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
    network = flax_network(program.architecture, Weights(params, batch_stats), training=True)
    outputs, activations = network.with_activations(batch.numbers, batch.codes, step)
    weights = step.mask if batch.weights is None else step.mask * batch.weights
    losses = program.task.loss(outputs, batch.targets) * weights
    counted = step.mask if batch.sample_weights is None else step.mask * batch.sample_weights
    metric_terms = program.task.metric_terms(outputs, batch.targets) * counted[:, None]
    total = losses.sum() / step.rows
    total += penalty(program.architecture.model, params, activations, step.mask / step.rows)
    total += input_penalty(params, input_penalties)
    return total, (weights_of(network).batch_stats, losses, metric_terms)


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
