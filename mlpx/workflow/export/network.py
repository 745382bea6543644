"""A network in ONNX. Each function here mirrors a module of `mlpx.learn`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlpx.learn.activations import LEAKY_SLOPE
from mlpx.learn.inputs import Inputs, NumberEmbedding, Widths
from mlpx.learn.layers import NORM_EPSILON, Dense, Norm
from mlpx.learn.network import Network
from mlpx.workflow.export.graph import Value, joined

ACTIVATIONS: dict[str, Callable[[Value, Any], Value]] = {
    "relu": lambda x, _: x.op("Relu"),
    "leaky_relu": lambda x, _: x.op("LeakyRelu", alpha=LEAKY_SLOPE),
    "prelu": lambda x, slope: x.op("PRelu", slope[...]),
    "elu": lambda x, _: x.op("Elu"),
    "selu": lambda x, _: x.op("Selu"),
    "gelu": lambda x, _: x * ((x / 2**0.5).op("Erf") + 1) * 0.5,
    "silu": lambda x, _: x * x.op("Sigmoid"),
    "mish": lambda x, _: x * x.op("Softplus").op("Tanh"),
    "tanh": lambda x, _: x.op("Tanh"),
    "sigmoid": lambda x, _: x.op("Sigmoid"),
    "softplus": lambda x, _: x.op("Softplus"),
    "softmax": lambda x, _: x.op("Softmax", axis=1),
    "identity": lambda x, _: x,
}
OUTPUTS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "softplus": lambda z: z.op("Softplus"),
    "sigmoid": lambda z: (z * [0, 1]).op("LogSoftmax", axis=1),
    "softmax": lambda z: z.op("LogSoftmax", axis=1),
}


def raw_outputs(
    network: Network, widths: Widths, numbers: Value | None, codes: Value | None
) -> Value:
    x = _inputs(network.inputs, widths, numbers, codes)
    for layer in network.hidden:
        x = _dense(layer.dense, x)
        x = x if layer.norm is None else _norm(layer.norm, x)
        x = ACTIVATIONS[layer.activation](x, layer.slope)
    return _dense(network.output, x)


def _dense(layer: Dense, x: Value) -> Value:
    y = x @ layer.kernel[...]
    return y if layer.bias is None else y + layer.bias[...]


def _norm(norm: Norm, x: Value) -> Value:
    if norm.kind == "layer":
        return x.op("LayerNormalization", norm.scale[...], norm.shift[...], epsilon=NORM_EPSILON)
    factor = norm.scale[...] / np.sqrt(norm.variance[...] + NORM_EPSILON)
    return (x - norm.mean[...]) * factor + norm.shift[...]


def _inputs(inputs: Inputs, widths: Widths, numbers: Value | None, codes: Value | None) -> Value:
    parts = []
    if numbers and inputs.continuous:
        x = numbers.columns(np.arange(inputs.continuous))
        parts.append(x / (x * x / inputs.clip**2 + 1).op("Sqrt") if inputs.clip else x)
    if numbers and widths.numbers > inputs.continuous:
        parts.append(numbers.columns(np.arange(inputs.continuous, widths.numbers)))
    if inputs.numbers is not None:
        parts.append(_embedded(inputs.numbers, parts[0]))
    if codes and inputs.one_hot:
        columns, values = zip(*inputs.one_hot, strict=True)
        parts.append(codes.columns(columns).op("Equal", values, dtype=bool).cast(np.float32))
    start = 0
    for column, size in inputs.embedded:
        assert codes and inputs.table is not None
        table = np.pad(inputs.table[start : start + size], ((1, 0), (0, 0)))
        parts.append(codes.columns(column).look_up(table, np.float32))
        start += size
    return joined(parts) if inputs.scale is None else joined(parts) * inputs.scale[...]


def _embedded(embedding: NumberEmbedding, numbers: Value) -> Value:
    x = numbers.op("Transpose").reshape(len(embedding.kernel[...]), -1, 1)
    positions = ((x - embedding.middle[:, None]) * embedding.slope[:, None]).op("Clip", -0.5, 0.5)
    return (positions @ embedding.kernel[...]).op("Transpose", perm=[1, 0, 2]).op("Flatten")
