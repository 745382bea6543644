"""Dropout from a counter-based hash, which costs a fraction of `jax.random.bernoulli`.

A mask is a function of the key, the step, the layer and each value's position in the batch.
`nnx.Dropout` has a static rate, so each rate in a sweep would need a recompilation.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

GOLDEN = np.uint32(0x9E3779B9)


def mix(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: each bit that goes in flips about half of those that come out."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def fold_in(key: Array, number: Array | int) -> Array:
    return mix(key + mix(jnp.asarray(number, jnp.uint32) + GOLDEN))


def random_bits(shape: tuple[int, ...], key: UInt32[Array, ""]) -> UInt32[Array, "batch width"]:
    row, column = (lax.broadcasted_iota(jnp.uint32, shape, axis) for axis in (0, 1))
    return mix(((row * np.uint32(shape[1]) + column) * GOLDEN) ^ key)


def kept(
    shape: tuple[int, ...], rate: Float[Array, ""], key: UInt32[Array, ""]
) -> Bool[Array, "batch width"]:
    return (random_bits(shape, key) >> 8).astype(jnp.int32) >= (rate * 2**24).astype(jnp.int32)


def dropout(
    x: Float[Array, "batch width"], rate: Float[Array, ""], key: UInt32[Array, ""]
) -> Float[Array, "batch width"]:
    return jnp.where(kept(x.shape, rate, key), x * (1 / (1 - rate)), 0)
