"""An embedding lookup whose gradient needs no scatter on an accelerator.

The gradient of a gather is a scatter. A CPU does that well. But in deterministic mode a GPU runs a
scatter as a serial loop (https://github.com/jax-ml/jax/issues/17844).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

Table = Float[Array, "size width"]
Positions = Int[Array, " positions"]  # Row numbers in the table.
Taken = Float[Array, "positions width"]

# Lookups times table rows. Beyond this, sorting needs less time and memory.
LARGEST_ONE_HOT = 2**20


def take_rows(table: Table, positions: Positions) -> Taken:
    return jnp.take(table, positions, axis=0, mode="clip")


def _forward(table: Table, positions: Positions) -> tuple[Taken, tuple[Table, Positions]]:
    return take_rows(table, positions), (table, positions)


def _backward(given: tuple[Table, Positions], gradient: Taken) -> tuple[Table, None]:
    table, positions = given
    dense = sums_by_product if len(positions) * len(table) <= LARGEST_ONE_HOT else sums_by_sorting
    on_cpu = partial(jax.ops.segment_sum, num_segments=len(table), mode="promise_in_bounds")
    elsewhere = partial(dense, size=len(table))
    return lax.platform_dependent(gradient, positions, cpu=on_cpu, default=elsewhere), None


lookup = jax.custom_vjp(take_rows)
lookup.defvjp(_forward, _backward)


def sums_by_product(values: Taken, positions: Positions, size: int) -> Table:
    """Compute a segment sum as a product with a one-hot matrix."""
    one_hot = jax.nn.one_hot(positions, size, dtype=values.dtype, axis=0)
    return jnp.matmul(one_hot, values, precision=lax.Precision.HIGHEST)


def sums_by_sorting(values: Taken, positions: Positions, size: int) -> Table:
    """Compute a segment sum by sorting and a segmented scan."""

    def add(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return right[0], right[1] + jnp.where((left[0] == right[0])[:, None], left[1], 0)

    order, rows = jnp.argsort(positions), jnp.arange(size)
    positions, sums = lax.associative_scan(add, (positions[order], values[order]))
    last = jnp.searchsorted(positions, rows, side="right", method="scan_unrolled") - 1
    return jnp.where((positions[last] == rows)[:, None], sums[last], 0)
