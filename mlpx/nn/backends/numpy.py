"""The interface of a back end, and the NumPy back end, which predicts without JAX.

A back end is an array namespace, called `xp` by convention. It has NumPy's functions, a few
operations that NumPy lacks, and the layers that hold parameters.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from mlpx.data.rows import scaled_pixels

# BLAS sums in an order that depends on a matrix's shape. Every product therefore has this many
# rows, so that a row gets the same bits alone as in a batch. With 16, OpenBLAS would cut a chunk
# into 12 rows and 4, and sum the two parts differently.
TILE_ROWS = 8
# OpenBLAS shares a larger product among threads. For so few rows they gain nothing, and on a busy
# machine they wait for each other twenty times as long as the product takes.
MAX_MULTIPLICATIONS = 2**18
NORM_EPSILON = 1e-5

Class = TypeVar("Class", bound=type)


class Module:
    """A part of a network. `Backend.bind` gives the subclass that runs on one back end."""

    xp: ClassVar["Backend"]


class Param(np.ndarray):
    """A network's trainable array, as it was initialised. `load` replaces it."""


class Constant(np.ndarray):
    """A network's array that no gradient changes, as it was initialised."""


GROUPS = {Param: "params", Constant: "batch_stats"}  # As in `Weights`.


class Backend:
    """The NumPy back end, and the base of the others. Batches are multiples of TILE_ROWS."""

    namespace: Any = np

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self.namespace, name))
        return found

    # Operations

    def relu(self, x: Any) -> Any:
        return np.maximum(x, 0)

    def sigmoid(self, x: Any) -> Any:
        return 1 / (1 + np.exp(-np.maximum(x, -80)))

    def softplus(self, x: Any) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))

    def erf(self, x: Any) -> Any:
        """Abramowitz and Stegun's formula 7.1.26, which is good to 1.5e-7."""
        z = np.minimum(abs(x), 9)
        t, series = 1 / (1 + 0.3275911 * z), np.zeros_like(x)
        for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
            series = (series + coefficient) * t
        return np.copysign(1 - series * np.exp(-z * z), x)

    def log_softmax(self, x: Any) -> Any:
        x = x - np.maximum.reduce(x, -1, keepdims=True)
        return x - np.log(np.add.reduce(np.exp(x), -1, keepdims=True))

    def as_floats(self, numbers: Any) -> Any:
        return scaled_pixels(numbers)

    def take_rows(self, table: Any, index: Any) -> Any:
        return table.take(index, axis=0)

    def product(self, x: Any, kernel: Any) -> Any:
        """Compute x @ kernel a few columns at a time, so that BLAS stays on one thread."""
        chunks = np.ascontiguousarray(x).reshape(-1, TILE_ROWS, len(kernel))
        step = max(MAX_MULTIPLICATIONS // (TILE_ROWS * len(kernel)) // 16 * 16, 4)
        if step >= kernel.shape[1]:
            return (chunks @ kernel).reshape(len(x), kernel.shape[1])
        y = np.empty((len(chunks), TILE_ROWS, kernel.shape[1]), np.float32)
        for start in range(0, kernel.shape[1], step):
            np.matmul(chunks, kernel[:, start : start + step], out=y[..., start : start + step])
        return y.reshape(len(x), kernel.shape[1])

    def product_over_bins(self, kernel: Any, positions: Any, precision: str) -> Any:
        """Contract [numbers, bins, size] with [numbers, bins, batch] to [numbers, size, batch]."""
        count, bins, size = kernel.shape
        chunks = np.ascontiguousarray(positions).reshape(count, bins, -1, TILE_ROWS)
        y = np.empty((count, size, chunks.shape[2], TILE_ROWS), np.float32)
        np.matmul(kernel.swapaxes(1, 2)[:, None], chunks.swapaxes(1, 2), out=y.swapaxes(1, 2))
        return y.reshape(count, size, -1)

    def normalise(self, norm: Any, x: Any, step: Any) -> Any:
        return norm(x)

    # Modules and their arrays

    def bind(self, module: Class) -> Class:
        return bound_class(module, self, ())

    def param(self, array: Any) -> Any:
        return array.view(Param)

    def constant(self, array: Any) -> Any:
        return array.view(Constant)

    def module_list(self, modules: Iterable[Any]) -> Any:
        return list(modules)

    def linear(self, kernel: Any, bias: Any, precision: str) -> Any:
        return self.bind(Linear)(self.param(kernel), None if bias is None else self.param(bias))

    def norm(self, kind: str, width: int) -> Any:
        return self.bind(Norm)(kind, width)

    def embedding(self, table: Any) -> Any:
        module: Any = Module()
        module.embedding = self.param(table)
        return module


NUMPY = Backend()


@functools.cache
def bound_class(module: Any, xp: Backend, bases: tuple[type, ...]) -> Any:
    return type(module.__name__, (module, *bases), {"xp": xp, "__module__": module.__module__})


class Linear(Module):
    def __init__(self, kernel: Any, bias: Any) -> None:
        self.kernel, self.bias = kernel, bias

    def __call__(self, x: Any) -> Any:
        y = self.xp.product(x, self.kernel)
        if self.bias is not None:
            y += self.bias
        return y


class Norm(Module):
    """Layer norm, RMS norm, or batch norm by its running statistics."""

    def __init__(self, kind: str, width: int) -> None:
        xp, zeros, ones = self.xp, np.zeros(width, np.float32), np.ones(width, np.float32)
        self.scale, self.bias = xp.param(ones), None if kind == "rms" else xp.param(zeros)
        self.mean, self.var = (xp.constant(a) if kind == "batch" else None for a in (zeros, ones))

    def __call__(self: Any, x: Any) -> Any:
        if self.mean is not None:
            return (x - self.mean) * (self.scale / np.sqrt(self.var + NORM_EPSILON)) + self.bias
        x = x if self.bias is None else x - x.mean(-1, keepdims=True)
        x = x / self.xp.sqrt((x**2).mean(-1, keepdims=True) + NORM_EPSILON) * self.scale
        return x if self.bias is None else x + self.bias


def slots(module: Any, path: str = "") -> Iterator[tuple[str, Module, str]]:
    """Yield each array's name in a checkpoint, with the module and the attribute that hold it."""
    for name, child in enumerate(module) if isinstance(module, list) else vars(module).items():
        if type(child) in GROUPS:
            yield f"{GROUPS[type(child)]}/{path}{name}", module, str(name)
        elif isinstance(child, Module | list):
            yield from slots(child, f"{path}{name}.")


def initial_arrays(network: Any) -> dict[str, np.ndarray]:
    """Return the arrays of a network that has not been loaded, by their names in a checkpoint."""
    return {name: np.asarray(getattr(module, field)) for name, module, field in slots(network)}


def load(network: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    for name, module, attribute in list(slots(network)):
        setattr(module, attribute, arrays[name])
    return network


def padded(rows: np.ndarray) -> np.ndarray:
    """Pad rows with zeros to a multiple of TILE_ROWS."""
    filled = np.zeros((len(rows) + -len(rows) % TILE_ROWS, rows.shape[1]), rows.dtype)
    filled[: len(rows)] = rows
    return filled
