"""The Flax back end, which trains: each module is an NNX module that holds its parameters."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array

from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax_state import named_variables, weights_of, with_keys
from mlpx.nn.backends.numpy import NORM_EPSILON, Backend, Class, bound_class
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Codes, Numbers
from mlpx.nn.lookup import take_rows
from mlpx.nn.weights import Weights

NORM_MOMENTUM = 0.9
# In place of `nnx.Rngs`. NumPy draws our layers' weights, and making a key would compile a program.
NO_KEYS: Any = SimpleNamespace(params=lambda: None)


class Constant(nnx.Variable[Any]):
    """An array that is fitted to the data at the start, and never changes."""


class FlaxBackend(Backend):
    """JAX's operations, and Flax's layers."""

    namespace = jnp
    relu: Any = staticmethod(jax.nn.relu)
    sigmoid: Any = staticmethod(jax.nn.sigmoid)
    softplus: Any = staticmethod(jax.nn.softplus)
    erf: Any = staticmethod(jax.lax.erf)
    log_softmax: Any = staticmethod(jax.nn.log_softmax)
    take_rows: Any = staticmethod(take_rows)
    param: Any = staticmethod(nnx.Param)
    constant: Any = staticmethod(Constant)
    module_list: Any = staticmethod(nnx.List)

    default_matmul_precision: Any = staticmethod(jax.default_matmul_precision)

    def as_floats(self, numbers: Any) -> Any:
        return super().as_floats(jnp.asarray(numbers))

    def product_over_bins(self, kernel: Any, positions: Any, precision: str) -> Any:
        return product(kernel, positions, (((1,), (1,)), ((0,), (0,))), precision=precision)

    def normalise(self, norm: Any, x: Any, step: Any) -> Any:
        if isinstance(norm, nnx.BatchNorm) and step and not norm.use_running_average:
            return step.batch_norm(norm, x)
        return norm(x)

    def bind(self, module: Class) -> Class:
        return bound_class(module, self, (nnx.Module,))

    def linear(self, kernel: Any, bias: Any, precision: str) -> Any:
        return nnx.Linear(
            *kernel.shape,
            use_bias=bias is not None,
            kernel_init=lambda *_: kernel,
            bias_init=lambda *_: bias,
            precision=precision,
            dot_general=product,
            rngs=NO_KEYS,
        )

    def norm(self, kind: str, width: int) -> Any:
        shared: dict[str, Any] = {"epsilon": NORM_EPSILON, "rngs": NO_KEYS}
        if kind == "layer":
            return nnx.LayerNorm(width, use_fast_variance=False, **shared)
        return nnx.BatchNorm(width, use_running_average=True, momentum=NORM_MOMENTUM, **shared)

    def embedding(self, table: Any) -> Any:
        return nnx.Embed(*table.shape, embedding_init=lambda *_: table, rngs=NO_KEYS)


FLAX_BACKEND = FlaxBackend()


def initial_weights(architecture: Architecture, initialiser: Initialiser, seed: int) -> Weights:
    return weights_of(_build(architecture, initialiser, seed))


def flax_network(architecture: Architecture, weights: Weights, *, training: bool = False) -> Any:
    """A `Network` that is an NNX module, with these weights."""
    graph, abstract, _ = _abstract(architecture)
    named = weights.params | weights.batch_stats
    arrays = [named[name] for name in named_variables(abstract)]
    state = jax.tree.unflatten(jax.tree.structure(abstract), arrays)
    network = nnx.merge(graph, with_keys(state, abstract))
    network.train() if training else network.eval()
    for number, block in enumerate(network.hidden, start=1):
        if number in architecture.model.freeze:
            block.eval()  # Its batch norm goes by the running statistics.
    return network


def weight_shapes(architecture: Architecture) -> Weights:
    return _abstract(architecture)[2]


def count_parameters(architecture: Architecture) -> int:
    return sum(array.size for array in weight_shapes(architecture).params.values())


def _build(architecture: Architecture, initialiser: Initialiser, seed: int = 0) -> Any:
    """`seed` is for a block of the user's, which draws from Flax's random streams."""
    rngs = None if architecture.block in BLOCKS.values() else nnx.Rngs(seed)
    return architecture.build(FLAX_BACKEND, initialiser, rngs)


@functools.lru_cache(maxsize=256)
def _abstract(architecture: Architecture) -> tuple[nnx.GraphDef[Any], nnx.State, Weights]:
    """The network's graph, and its variables' shapes as Flax and as the engine hold them."""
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


def product(x: Array, kernel: Array, axes: Any, *, precision: Any, **_: Any) -> Array:
    """`lax.dot_general`, with the factors in the `precision` named. The sums are float32."""
    if precision == "float32":
        # Left to itself, a recent GPU would round the factors to ten bits.
        return lax.dot_general(x, kernel, axes, precision=lax.Precision.HIGHEST)
    factors = x.astype(precision), kernel.astype(precision)
    return lax.dot_general(*factors, axes, preferred_element_type=jnp.float32)
