"""A network in ONNX. Each function here mirrors a module of `mlpx.nn`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flax import nnx

from mlpx.nn.activations import LEAKY_SLOPE
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.onnx_graph import Value, joined
from mlpx.nn.inputs import Inputs
from mlpx.nn.numbers import NumberEmbedding
from mlpx.nn.weights import Weights

# Each takes the values, and the layer's activation for its parameters.
ACTIVATIONS: dict[str, Callable[[Value, Any], Value]] = {
    "relu": lambda x, _: x.op("Relu"),
    "leaky_relu": lambda x, _: x.op("LeakyRelu", alpha=LEAKY_SLOPE),
    "prelu": lambda x, prelu: x.op("PRelu", prelu.slope[...]),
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
# Each takes the block, its input, and what its dense part makes of that.
BLOCKS: dict[str, Callable[[Any, Value, Value], Value]] = {
    "dense": lambda block, x, dense: dense,
    "residual": lambda block, x, dense: _linear(block.shortcut, x) + _linear(block.mix, dense),
    "gated": lambda block, x, dense: dense * _linear(block.value, x),
}
OUTPUTS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "softplus": lambda z: z.op("Softplus"),
    "sigmoid": lambda z: (z * [0, 1]).op("LogSoftmax", axis=1),
    "sigmoids": lambda z: (z * -1).op("Softplus") * -1,
    "softmax": lambda z: z.op("LogSoftmax", axis=1),
}


def estimates(
    architecture: Architecture, weights: Weights, numbers: Value | None, codes: Value | None
) -> Value:
    network, model = architecture.network(weights), architecture.model
    x = _inputs(network.inputs, numbers, codes)
    blocks: list[Any] = list(network.hidden)
    for block, activation in zip(blocks, model.per_layer(model.activation), strict=True):
        dense = ACTIVATIONS[activation](
            _norm(block.norm, _linear(block.dense, x)), block.activation
        )
        x = BLOCKS[model.block](block, x, dense)
    return OUTPUTS[architecture.output](_linear(network.output, x))


def _linear(layer: nnx.Linear | None, x: Value) -> Value:
    if layer is None:
        return x
    y = x @ layer.kernel[...]
    return y if layer.bias is None else y + layer.bias[...]


def _norm(norm: Any, x: Value) -> Value:
    if isinstance(norm, nnx.BatchNorm):
        arrays = (
            each[...] for each in (norm.scale, norm.bias, norm.mean, norm.var) if each is not None
        )
        return x.op("BatchNormalization", *arrays, epsilon=norm.epsilon)
    if norm is None:
        return x
    return x.op("LayerNormalization", norm.scale[...], norm.bias[...], epsilon=norm.epsilon)


def _inputs(inputs: Inputs, numbers: Value | None, codes: Value | None) -> Value:
    parts, widths, count = [], inputs.widths, inputs.widths.continuous
    owners = list(range(widths.numbers))  # The gate of each value in `parts`.
    if numbers and count:
        x = numbers.columns(np.arange(count))
        if (standardiser := inputs.standardiser) is not None:
            x = x.op("Max", standardiser.low[...]).op("Min", standardiser.high[...])
            x = (x - standardiser.mean[...]) * standardiser.factor[...]
        parts.append(x / (x * x / inputs.clip**2 + 1).op("Sqrt") if inputs.clip else x)
    if numbers and widths.numbers > count:
        parts.append(numbers.columns(np.arange(count, widths.numbers)))
    if inputs.numbers is not None:
        parts.append(_embedded(inputs.numbers, parts[0]))
        owners += np.arange(count).repeat(inputs.numbers.kernel.shape[2]).tolist()
    if codes and inputs.one_hot:
        columns, values = zip(*inputs.one_hot, strict=True)
        parts.append(codes.columns(columns).op("Equal", values, dtype=bool).cast(np.float32))
        owners += [widths.numbers + column for column in columns]
    start = 0
    for column, size in inputs.embedded:
        assert codes and inputs.table is not None
        table = np.pad(inputs.table.embedding[start : start + size], ((1, 0), (0, 0)))
        parts.append(codes.columns(column).look_up(table, np.float32))
        owners += [widths.numbers + column] * table.shape[1]
        start += size
    if inputs.scale is None:
        return joined(parts)
    return joined(parts) * np.asarray(inputs.scale[...])[owners if inputs.gated else slice(None)]


def _embedded(embedding: NumberEmbedding, numbers: Value) -> Value:
    x = numbers.op("Transpose").reshape(len(embedding.kernel[...]), -1, 1)
    positions = ((x - embedding.middle[:, None]) * embedding.slope[:, None]).op("Clip", -0.5, 0.5)
    return (positions @ embedding.kernel[...]).op("Transpose", perm=[1, 0, 2]).op("Flatten")
