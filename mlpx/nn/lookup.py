"""Takes rows of a table, with a gradient that needs no scatter on an accelerator.

The gradient of a gather is a scatter. A CPU does that well. But a GPU that must repeat its bits
runs a scatter as a serial loop (https://github.com/jax-ml/jax/issues/17844).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

Table = Float[Array, "size width"]
Places = Int[Array, " places"]  # Each is a row of the table.
Taken = Float[Array, "places width"]

LARGEST_ONE_HOT = 2**20  # Places times rows. Beyond this, sorting needs less time and memory.


def take_rows(table: Table, places: Places) -> Taken:
    return jnp.take(table, places, axis=0, mode="clip")


def _forward(table: Table, places: Places) -> tuple[Taken, tuple[Table, Places]]:
    return take_rows(table, places), (table, places)


def _backward(given: tuple[Table, Places], gradient: Taken) -> tuple[Table, None]:
    table, places = given
    dense = sums_by_product if len(places) * len(table) <= LARGEST_ONE_HOT else sums_by_sorting
    on_cpu = partial(jax.ops.segment_sum, num_segments=len(table), mode="promise_in_bounds")
    elsewhere = partial(dense, size=len(table))
    return lax.platform_dependent(gradient, places, cpu=on_cpu, default=elsewhere), None


lookup = jax.custom_vjp(take_rows)
lookup.defvjp(_forward, _backward)


def sums_by_product(values: Taken, places: Places, size: int) -> Table:
    """For each row of a table, the sum of the values at that place."""
    one_hot = jax.nn.one_hot(places, size, dtype=values.dtype, axis=0)
    return jnp.matmul(one_hot, values, precision=lax.Precision.HIGHEST)


def sums_by_sorting(values: Taken, places: Places, size: int) -> Table:
    """The same, from running sums that start afresh at each place."""

    def add(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return right[0], right[1] + jnp.where((left[0] == right[0])[:, None], left[1], 0)

    order, rows = jnp.argsort(places), jnp.arange(size)
    places, sums = lax.associative_scan(add, (places[order], values[order]))
    last = jnp.searchsorted(places, rows, side="right", method="scan_unrolled") - 1
    return jnp.where((places[last] == rows)[:, None], sums[last], 0)
