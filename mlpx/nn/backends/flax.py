"""The Flax back end, which trains: each module is an NNX module that holds its parameters."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array

from mlpx.nn.backends.numpy import NORM_EPSILON, Backend, Class, bound_class
from mlpx.nn.lookup import take_rows
from mlpx.nn.trees import without_keys
from mlpx.nn.weights import Weights

NORM_MOMENTUM = 0.9
# This replaces `nnx.Rngs`: NumPy draws our weights, and making a JAX key would compile a program.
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
        if kind == "rms":
            return nnx.RMSNorm(width, **shared)
        if kind == "layer":
            return nnx.LayerNorm(width, use_fast_variance=False, **shared)
        return nnx.BatchNorm(width, use_running_average=True, momentum=NORM_MOMENTUM, **shared)

    def embedding(self, table: Any) -> Any:
        return nnx.Embed(*table.shape, embedding_init=lambda *_: table, rngs=NO_KEYS)


FLAX_BACKEND = FlaxBackend()


def product(x: Array, kernel: Array, axes: Any, *, precision: Any, **_: Any) -> Array:
    """Compute `lax.dot_general` with its factors in `precision`, and its sums in float32."""
    if precision == "float32":
        # By default, a recent GPU would round the factors to TF32's ten bits.
        return lax.dot_general(x, kernel, axes, precision=lax.Precision.HIGHEST)
    factors = x.astype(precision), kernel.astype(precision)
    return lax.dot_general(*factors, axes, preferred_element_type=jnp.float32)


def named_variables(state: nnx.State) -> dict[str, nnx.Variable[Any]]:
    """Return a state's variables by name, in the order of its leaves."""
    found = jax.tree.leaves_with_path(state, is_leaf=lambda x: isinstance(x, nnx.Variable))
    return {jax.tree_util.keystr(path, simple=True, separator="."): v for path, v in found}


def weights_of(network: nnx.Module) -> Weights:
    weights = Weights({}, {})
    for name, variable in named_variables(nnx.state(network)).items():
        arrays = weights.params if isinstance(variable, nnx.Param) else weights.batch_stats
        arrays[name] = without_keys(variable.get_value())
    return weights


class Ensemble(nnx.Module):
    """Several networks, which are called as one."""

    def __init__(
        self, members: Sequence[Any], shares: Sequence[float], combine: Callable[..., Array]
    ) -> None:
        self.members, self.shares, self.combine = nnx.List(members), tuple(shares), combine

    def __call__(self, numbers: Any, codes: Any = None) -> Array:
        each = jnp.stack([member(numbers, codes) for member in self.members])
        return self.combine(each, np.array(self.shares))
