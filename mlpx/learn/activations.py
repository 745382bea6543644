"""The activations, by name."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

LEAKY_SLOPE = 0.01
PRELU_START = 0.25


def mish(x: Array) -> Array:
    """x * tanh(softplus(x)), with one exponential in place of three costly functions."""
    e = jnp.exp(jnp.minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


# Each takes the values and the layer's learnt slopes, which only prelu has.
ACTIVATIONS: dict[str, Callable[[Array, Array | None], Array]] = {
    "relu": lambda x, _: jax.nn.relu(x),
    "leaky_relu": lambda x, _: jax.nn.leaky_relu(x, LEAKY_SLOPE),
    "prelu": lambda x, slope: jax.nn.leaky_relu(x, slope),  # type: ignore[arg-type]
    "elu": lambda x, _: jax.nn.elu(x),
    "selu": lambda x, _: jax.nn.selu(x),
    "gelu": lambda x, _: jax.nn.gelu(x, approximate=False),
    "silu": lambda x, _: jax.nn.silu(x),
    "mish": lambda x, _: mish(x),
    "tanh": lambda x, _: jnp.tanh(x),
    "sigmoid": lambda x, _: jax.nn.sigmoid(x),
    "softplus": lambda x, _: jax.nn.softplus(x),
    "softmax": lambda x, _: jax.nn.softmax(x),
    "identity": lambda x, _: x,
}
