"""Converts between NNX modules and the named arrays that the engine and the checkpoints use."""

from typing import Any

import jax
from flax import nnx

from mlpx.nn.weights import Arrays, Weights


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


def named_arrays(tree: Any) -> Arrays:
    """Return a tree's leaves by their paths, such as 0/params/output.bias."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def without_keys(tree: Any) -> Any:
    """Replace JAX's random keys by their raw data, which NumPy can hold."""
    return jax.tree.map(lambda a: jax.random.key_data(a) if _is_key(a) else a, tree)


def with_keys(tree: Any, like: Any) -> Any:
    """Undo `without_keys`, given a tree of the same structure that has its keys."""
    return jax.tree.map(lambda a, b: jax.random.wrap_key_data(a) if _is_key(b) else a, tree, like)


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)
