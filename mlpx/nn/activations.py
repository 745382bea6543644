"""The activations and the output layers, by name. Each is written once, for every back end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from mlpx.nn.backends.numpy import Backend, Module

Values = Float[Any, "batch width"]
Function = Callable[[Values, Backend], Values]


def leaky_relu(x: Values, xp: Backend, slope: Any = 0.01) -> Values:
    positive = xp.relu(x)
    return positive + slope * (x - positive)


def elu(x: Values, xp: Backend, alpha: float = 1.0) -> Values:
    positive = xp.relu(x)
    return positive + alpha * xp.expm1(x - positive)


def mish(x: Values, xp: Backend) -> Values:
    """Compute x * tanh(softplus(x)) with one exponential in place of three costly functions."""
    e = xp.exp(xp.minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


class Activation(Module):
    """Applies one of the functions in `ACTIVATIONS`."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, x: Values) -> Values:
        return self.function(x, self.xp)


class PReLU(Module):
    """A leaky ReLU that learns a slope for each unit. Flax's has one for the whole layer."""

    def __init__(self, width: int) -> None:
        self.slope = self.xp.param(np.full(width, 0.25, np.float32))

    def __call__(self, x: Values) -> Values:
        return leaky_relu(x, self.xp, self.slope[None])


# An entry that is a class has parameters, and is instantiated for each layer.
ACTIVATIONS: dict[str, Function | type[Module]] = {
    "relu": lambda x, xp: xp.relu(x),
    "leaky_relu": leaky_relu,
    "prelu": PReLU,
    "elu": elu,
    "selu": lambda x, xp: 1.0507009873554805 * elu(x, xp, 1.6732632423543772),
    "gelu": lambda x, xp: 0.5 * x * (1 + xp.erf(x * 0.5**0.5)),
    "silu": lambda x, xp: x * xp.sigmoid(x),
    "mish": mish,
    "tanh": lambda x, xp: xp.tanh(x),
    "sigmoid": lambda x, xp: xp.sigmoid(x),
    "softplus": lambda x, xp: xp.softplus(x),
    "softmax": lambda x, xp: xp.exp(xp.log_softmax(x)),
    "identity": lambda x, xp: x,
}

# The output activations. For classification, each gives log-probabilities.
OUTPUTS: dict[str, Function] = {
    "identity": lambda z, xp: z,
    "softplus": lambda z, xp: xp.softplus(z),
    "sigmoid": lambda z, xp: -xp.softplus(z * np.array([[1, -1]], np.float32)),
    "sigmoids": lambda z, xp: -xp.softplus(-z),  # One for each class or label.
    "softmax": lambda z, xp: xp.log_softmax(z),
}
