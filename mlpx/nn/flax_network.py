"""Builds an architecture as a Flax NNX module, and finds its weights' shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import FLAX_BACKEND
from mlpx.nn.backends.flax_state import named_variables, weights_of, with_keys
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Codes, Numbers
from mlpx.nn.weights import Weights


def initial_weights(architecture: Architecture, initialiser: Initialiser, seed: int) -> Weights:
    return weights_of(_build(architecture, initialiser, seed))


def flax_network(architecture: Architecture, weights: Weights, *, training: bool = False) -> Any:
    """Return the `Network` as an NNX module with these weights."""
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


def weight_shapes(architecture: Architecture) -> Weights:
    return abstract_network(architecture)[2]


def count_parameters(architecture: Architecture) -> int:
    return sum(array.size for array in weight_shapes(architecture).params.values())


def _build(architecture: Architecture, initialiser: Initialiser, seed: int = 0) -> Any:
    """Build the network. `seed` is for a user's block, which draws from Flax's random streams."""
    rngs = None if architecture.block in BLOCKS.values() else nnx.Rngs(seed)
    return architecture.build(FLAX_BACKEND, initialiser, rngs)


@functools.lru_cache(maxsize=256)
def abstract_network(architecture: Architecture) -> tuple[nnx.GraphDef[Any], nnx.State, Weights]:
    """Return the network's graph, and its variables' shapes as an NNX state and as `Weights`."""
    graphs = []

    def variables() -> tuple[nnx.State, Weights]:
        network = _build(architecture, Initialiser(zeros=jnp.zeros))
        graphs.append(nnx.graphdef(network))
        return nnx.state(network), weights_of(network)

    state, weights = jax.eval_shape(variables)
    return graphs[0], state, weights


class Ensemble(nnx.Module):
    """Several networks, which are called as one."""

    def __init__(
        self, members: Sequence[Any], shares: Sequence[float], combine: Callable[..., Array]
    ) -> None:
        self.members, self.shares, self.combine = nnx.List(members), tuple(shares), combine

    def __call__(self, numbers: Numbers, codes: Codes | None = None) -> Array:
        each = jnp.stack([member(numbers, codes) for member in self.members])
        return self.combine(each, np.array(self.shares))
