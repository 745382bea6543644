"""The ONNX back end: the forward pass runs on values that record it as a graph."""

from typing import Any

import numpy as np

from mlpx.nn.backends.numpy import Backend
from mlpx.nn.backends.onnx_graph import Namespace, Value


class OnnxBackend(Backend):
    """ONNX operations. It reuses NumPy's layers, whose arrays become constants in the graph."""

    namespace = Namespace()

    def relu(self, x: Value) -> Value:
        return x.op("Relu")

    def sigmoid(self, x: Value) -> Value:
        return x.op("Sigmoid")

    def softplus(self, x: Value) -> Value:
        return x.op("Softplus")

    def erf(self, x: Value) -> Value:
        return x.op("Erf")

    def log_softmax(self, x: Value) -> Value:
        return x.op("LogSoftmax", axis=1)

    def as_floats(self, numbers: Value) -> Value:
        return numbers

    def take_rows(self, table: np.ndarray, index: Any) -> Any:
        return self.take(table, index) if isinstance(index, Value) else table[index]

    def product(self, x: Value, kernel: np.ndarray) -> Value:
        return x @ kernel

    def product_over_bins(self, kernel: np.ndarray, positions: Value, precision: str) -> Value:
        return positions.__rmatmul__(kernel.swapaxes(1, 2))


ONNX = OnnxBackend()
