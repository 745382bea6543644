"""Builds an ONNX graph from ordinary array code: a `Value` records what is done to it."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlpx.version import __version__

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8  # The oldest that those opsets allow, so that older runtimes load the file.
OUTPUT_NAMES = ("prediction", "probabilities")
# NumPy's functions of one array, and the operator for each.
UNARY = {"abs": "Abs", "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "floor": "Floor"}
UNARY |= {"sin": "Sin", "tanh": "Tanh"}


def _binary(
    operator_name: str, *, reflected: bool = False, dtype: Any = None
) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        pair = self, self.graph.value(other, self.dtype)
        left, right = pair[::-1] if reflected else pair
        return left.op(operator_name, right, dtype=dtype)

    return method


class Value:
    """A tensor in a graph, with as much of a NumPy array's interface as mlpx uses."""

    __array_ufunc__ = None  # So that NumPy leaves `array * value` to `__rmul__`.

    def __init__(self, graph: "Graph", name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def op(self, operator_name: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """Apply an operator. Plain numbers and arrays among `others` take this value's type."""
        graph = self.graph
        inputs = [graph.value(each, self.dtype).name for each in (self, *others)]
        result = Value(graph, graph.fresh_name(), dtype or self.dtype)
        outputs = [result.name, *([graph.fresh_name()] if operator_name == "TopK" else [])]
        graph.nodes.append(helper.make_node(operator_name, inputs, outputs, **attributes))
        return result

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __lt__, __gt__ = _binary("Less", dtype=bool), _binary("Greater", dtype=bool)
    __ge__, __or__ = _binary("GreaterOrEqual", dtype=bool), _binary("Or")
    __eq__ = _binary("Equal", dtype=bool)  # type: ignore[assignment]

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def __pow__(self, power: float) -> "Value":
        return self * self if power == 2 else self.op("Pow", power)

    def __mod__(self, divisor: float) -> "Value":
        return self - (self / divisor).op("Floor") * divisor

    def __getitem__(self, key: Any) -> "Value":
        """Each axis takes None, a slice without a step, an integer or an array of integers."""
        value, axis, integers = self, 0, self._integers
        for item in key if isinstance(key, tuple) else (key,):
            if item is None:
                value = value.op("Unsqueeze", integers([axis]))
            elif not isinstance(item, slice):
                value = value.op("Gather", integers(item), axis=axis)
            elif item != slice(None):
                ends = [item.start or 0], [2**62 if item.stop is None else item.stop], [axis]
                value = value.op("Slice", *map(integers, ends))
            axis += not isinstance(item, int)
        return value

    def __array_namespace__(self) -> "Namespace":
        return Namespace()

    @property
    def T(self) -> "Value":
        return self.op("Transpose")

    def astype(self, dtype: Any) -> "Value":
        return self.op("Cast", dtype=dtype, to=_onnx_type(dtype))

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", self._integers(shape))

    def clip(self, low: Any, high: Any) -> "Value":
        return self.op("Max", low).op("Min", high)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.op("ReduceSum", self._integers([axis]), keepdims=int(keepdims))

    def mean(self, axis: int, keepdims: bool = False) -> "Value":
        return self.op("ReduceMean", axes=[axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> "Value":
        return self.op("ReduceMax", axes=[axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> "Value":
        return self.op("ArgMax", dtype=np.int64, axis=axis, keepdims=0)

    def codes_of(self, codes: dict[str, int]) -> "Value":
        """Map each string to its code, and any other string to 0."""
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        return self.op(
            "LabelEncoder", dtype=np.int64, domain="ai.onnx.ml", default_int64=0, **table
        )

    def _integers(self, values: Any) -> "Value":
        return self.graph.value(values, np.int64)


class Namespace:
    """NumPy's functions, for values in a graph."""

    def __getattr__(self, name: str) -> Callable[[Value], Value]:
        if name not in UNARY:
            raise AttributeError(name)
        return lambda x: x.op(UNARY[name])

    def cos(self, x: Value) -> Value:
        return (x + np.pi / 2).op("Sin")  # ONNX Runtime has no Cos for float64.

    def expm1(self, x: Value) -> Value:
        """ONNX has no expm1. Near 0, where exp(x) - 1 is all rounding error, return x."""
        near = abs(x) < np.finfo(x.dtype).eps ** 0.5
        return self.where(near, x, x.op("Exp") - 1)

    def minimum(self, x: Value, other: Any) -> Value:
        return x.op("Min", other)

    def maximum(self, x: Value, other: Any) -> Value:
        return x.op("Max", other)

    def isnan(self, x: Value) -> Value:
        return x.op("IsNaN", dtype=bool)

    def isin(self, x: Value, values: Sequence[float]) -> Value:
        return functools.reduce(operator.or_, (x == value for value in values or [np.nan]))

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        dtype = next((each.dtype for each in (yes, no) if isinstance(each, Value)), np.int64)
        both = (condition.graph.value(each, dtype) for each in (yes, no))
        return condition.op("Where", *both, dtype=dtype)

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        return values[0].op("Concat", *values[1:], axis=axis)

    def sort(self, x: Value, axis: int) -> Value:
        size = x.op("Shape", dtype=np.int64, start=axis, end=axis + 1)
        return x.op("TopK", size, axis=axis, largest=0)

    def take(self, table: np.ndarray, index: Value, axis: int = 0) -> Value:
        return index.graph.value(table, table.dtype).op("Gather", index, axis=axis)


class Graph:
    """Collects nodes, constants, inputs and outputs."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names = (name for n in count() if (name := f"mlpx/{n}") not in reserved)

    def fresh_name(self) -> str:
        return next(self._names)

    def value(self, given: Any, dtype: Any) -> Value:
        """Return a `Value` unchanged, and turn anything else into a constant of this type."""
        if isinstance(given, Value):
            return given
        self._constants.append(numpy_helper.from_array(np.array(given, dtype), self.fresh_name()))
        return Value(self, self._constants[-1].name, dtype)

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), shape))
        return Value(self, name, dtype)

    def column(self, name: str, dtype: Any) -> Value:
        """Declare the input for a table's column, and return it as a one-column matrix."""
        name = f"{name} (input)" if name in OUTPUT_NAMES else name
        return self.input(name, dtype, ["rows"]).reshape(-1, 1)

    def output(self, name: str, value: Value, *widths: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        shape: list[int | str] = ["rows", *widths]
        self._outputs.append(helper.make_tensor_value_info(name, _onnx_type(value.dtype), shape))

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


def _onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
