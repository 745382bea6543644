"""Builds an ONNX graph from expressions that read like NumPy's."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlpx.version import __version__

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8  # What those opsets need, so that older runtimes load the file.

Shape = list[int | str]


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Value:
    """A tensor in the graph."""

    graph: "Graph"
    name: str
    dtype: Any

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """Apply an operator. Plain numbers and arrays among `others` take this value's type."""
        graph = self.graph
        inputs = [
            o if isinstance(o, Value) else graph.constant(o, self.dtype) for o in (self, *others)
        ]
        result = Value(graph, graph.fresh_name(), dtype or self.dtype)
        graph.nodes.append(
            helper.make_node(kind, [i.name for i in inputs], [result.name], **attributes)
        )
        return result

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def cast(self, dtype: Any) -> "Value":
        return self.op("Cast", dtype=dtype, to=onnx_type(dtype))

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", self.graph.constant(shape, np.int64))

    def columns(self, places: Any) -> "Value":
        return self.op("Gather", self.graph.constant(places, np.int64), axis=1)

    def look_up(self, table: Any, dtype: Any) -> "Value":
        return self.graph.constant(table, dtype).op("Gather", self)

    def where(self, yes: "Value", no: "Value") -> "Value":
        return self.op("Where", yes, no, dtype=no.dtype)


def joined(values: list[Value], axis: int = 1) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


class Graph:
    """Collects nodes, constants, inputs and outputs."""

    def __init__(self, reserved: set[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names = (name for n in count() if (name := f"mlpx/{n}") not in reserved)

    def fresh_name(self) -> str:
        return next(self._names)

    def constant(self, value: Any, dtype: Any) -> Value:
        self._constants.append(numpy_helper.from_array(np.array(value, dtype), self.fresh_name()))
        return Value(self, self._constants[-1].name, dtype)

    def input(self, name: str, dtype: Any, shape: Shape) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))
        return Value(self, name, dtype)

    def output(self, name: str, value: Value, shape: Shape) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, onnx_type(value.dtype), shape))

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph(self.nodes, "mlpx", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="mlpx",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model
