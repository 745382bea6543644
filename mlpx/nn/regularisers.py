"""Penalties on a network, and constraints on its weights."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mlpx.config.schema import ModelConfig
from mlpx.nn.network import Activations
from mlpx.nn.weights import Arrays

INPUT_PARAMS = ("inputs.scale", "inputs.numbers.kernel", "inputs.table.embedding")


def is_dense(name: str, kind: str) -> bool:
    """Whether an array is a linear layer's `kernel` or `bias`."""
    return name.endswith(f".{kind}") and not name.startswith("inputs.") and ".norm." not in name


def penalty(
    model: ModelConfig, params: Arrays, activations: Activations, shares: Float[Array, " batch"]
) -> Float[Array, ""]:
    kernels = [array for name, array in params.items() if is_dense(name, "kernel")]
    biases = [array for name, array in params.items() if is_dense(name, "bias")]
    terms = (
        (model.weight_l1, model.weight_l2, kernels, 1.0),
        (model.bias_l1, model.bias_l2, biases, 1.0),
        (model.activation_l1, model.activation_l2, activations, shares[:, None]),
    )
    total = jnp.zeros((), jnp.float32)
    for l1, l2, arrays, weight in terms:
        for array in arrays:
            # Unlike jnp.abs, this has a zero gradient at zero, so a zero bias stays zero.
            total += l1 * (array * jnp.sign(array) * weight).sum() if l1 else 0
            total += l2 * (array**2 * weight).sum() if l2 else 0
    return total


def input_penalty(params: Arrays, strengths: Float[Array, "3"]) -> Float[Array, ""]:
    """L1 on the input scales and on the number embeddings, and L2 on the category embeddings."""
    scales, bins, table = (params.get(name, np.float32(0)) for name in INPUT_PARAMS)
    sums = (scales * jnp.sign(scales)).sum(), (bins * jnp.sign(bins)).sum(), (table**2).sum()
    return jnp.stack(sums) @ strengths


def constrain(model: ModelConfig, params: Arrays) -> Arrays:
    def fit(kernel: Float[Array, "inputs outputs"]) -> Float[Array, "inputs outputs"]:
        if model.non_negative:
            kernel = jnp.maximum(kernel, 0)
        if model.max_norm:
            lengths = jnp.sqrt((kernel**2).sum(0, keepdims=True))
            kernel *= model.max_norm / jnp.maximum(lengths, model.max_norm)
        return kernel

    return {name: fit(a) if is_dense(name, "kernel") else a for name, a in params.items()}
