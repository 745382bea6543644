"""The encoder in ONNX: from raw inputs to scaled numbers and category codes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.categorical import BLANK, Categorical
from mlpx.data.columns.category_text import TRUTH_WORDS, category_keys, matched
from mlpx.data.columns.cells import Missing, missing_by_column
from mlpx.data.columns.date import DAY, FIRST_DAY, LAST_DAY, PERIODS, PLACEHOLDERS, Date
from mlpx.data.columns.number_text import marker_numbers
from mlpx.data.columns.numeric import Numeric
from mlpx.data.columns.registry import KINDS
from mlpx.data.columns.scalar import FLAG, Scalar
from mlpx.data.columns.text import Text
from mlpx.data.encoder import Encoder
from mlpx.data.features import ArrayInputs, TableInputs
from mlpx.data.read.with_schema import used_features
from mlpx.data.rows import LARGEST_NUMBER
from mlpx.data.scaling import BOUND, Scale
from mlpx.data.schema import CategoryInput, Column
from mlpx.errors import UsageError, quoted
from mlpx.nn.backends.onnx_graph import Graph, Value, joined

OUTPUTS = ("prediction", "probabilities")


def encoded(graph: Graph, encoder: Encoder, missing: Missing) -> tuple[Value | None, Value | None]:
    """The numbers and the codes; None for whichever the model has none of."""
    inputs = encoder.inputs
    if isinstance(inputs, ArrayInputs):
        return _array(graph, inputs), None
    assert encoder.layout
    columns = {column.name: column for column in used_features(encoder.layout)}
    declared = missing_by_column(missing, encoder.layout.names)
    raw = {name: _input(KINDS[c.kind], graph, c, declared[name]) for name, c in columns.items()}
    codes = [
        _codes(raw[each.column], each, columns[each.column], declared[each.column])
        for each in inputs.categories
    ]
    return _numbers(raw, inputs, columns), joined(codes) if codes else None


@singledispatch
def _input(kind: ColumnKind, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    """The graph's input for a column, with NaN for the numbers that mean missing."""
    raise UsageError(f"mlpx cannot write a column of the kind {kind.name} as ONNX.")


@_input.register
def _free_text(kind: Text, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    raise UsageError(
        f"ONNX cannot hold the free text in {quoted(column.name)}: it cannot hash n-grams.",
        f"Train again with dataset.ignore=[{column.name}], or use this model through mlpx serve.",
    )


@_input.register
def _category(kind: Categorical, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    return _declare(graph, column, object)


@_input.register
def _scalar(kind: Scalar, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    x = _declare(graph, column, np.float64)
    return _blank_at(x, x, column.markers)


@_input.register
def _number(kind: Numeric, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    x = _scalar(kind, graph, column, missing)
    x = _blank_at(x, x, marker_numbers(missing))
    return _blank_unless(x.op("Abs").op("Less", LARGEST_NUMBER, dtype=bool), x)


@_input.register
def _date(kind: Date, graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    x = _scalar(kind, graph, column, missing)
    if column.literal:
        return x
    days = (x / DAY).op("Floor")
    x = _blank_unless(days.op("GreaterOrEqual", FIRST_DAY, dtype=bool), x)
    x = _blank_unless(days.op("LessOrEqual", LAST_DAY, dtype=bool), x)
    return _blank_at(x, days, PLACEHOLDERS)


def _declare(graph: Graph, column: Column, dtype: type) -> Value:
    name = f"{column.name} (input)" if column.name in OUTPUTS else column.name
    return graph.input(name, dtype, ["rows"]).reshape(-1, 1)


def _blank_at(x: Value, tested: Value, markers: Sequence[float]) -> Value:
    for marker in markers:
        x = tested.op("Equal", marker, dtype=bool).where(x.graph.constant(np.nan, np.float64), x)
    return x


def _blank_unless(kept: Value, x: Value) -> Value:
    return kept.where(x, x.graph.constant(np.nan, np.float64))


def _array(graph: Graph, inputs: ArrayInputs) -> Value:
    x = graph.input("input", np.float64 if inputs.scales else np.float32, ["rows", *inputs.shape])
    x = x.reshape(-1, inputs.widths[0])
    return _scaled(x, inputs.scales) if inputs.scales else x * (1 / 255)


def _numbers(
    raw: dict[str, Value], inputs: TableInputs, columns: dict[str, Column]
) -> Value | None:
    parts = [_part(raw[n.column], n.part, columns[n.column].suspects) for n in inputs.numbers]
    return _scaled(joined(parts), [number.scale for number in inputs.numbers]) if parts else None


def _part(x: Value, part: str, suspects: Sequence[float]) -> Value:
    if part == "missing":
        return x.op("IsNaN", dtype=bool).cast(np.float64)
    if part.startswith(FLAG):
        return x.op("Equal", suspects[int(part.removeprefix(FLAG))], dtype=bool).cast(np.float64)
    x = _blank_at(x, x, suspects)
    if part in ("value", "tail"):
        return x
    period, function = part.split("_")
    time = x if period == "day" else (x / DAY).op("Floor") * DAY
    angle = time.op("Mod", PERIODS[period], fmod=1) * (2 * np.pi / PERIODS[period])
    return (angle + {"sin": 0, "cos": np.pi / 2}[function]).op("Sin")


def _scaled(x: Value, scales: list[Scale]) -> Value:
    fill = x.graph.constant([scale.fill for scale in scales], np.float64)
    x = x.op("IsNaN", dtype=bool).where(fill, x) - [scale.centre for scale in scales]
    return (x * [scale.factor for scale in scales]).op("Clip", -BOUND, BOUND).cast(np.float32)


def _codes(text: Value, category: CategoryInput, column: Column, missing: Sequence[str]) -> Value:
    """ONNX has no portable way to fold letter case, so the graph lists the usual spellings."""
    exact = {key: code for code, key in enumerate(category.keys, start=1)}
    others = [] if column.literal else [*column.variants, *TRUTH_WORDS]
    spelt = sorted({each for key in (*exact, *others) for each in _spellings(key, column)})
    keys = category_keys(pl.Series(spelt, dtype=pl.String)).to_list()
    keys = keys if column.literal else matched(keys, category.keys, column.cased)
    codes = {each: exact[key] for each, key in zip(spelt, keys, strict=True) if key in exact}
    codes |= {each: exact.get(BLANK, 0) for key in missing for each in _spellings(key, column)}
    return text.op(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=0,
    )


def _spellings(key: str, column: Column) -> Iterator[str]:
    """The usual ones among those that the table reader takes for this category."""
    any_case = key in ("true", "false") or not (column.literal or column.cased)
    cases = key.lower(), key.upper(), key.title(), key.capitalize()
    for each in (key, *cases) if any_case else (key,):
        yield from (each, unicodedata.normalize("NFD", each))
    if re.fullmatch(r"-?\d+", key):
        yield from (f"{key}.0", f"{key}.00", f"{key},0")
    if re.fullmatch(r"-?\d+\.\d\d?", key):
        yield key.replace(".", ",")
