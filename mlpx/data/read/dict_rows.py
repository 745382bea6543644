"""Reads rows that a program gives as dicts or lists, such as the JSON of a request.

Each row is read on its own, by training's conventions, and none is taken for a header or a total.
Plain cells, such as a number or a known category, take a fast path around polars, whose calls would
take a hundred times as long as the network does for one row.
"""

import math
import re
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.cells import Cells, FileContext, missing_by_column
from mlpx.data.columns.number_text import numeric_missing_codes
from mlpx.data.columns.registry import COLUMN_TYPES, parse
from mlpx.data.columns.scalar import Scalar
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.rows import LARGEST_NUMBER, Coded, Rows, Values
from mlpx.data.schema import Column
from mlpx.errors import UsageError, counted, nearest, quoted
from mlpx.tables.sheet import Sheet, folded
from mlpx.warnings import add_warnings

Cell = str | float | None  # Only a numeric column has floats.
FEW_ROWS = 1000  # For more rows than this, polars is quicker than the fast path.


class RowError(UsageError):
    """A row that cannot be read. `row` counts from 1; an array's `column` is a position from 1."""

    def __init__(self, *lines: str, row: int = 0, column: str | int | None = None) -> None:
        super().__init__(*lines)
        self.row, self.column = row, column


class RowReader:
    """Reads rows for one table model. It keeps no state between calls."""

    def __init__(self, encoder: TableEncoder, settings: DatasetConfig) -> None:
        self._schema, self._settings = encoder.schema, settings
        self.columns = encoder.schema.used_features
        self._missing = missing_by_column(settings.missing, encoder.schema.names)
        parts = (folded(column.name).split(".") for column in self.columns)
        self._nests = {".".join(each[:end]) for each in parts for end in range(1, len(each))}
        self._missing_codes = {
            column.name: {*column.missing_codes, *numeric_missing_codes(self._missing[column.name])}
            for column in self.columns
        }
        self._known = {
            name: set(keys) - {"", *self._missing[name]}
            for name, keys in encoder.vocabularies.items()
        }

    def read(self, rows: Sequence[Any]) -> Rows:
        many = len(rows) > FEW_ROWS
        cells: dict[str, Sequence[Cell]] = {}
        if many and set(map(type, rows)) == {dict}:
            cells = {column.name: _uniform_cells(rows, column) for column in self.columns}
        if mixed := [column for column in self.columns if not cells.get(column.name)]:
            by_row = [self._cells(row, n, mixed) for n, row in enumerate(rows, start=1)]
            cells |= zip((column.name for column in mixed), zip(*by_row, strict=True), strict=True)
        features = {}
        for column in self.columns:
            values = None if many else self._plain(column, cells[column.name])
            features[column.name] = (
                self._parse_fully(column, cells[column.name]) if values is None else values
            )
        return Rows(len(rows), features, lines=np.arange(1, len(rows) + 1))

    def read_if_plain(self, row: Mapping[Any, Any]) -> Rows | None:
        """Read one row on the fast path, or return None if any cell needs the full parser."""
        features: dict[str, Any] = {}
        for column in self.columns:
            cell = _cell(row.get(column.name, ...), column)
            if cell is ... or (values := self._plain(column, [cell])) is None:
                return None
            features[column.name] = values
        return Rows(1, features, lines=np.ones(1, int)) if features else None

    def _cells(self, row: Any, number: int, columns: list[Column]) -> list[Cell]:
        if isinstance(row, list | tuple):
            row = self._by_position(row, number)
        if not isinstance(row, Mapping):
            what = f"row {number} must give each column by name, and is {quoted(row)}."
            raise RowError(what, row=number)
        cells, alike = [], None
        for column in columns:
            if (value := row.get(name := column.name, ...)) is ...:
                alike = alike or dict(_flattened(row, self._nests))
                if (value := alike.get(folded(name), ...)) is ...:
                    others = [str(key) for key in row if key not in self._schema.names]
                    raise RowError(
                        f"row {number} has no column {quoted(name)}.{nearest(name, others[:1000])}",
                        "For a blank, give null, or in Python None.",
                        row=number,
                        column=name,
                    )
            if (cell := _cell(value, column)) is ...:
                what = f"holds a {type(value).__name__}, not a single value."
                hint = "Several rows go in a list, each with its own columns."
                raise RowError(
                    f"row {number}: {quoted(name)} {what}", hint, row=number, column=name
                )
            if isinstance(cell, str) and not cell.isascii() and re.search("[\ud800-\udfff]", cell):
                what = f"{quoted(cell)} in {quoted(name)} has half a Unicode character."
                raise RowError(f"row {number}: {what}", row=number, column=name)
            cells.append(cell)
        return cells

    def _by_position(self, row: Sequence[Any], number: int) -> dict[str, Any]:
        targets = [column.name for column in self._schema.targets]
        without = [name for name in self._schema.names if name not in targets]
        for names in (without, self._schema.names):
            if len(row) == len(names):
                return dict(zip(names, row, strict=True))
        raise RowError(
            f"row {number} has {counted(len(row), 'value')}, which go by position here. The "
            f"training file had {len(without)} without the target.",
            row=number,
        )

    def _plain(self, column: Column, cells: Sequence[Cell]) -> Values | None:
        """Return what `parse` would if every cell is plain, and otherwise None."""
        if (known := self._known.get(column.name)) is not None:
            if not all(cell is None or cell in known for cell in cells):
                return None
            keys: dict[Any, int] = {}
            codes = [-1 if cell is None else keys.setdefault(cell, len(keys)) for cell in cells]
            return Coded(np.array(codes, np.int32), list(keys))
        column_type, missing = COLUMN_TYPES[column.type], self._missing[column.name]
        if not isinstance(column_type, Scalar):
            return None
        if any(cell in missing for cell in cells):
            return None
        numbers = [math.nan if c is None else column_type.parse_one(column, c) for c in cells]
        plain = None not in numbers and self._missing_codes[column.name].isdisjoint(numbers)
        return np.array(numbers) if plain else None

    def _parse_fully(self, column: Column, cells: Sequence[Cell]) -> Values:
        """Parse any cells. Floats are parsed apart from text, as only text has a decimal mark."""
        is_float = np.array([isinstance(cell, float) for cell in cells])
        if not is_float.any():
            return self._parsed(column, cells, np.arange(len(cells)), pl.String)
        values = np.empty(len(cells))
        for chosen, dtype in ((is_float, pl.Float64), (~is_float, pl.String)):
            if len(positions := np.flatnonzero(chosen)):
                values[positions] = np.asarray(self._parsed(column, cells, positions, dtype))
        return values

    def _parsed(
        self,
        column: Column,
        cells: Sequence[Cell],
        positions: np.ndarray,
        dtype: Any,
    ) -> Values:
        raw = pl.Series([cells[position] for position in positions.tolist()], dtype=dtype)
        sheet = Sheet(Path("the data"), [column.name], iter(()), typed=True)
        file = FileContext(sheet, self._settings, {}, list(self._missing))
        if convention := column.convention or COLUMN_TYPES[column.type].usual_convention:
            file.conventions[column.name] = convention

        def parse_first(count: int) -> Values | UsageError:
            try:
                return parse(column, Cells(column.name, raw[:count], positions[:count] + 1, file))
            except UsageError as error:
                return error

        if not isinstance(values := parse_first(len(raw)), UsageError):
            add_warnings(file.warnings)
            return values
        counts = range(1, len(raw) + 1)
        good = bisect(counts, False, key=lambda count: isinstance(parse_first(count), UsageError))
        number = int(positions[good]) + 1
        # Keep the error's first line. The others give advice about files.
        what = str(parse_first(good + 1)).split("\n")[0].removeprefix(f"{sheet.path}, ")
        if convention == "iso":
            what = (
                f"row {number}: {quoted(raw[good])} in {quoted(column.name)} is not a date with "
                "one reading, such as 2024-01-31 or 2024-01-31T14:30:00Z."
            )
        raise RowError(what, row=number, column=column.name)


def _uniform_cells(rows: Sequence[dict[Any, Any]], column: Column) -> Sequence[Cell]:
    """Return a column's cells at once if they are all numbers or all ASCII, and otherwise none."""
    cells: list[Any] = [row.get(column.name, ...) for row in rows]
    types = set(map(type, cells)) - {NoneType}
    if column.type == "numeric" and types <= {float, int}:
        with suppress(OverflowError):
            return np.array(cells, float).tolist()
    return cells if types <= {str} and "".join(filter(None, cells)).isascii() else ()


def _cell(value: Any, column: Column) -> Any:
    """Convert a Python value to a `Cell`, or return ... if it is not a single value."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, np.timedelta64):  # NumPy counts these among its integers.
        return _cell(value.astype("m8[us]").item(), column)
    if isinstance(value, float | int | np.floating | np.integer | Decimal):
        return None if value != value else COLUMN_TYPES[column.type].cell_of_number(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values.
        return None
    if isinstance(value, date | time | timedelta | np.datetime64):
        return str(value)
    return ...


def array_rows_of(rows: Sequence[Any], shape: list[int]) -> Rows:
    """Read rows that are given as lists of numbers, for a model of arrays."""
    arrays = [_array(row, number, shape) for number, row in enumerate(rows, start=1)]
    return Rows(len(rows), np.array(arrays), lines=np.arange(1, len(rows) + 1))


def _flattened(
    row: Mapping[Any, Any], nests: set[str], start: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield cells by folded name. Those in `nests` are flattened as in a table: m.a, v.1."""
    for key, value in row.items():
        yield (name := folded(f"{start}{key}")), value
        if isinstance(value, Mapping | list) and name in nests:
            inner = value if isinstance(value, Mapping) else dict(enumerate(value, start=1))
            yield from _flattened(inner, nests, f"{name}.")


def _array(row: Any, number: int, shape: list[int]) -> np.ndarray:
    """Read one row for a model of arrays: flat, or nested in training's shape."""
    try:
        values = np.array(row, object)
    except (ValueError, RuntimeError):  # Lists of unequal lengths, or nested too deep for NumPy.
        values = np.empty(0)
    sides, size = [n for n in values.shape if n > 1], math.prod(shape)
    fits = len(sides) < 2 or sides == [n for n in shape if n > 1]
    if isinstance(row, Mapping) or values.size != size or not fits:
        nested = f", or nested lists of shape {tuple(shape)}" if len(shape) > 1 else ""
        raise RowError(
            f"row {number} must be a list of {counted(size, 'number')}{nested}, as the model "
            f"was trained on arrays. It is {quoted(row)}.",
            row=number,
        )
    for position, value in enumerate(cells := values.ravel().tolist(), start=1):
        value = value.item() if isinstance(value, np.generic) else value
        if not (isinstance(value, int | float) and abs(value) < LARGEST_NUMBER):
            what = f"{quoted('null' if value is None else value)} in column {position}"
            raise RowError(
                f"row {number}: {what} is not a finite number.", row=number, column=position
            )
    return np.array(cells, np.float64).reshape(shape)
