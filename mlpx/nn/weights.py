"""A network's weights as plain named arrays."""

from typing import Any, NamedTuple

Arrays = dict[str, Any]  # Keyed by names such as hidden.0.dense.kernel, on the host or on a device.


class Weights(NamedTuple):
    """All the arrays of one network."""

    params: Arrays
    batch_stats: Arrays  # Also any other array that no gradient changes, such as bin edges.
