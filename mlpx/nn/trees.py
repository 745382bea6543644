"""Names the arrays of a JAX tree, and makes its random keys storable."""

from typing import Any

import jax

from mlpx.nn.weights import Arrays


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
