"""The activations and the output layers, by name."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

LEAKY_SLOPE = 0.01

Values = Float[Array, "batch width"]
Activation = Callable[[Values], Values]


def mish(x: Values) -> Values:
    """x * tanh(softplus(x)), with one exponential in place of three costly functions."""
    e = jnp.exp(jnp.minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


class PReLU(nnx.Module):
    """A leaky ReLU that learns a slope for each unit. Flax's has one for the whole layer."""

    def __init__(self, width: int) -> None:
        self.slope = nnx.Param(np.full(width, 0.25, np.float32))

    def __call__(self, x: Values) -> Values:
        return jax.nn.leaky_relu(x, self.slope[None])


# A class has parameters, and is made anew for each layer.
ACTIVATIONS: dict[str, Activation | type[PReLU]] = {
    "relu": jax.nn.relu,
    "leaky_relu": functools.partial(jax.nn.leaky_relu, negative_slope=LEAKY_SLOPE),
    "prelu": PReLU,
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "mish": mish,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "softmax": jax.nn.softmax,
    "identity": lambda x: x,
}

# From the last layer's values to a task's estimates.
OUTPUTS: dict[str, Callable[[Values], Float[Array, "batch outputs"]]] = {
    "identity": lambda z: z,
    "softplus": jax.nn.softplus,
    "sigmoid": lambda z: jax.nn.log_sigmoid(z * np.array([[-1, 1]], np.float32)),
    "sigmoids": jax.nn.log_sigmoid,  # One for each class or label.
    "softmax": jax.nn.log_softmax,
}
