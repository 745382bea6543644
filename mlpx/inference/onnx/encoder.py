"""The encoder in ONNX: from raw inputs to scaled numbers and category codes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from mlpx.data.columns.categorical import BLANK
from mlpx.data.columns.date import DAY, PERIODS
from mlpx.data.columns.number_text import marker_numbers
from mlpx.data.encoder import Encoder
from mlpx.data.features import ArrayInputs, TableInputs
from mlpx.data.read_with_layout import used_features
from mlpx.data.rows import LARGEST_NUMBER, CategoryInput
from mlpx.data.scaling import BOUND, Scale
from mlpx.inference.onnx.graph import Graph, Value, joined

OUTPUTS = ("prediction", "probabilities")


def encoded(
    graph: Graph, encoder: Encoder, missing: Sequence[str]
) -> tuple[Value | None, Value | None]:
    """The numbers and the codes; None for whichever the model has none of."""
    inputs = encoder.inputs
    if isinstance(inputs, ArrayInputs):
        return _array(graph, inputs), None
    assert encoder.layout
    raw = {}
    for column in used_features(encoder.layout):
        name = f"{column.name} (input)" if column.name in OUTPUTS else column.name
        dtype = object if column.kind == "categorical" else np.float64
        raw[column.name] = graph.input(name, dtype, ["rows"]).reshape(-1, 1)
        if column.kind == "numeric":
            raw[column.name] = _without_markers(raw[column.name], marker_numbers(tuple(missing)))
    codes = [_codes(raw[category.column], category, missing) for category in inputs.categories]
    return _numbers(raw, inputs), joined(codes) if codes else None


def _array(graph: Graph, inputs: ArrayInputs) -> Value:
    x = graph.input("input", np.float64 if inputs.scales else np.float32, ["rows", *inputs.shape])
    x = x.reshape(-1, inputs.widths[0])
    return _scaled(x, inputs.scales) if inputs.scales else x * (1 / 255)


def _without_markers(x: Value, markers: np.ndarray) -> Value:
    nan = x.graph.constant(np.nan, np.float64)
    for marker in markers:
        x = x.op("Equal", marker, dtype=bool).where(nan, x)
    return x.op("Abs").op("Less", LARGEST_NUMBER, dtype=bool).where(x, nan)


def _numbers(raw: dict[str, Value], inputs: TableInputs) -> Value | None:
    parts = [_part(raw[number.column], number.part) for number in inputs.numbers]
    return _scaled(joined(parts), [number.scale for number in inputs.numbers]) if parts else None


def _part(x: Value, part: str) -> Value:
    if part in ("value", "tail"):
        return x
    if part == "missing":
        return x.op("IsNaN", dtype=bool).cast(np.float64)
    period, function = part.split("_")
    time = x if period == "day" else (x / DAY).op("Floor") * DAY
    angle = time.op("Mod", PERIODS[period], fmod=1) * (2 * np.pi / PERIODS[period])
    return (angle + {"sin": 0, "cos": np.pi / 2}[function]).op("Sin")


def _scaled(x: Value, scales: list[Scale]) -> Value:
    fill = x.graph.constant([scale.fill for scale in scales], np.float64)
    x = x.op("IsNaN", dtype=bool).where(fill, x) - [scale.centre for scale in scales]
    return (x * [scale.factor for scale in scales]).op("Clip", -BOUND, BOUND).cast(np.float32)


def _codes(text: Value, category: CategoryInput, missing: Sequence[str]) -> Value:
    exact = {key: code for code, key in enumerate(category.keys, start=1)}
    codes = {spelling: code for key, code in exact.items() for spelling in _spellings(key)}
    codes |= {spelling: exact.get(BLANK, 0) for key in missing for spelling in _spellings(key)}
    return text.op(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=0,
    )


def _spellings(key: str) -> Iterator[str]:
    """The usual ones among those that the table reader takes for this category."""
    yield from (key, unicodedata.normalize("NFD", key))
    if key in ("true", "false"):
        yield from (key.title(), key.upper())
    if re.fullmatch(r"-?\d+", key):
        yield from (f"{key}.0", f"{key}.00", f"{key},0")
    if re.fullmatch(r"-?\d+\.\d\d?", key):
        yield key.replace(".", ",")
