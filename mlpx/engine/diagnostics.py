"""Statistics for each layer at one step: norms, activation spread and dead units."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from mlpx.nn.architecture import Architecture
from mlpx.nn.blocks import Dense
from mlpx.nn.flax_network import flax_network
from mlpx.nn.inputs import Codes, Numbers
from mlpx.nn.numbering import layer_of
from mlpx.nn.weights import Arrays, Weights

# Use more than one batch, since a healthy unit may be off throughout a small one.
SAMPLE_ROWS = 256

PerLayer = Float[Any, "*steps layers"]


class LayerStatistics(NamedTuple):
    """Each layer's statistics. NaN marks one that does not apply to a layer."""

    weight_norm: PerLayer  # After the step.
    gradient_norm: PerLayer  # Before any clipping.
    update_norm: PerLayer
    activation_std: PerLayer
    dead_share: PerLayer


class Sample(NamedTuple):
    """The rows on which activations are measured."""

    numbers: Numbers
    codes: Codes
    mask: Bool[Array, " batch"]  # False for padding.


def layer_statistics(
    architecture: Architecture, before: Weights, after: Weights, gradients: Arrays, sample: Sample
) -> LayerStatistics:
    model = architecture.model

    def norms(arrays: Arrays) -> Array:
        layers = [
            [array for name, array in arrays.items() if layer_of(name, model) == number]
            for number in range(1, len(model.hidden) + 2)
        ]
        return jnp.array([optax.tree.norm(layer) if layer else jnp.nan for layer in layers])

    updates = {name: array - before.params[name] for name, array in after.params.items()}
    spreads, dead = _activity(architecture, after, sample)
    return LayerStatistics(norms(after.params), norms(gradients), norms(updates), spreads, dead)


def _activity(architecture: Architecture, weights: Weights, sample: Sample) -> tuple[Array, Array]:
    """Measure activations without dropout. A unit is dead if it is constant over the rows."""
    network, rows = flax_network(architecture, weights), sample.mask[:, None]
    x, spreads, dead = network.inputs(sample.numbers, sample.codes), [], []
    for block in network.hidden:
        # Skip any residual connection, which would hide dead units.
        units = Dense.__call__(block, x) if isinstance(block, Dense) else block(x)
        dead.append((units == units[:1]).all(0, where=rows).mean())
        x = block(x)
        spreads.append(x.std(where=rows))
    return jnp.array([*spreads, network.output(x).std(where=rows)]), jnp.array([*dead, jnp.nan])
