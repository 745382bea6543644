"""Builds an architecture's weights, and its Flax NNX module.

Flax takes a third of a second to import, and a run whose programs are stored does without it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.numpy import NUMPY, initial_arrays
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.trees import with_keys
from mlpx.nn.weights import Weights, from_named


def initial_weights(architecture: Architecture, initialiser: Initialiser, seed: int) -> Weights:
    if architecture.is_built_in:
        return from_named(initial_arrays(architecture.build(NUMPY, initialiser)))
    from mlpx.nn.backends.flax import weights_of

    return weights_of(_build(architecture, initialiser, seed))


def flax_network(architecture: Architecture, weights: Weights, *, training: bool = False) -> Any:
    """Return the `Network` as an NNX module with these weights."""
    from flax import nnx

    from mlpx.nn.backends.flax import named_variables

    graph, abstract, _ = abstract_network(architecture)
    named = weights.params | weights.batch_stats
    arrays = [named[name] for name in named_variables(abstract)]
    state = jax.tree.unflatten(jax.tree.structure(abstract), arrays)
    network = nnx.merge(graph, with_keys(state, abstract))
    network.train() if training else network.eval()
    for number, block in enumerate(network.hidden, start=1):
        if number in architecture.model.freeze:
            block.eval()  # A frozen block's batch norm uses its running statistics.
    return network


@functools.lru_cache(maxsize=256)
def weight_shapes(architecture: Architecture) -> Weights:
    """Return stand-ins for the weights, which have their shapes and take no memory."""
    if architecture.is_built_in:
        return from_named(initial_arrays(architecture.build(NUMPY)))
    return abstract_network(architecture)[2]


def count_parameters(architecture: Architecture) -> int:
    return sum(array.size for array in weight_shapes(architecture).params.values())


def _build(architecture: Architecture, initialiser: Initialiser, seed: int = 0) -> Any:
    """Build the network. `seed` is for a user's block, which draws from Flax's random streams."""
    from flax import nnx

    from mlpx.nn.backends.flax import FLAX_BACKEND

    rngs = None if architecture.block in BLOCKS.values() else nnx.Rngs(seed)
    return architecture.build(FLAX_BACKEND, initialiser, rngs)


@functools.lru_cache(maxsize=256)
def abstract_network(architecture: Architecture) -> tuple[Any, Any, Weights]:
    """Return the network's graph, and its variables' shapes as an NNX state and as `Weights`."""
    from flax import nnx

    from mlpx.nn.backends.flax import weights_of

    graphs = []

    def variables() -> tuple[nnx.State, Weights]:
        network = _build(architecture, Initialiser(zeros=jnp.zeros))
        graphs.append(nnx.graphdef(network))
        return nnx.state(network), weights_of(network)

    state, weights = jax.eval_shape(variables)
    return graphs[0], state, weights
