"""A network's weights as plain named arrays."""

from typing import Any, NamedTuple

Arrays = dict[str, Any]  # Keyed by names such as hidden.0.dense.kernel, on the host or on a device.


class Weights(NamedTuple):
    """All the arrays of one network."""

    params: Arrays
    batch_stats: Arrays  # Also any other array that no gradient changes, such as bin edges.


def from_named(arrays: Arrays) -> Weights:
    """Group arrays whose names are as in a checkpoint, such as params/output.bias."""
    weights = Weights({}, {})
    for path, array in arrays.items():
        group, _, name = path.partition("/")
        getattr(weights, group)[name] = array
    return weights
