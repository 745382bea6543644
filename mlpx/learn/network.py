"""The multilayer perceptron, and the plain named arrays that hold its weights."""

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from mlpx.config.schema import ModelConfig
from mlpx.learn.dropout import dropout, fold_in
from mlpx.learn.initialisers import Start
from mlpx.learn.inputs import Inputs, Widths
from mlpx.learn.layers import Dense, Fixed, Hidden, Training

Arrays = dict[str, Any]  # From a name such as hidden.0.dense.kernel, on the host or a device.


class Weights(NamedTuple):
    learnt: Arrays
    fixed: Arrays


@dataclass(frozen=True)
class Architecture:
    model: ModelConfig
    widths: Widths
    precision: str = "float32"

    def start(self, start: Start) -> Weights:
        return weights_of(Network(self, start))

    def shapes(self) -> Weights:
        return _skeleton(self)[1]

    def network(self, weights: Weights) -> "Network":
        structure, _, names = _skeleton(self)
        arrays = weights.learnt | weights.fixed
        return jax.tree.unflatten(structure, [arrays[name] for name in names])

    def layer_widths(self) -> list[int]:
        inputs = Inputs(self.widths, self.model, Start())
        return [inputs.width, *self.model.hidden, self.widths.outputs]

    def parameters(self) -> int:
        """Of all the members."""
        return self.model.members * sum(array.size for array in self.shapes().learnt.values())


class Network(nnx.Module):
    def __init__(self, architecture: Architecture, start: Start) -> None:
        model, self.precision = architecture.model, architecture.precision
        self.inputs = Inputs(architecture.widths, model, start)
        widths = [self.inputs.width, *model.hidden]
        layers = zip(pairwise(widths), model.per_layer(model.activation), strict=True)
        self.hidden = nnx.List([Hidden(*fans, name, model, start) for fans, name in layers])
        self.output = Dense(widths[-1], architecture.widths.outputs, model, start)
        self.drops = tuple(map(bool, model.dropout_rates))

    def __call__(
        self, numbers: Array, codes: Array, training: Training | None = None
    ) -> tuple[Array, list[Array]]:
        """The last layer's raw outputs, and each hidden layer's activations."""
        x = self._drop(self.inputs(numbers, codes, self.precision), 0, training)
        activations = []
        for number, layer in enumerate(self.hidden, start=1):
            activations.append(layer(x, training, self.precision))
            x = self._drop(activations[-1], number, training)
        return self.output(x, self.precision), activations

    def _drop(self, x: Array, place: int, training: Training | None) -> Array:
        if training is None or not self.drops[place]:
            return x
        return dropout(x, training.dropout_rates[place], fold_in(training.key, place))


def weights_of(network: Network) -> Weights:
    weights = Weights({}, {})
    for name, variable in _variables(network):
        arrays = weights.fixed if isinstance(variable, Fixed) else weights.learnt
        arrays[name] = variable.get_value()
    return weights


def is_dense(name: str, kind: str) -> bool:
    """Whether an array is a dense layer's `kernel` or `bias`."""
    return name.endswith(f".{kind}") and not name.startswith("inputs.")


def penalty(model: ModelConfig, learnt: Arrays, activations: list[Array], real: Array) -> Array:
    kernels = [array for name, array in learnt.items() if is_dense(name, "kernel")]
    biases = [array for name, array in learnt.items() if is_dense(name, "bias")]
    share = real[:, None] / real.sum()
    terms = (
        (model.weight_l1, model.weight_l2, kernels, 1.0),
        (model.bias_l1, model.bias_l2, biases, 1.0),
        (model.activation_l1, model.activation_l2, activations, share),
    )
    total = jnp.zeros(())
    for l1, l2, arrays, weight in terms:
        for array in arrays:
            # Unlike jnp.abs, this has no slope at zero, so a zero bias stays put.
            total += l1 * (array * jnp.sign(array) * weight).sum() if l1 else 0
            total += l2 * (array**2 * weight).sum() if l2 else 0
    return total


def constrain(model: ModelConfig, learnt: Arrays) -> Arrays:
    def fit(kernel: Array) -> Array:
        if model.non_negative:
            kernel = jnp.maximum(kernel, 0)
        if model.max_norm:
            lengths = jnp.sqrt((kernel**2).sum(0, keepdims=True))
            kernel *= model.max_norm / jnp.maximum(lengths, model.max_norm)
        return kernel

    return {name: fit(a) if is_dense(name, "kernel") else a for name, a in learnt.items()}


def _variables(network: Network) -> list[tuple[str, nnx.Variable[Any]]]:
    found = jax.tree.leaves_with_path(network, is_leaf=lambda x: isinstance(x, nnx.Variable))
    return [(jax.tree_util.keystr(path, simple=True, separator="."), v) for path, v in found]


@functools.lru_cache(maxsize=256)
def _skeleton(architecture: Architecture) -> tuple[Any, Weights, list[str]]:
    network = Network(architecture, Start())
    return jax.tree.structure(network), weights_of(network), [n for n, _ in _variables(network)]
