"""A trained network's forward pass in NumPy, which needs neither JAX nor a compiler.

It mirrors the modules of `mlpx.nn`, and a contract test holds the two equal.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from mlpx.config.schema import ModelConfig

# BLAS sums in an order that depends on a matrix's shape. So every product is of this many rows,
# and a row gets the same bits alone as among a million. With 16, OpenBLAS would cut a chunk into
# 12 rows and 4, and sum the two parts differently.
CHUNK_ROWS = 8
# OpenBLAS shares a larger product among threads. For so few rows they gain nothing, and on a busy
# machine they wait for each other twenty times as long as the product takes.
MOST_MULTIPLICATIONS = 2**18
NORM_EPSILON = 1e-5

Values = Float[np.ndarray, "chunks rows _width"]
Numbers = Shaped[np.ndarray, "chunks rows numbers"]
Codes = Int[np.ndarray, "chunks rows categories"]
Shape = tuple[int, ...]


def _softplus(x: Values) -> Values:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _sigmoid(x: Values) -> Values:
    return 1 / (1 + np.exp(-np.maximum(x, -80)))


def _log_softmax(x: Values) -> Values:
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def _elu(x: Values, alpha: float = 1.0) -> Values:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def _gelu(x: Values) -> Values:
    """NumPy has no erf. This is Abramowitz and Stegun's 7.1.26, which is good to 1.5e-7."""
    z = np.minimum(abs(x), 12) * 0.5**0.5
    t, series = 1 / (1 + 0.3275911 * z), np.zeros_like(x)
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return np.maximum(x, 0) - z * 0.5**0.5 * series * np.exp(-z * z)


def _leaky_relu(x: Values, slope: float | np.ndarray = 0.01) -> Values:
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


ACTIVATIONS: dict[str, Callable[..., Values]] = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": _leaky_relu,
    "prelu": _leaky_relu,  # With the layer's own slopes.
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "gelu": _gelu,
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "identity": lambda x: x,
}
OUTPUTS: dict[str, Callable[[Values], Values]] = {
    "identity": lambda z: z,
    "softplus": _softplus,
    "sigmoid": lambda z: -_softplus(z * np.array([1, -1], np.float32)),
    "sigmoids": lambda z: -_softplus(-z),
    "softmax": _log_softmax,
}


class Block(NamedTuple):
    """What a block adds to activation(norm(x W + b))."""

    # From its inputs and its width, the inputs of each further linear layer.
    linears: Callable[[int, int], dict[str, int]]
    # From a way to apply those by name, the block's input, and what its dense part made of that.
    finish: Callable[[Callable[[str, Values], Values], Values, Values], Values]


BLOCKS = {
    "dense": Block(lambda inputs, width: {}, lambda linear, x, dense: dense),
    "residual": Block(
        lambda inputs, width: {"mix": width} | ({} if inputs == width else {"shortcut": inputs}),
        lambda linear, x, dense: (
            (x if x.shape == dense.shape else linear("shortcut", x)) + linear("mix", dense)
        ),
    ),
    "gated": Block(
        lambda inputs, width: {"value": inputs}, lambda linear, x, dense: dense * linear("value", x)
    ),
}


def in_chunks(rows: np.ndarray) -> np.ndarray:
    """The last chunk is filled up with zeros."""
    chunks = np.zeros((-(-len(rows) // CHUNK_ROWS), CHUNK_ROWS, rows.shape[1]), rows.dtype)
    chunks.reshape(len(chunks) * CHUNK_ROWS, rows.shape[1])[: len(rows)] = rows
    return chunks


def _product(x: Values, kernel: Float[np.ndarray, "inputs width"]) -> Values:
    """x @ kernel, by so few of the kernel's columns at a time that BLAS keeps to one thread."""
    step = max(MOST_MULTIPLICATIONS // (CHUNK_ROWS * len(kernel)) // 16 * 16, 4)
    y = np.empty((*x.shape[:2], kernel.shape[1]), np.float32)
    for start in range(0, kernel.shape[1], step):
        np.matmul(x, kernel[:, start : start + step], out=y[..., start : start + step])
    return y


class NumpyInputs:
    """The input stage. `numbers`, `continuous` and `categories` are as in `Widths`."""

    def __init__(
        self, model: ModelConfig, numbers: int, continuous: int, categories: tuple[int, ...]
    ) -> None:
        self.model, self.continuous, self.columns = model, continuous, numbers + len(categories)
        sizes, limit = list(enumerate(categories)), model.one_hot_limit
        one_hot = [(column, code + 1) for column, n in sizes if n <= limit for code in range(n)]
        self.one_hot = np.array(one_hot, int).reshape(-1, 2).T
        self.embedded, self.sizes = (
            np.array([s for s in sizes if s[1] > limit], int).reshape(-1, 2).T
        )
        self.before = np.cumsum(self.sizes) - self.sizes - 1  # All the columns share one table.
        # For each value that the stage gives, the column that it comes from.
        self.owners = np.concatenate(
            [
                np.arange(numbers),
                np.arange(continuous).repeat(model.number_embedding if model.bins else 0),
                numbers + self.one_hot[0],
                numbers + self.embedded.repeat(model.category_embedding),
            ]
        )

    def shapes(self) -> Iterator[tuple[str, Shape]]:
        model, count = self.model, self.continuous
        if count and model.standardise:
            for name in ("low", "high", "mean", "factor"):
                yield f"batch_stats/inputs.standardiser.{name}", (count,)
        if count and model.bins:
            yield "batch_stats/inputs.numbers.middle", (count, model.bins)
            yield "batch_stats/inputs.numbers.slope", (count, model.bins)
            yield "params/inputs.numbers.kernel", (count, model.bins, model.number_embedding)
        if len(self.embedded):
            yield "params/inputs.table.embedding", (int(self.sizes.sum()), model.category_embedding)
        if model.input_scale:
            gated = model.input_scale == "column"
            yield "params/inputs.scale", (self.columns if gated else len(self.owners),)

    def __call__(self, arrays: dict[str, np.ndarray], numbers: Numbers, codes: Codes) -> Values:
        model, rows = self.model, numbers.shape[:2]
        if numbers.dtype == np.uint8:
            numbers = numbers * np.float32(1 / 255)
        x = numbers[..., : self.continuous]
        if self.continuous and model.standardise:
            low, high, mean, factor = (
                arrays[f"batch_stats/inputs.standardiser.{name}"]
                for name in ("low", "high", "mean", "factor")
            )
            x = (x.clip(low, high) - mean) * factor
        if model.smooth_clip:
            x = x / np.sqrt(1 + (x / model.smooth_clip) ** 2)
        parts = [x, numbers[..., self.continuous :]]
        if self.continuous and model.bins:
            positions = np.subtract(  # By chunk, number, row and bin.
                x.swapaxes(1, 2)[..., None],
                arrays["batch_stats/inputs.numbers.middle"][:, None],
                order="C",
            )
            positions *= arrays["batch_stats/inputs.numbers.slope"][:, None]
            positions.clip(-0.5, 0.5, out=positions)
            embedded = positions @ arrays["params/inputs.numbers.kernel"]
            parts.append(embedded.swapaxes(1, 2).reshape(*rows, -1))
        if self.one_hot.size:
            parts.append(codes.take(self.one_hot[0], axis=-1) == self.one_hot[1])
        if len(self.embedded):
            own = codes.take(self.embedded, axis=-1)
            looked_up = arrays["params/inputs.table.embedding"].take(own + self.before, axis=0)
            looked_up[own == 0] = 0
            parts.append(looked_up.reshape(*rows, -1))
        x = np.concatenate(parts, axis=-1, out=np.empty((*rows, len(self.owners)), np.float32))
        if model.input_scale:
            scale = arrays["params/inputs.scale"]
            x *= scale[self.owners] if model.input_scale == "column" else scale
        return x


class NumpyNetwork:
    """A network of built-in parts, without its weights. Those go by their names in a checkpoint."""

    def __init__(self, inputs: NumpyInputs, outputs: int, output: str) -> None:
        self.inputs, self.model, self.outputs, self.output = inputs, inputs.model, outputs, output

    def shapes(self) -> Iterator[tuple[str, Shape]]:
        model, sizes = self.model, [len(self.inputs.owners), *self.model.hidden]
        yield from self.inputs.shapes()
        for n, (inputs, width) in enumerate(pairwise(sizes)):
            linears = {"dense": inputs} | BLOCKS[model.block].linears(inputs, width)
            for name, size in linears.items():
                yield from self._linear_shapes(f"hidden.{n}.{name}", size, width)
            names = [] if model.norm == "none" else ["params/{}.norm.scale", "params/{}.norm.bias"]
            if model.norm == "batch":
                names += ["batch_stats/{}.norm.mean", "batch_stats/{}.norm.var"]
            if model.per_layer(model.activation)[n] == "prelu":
                names += ["params/{}.activation.slope"]
            yield from ((name.format(f"hidden.{n}"), (width,)) for name in names)
        yield from self._linear_shapes("output", sizes[-1], self.outputs)

    def _linear_shapes(self, name: str, inputs: int, width: int) -> Iterator[tuple[str, Shape]]:
        yield f"params/{name}.kernel", (inputs, width)
        if self.model.bias:
            yield f"params/{name}.bias", (width,)

    def __call__(
        self, arrays: dict[str, np.ndarray], numbers: Numbers, codes: Codes, layer: int = 0
    ) -> Values:
        """The estimates, or the values of a hidden `layer`, from 1."""
        model, x = self.model, self.inputs(arrays, numbers, codes)
        for n, activation in enumerate(model.per_layer(model.activation)):
            linear = partial(self._linear, arrays, f"hidden.{n}.")
            dense = self._norm(arrays, f"hidden.{n}.norm", linear("dense", x))
            slope = [arrays[f"params/hidden.{n}.activation.slope"]] if activation == "prelu" else []
            x = BLOCKS[model.block].finish(linear, x, ACTIVATIONS[activation](dense, *slope))
            if n + 1 == layer:
                return x
        return OUTPUTS[self.output](self._linear(arrays, "", "output", x))

    def _linear(self, arrays: dict[str, np.ndarray], block: str, name: str, x: Values) -> Values:
        y = _product(x, arrays[f"params/{block}{name}.kernel"])
        if self.model.bias:
            y += arrays[f"params/{block}{name}.bias"]
        return y

    def _norm(self, arrays: dict[str, np.ndarray], name: str, x: Values) -> Values:
        if self.model.norm == "none":
            return x
        if self.model.norm == "layer":
            mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
        else:
            mean, variance = arrays[f"batch_stats/{name}.mean"], arrays[f"batch_stats/{name}.var"]
        factor = arrays[f"params/{name}.scale"] / np.sqrt(variance + NORM_EPSILON)
        return (x - mean) * factor + arrays[f"params/{name}.bias"]
