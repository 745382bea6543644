"""Reads and writes JSON Lines. A first pass collects the keys, since any line may add one."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, quoted
from mlpx.tables.limits import MAX_COLUMNS, check_density, reading
from mlpx.tables.nested import Flattening
from mlpx.tables.sheet import (
    POLARS_ERRORS,
    Batch,
    Expected,
    Sheet,
    batch_rows,
)
from mlpx.tables.text import blocks, open_text

NumberedLines = dict[int, str]  # Lines, by their numbers in the file.
_NESTED = r'"\s*:\s*[\[{]'
SURVEY_LINES = 250


class Number(str):
    """A JSON number, kept as it is written so that no digit is lost."""


def open_jsonl(path: Path, settings: DatasetConfig, expected: Expected) -> Sheet:
    # These errors come from an escaped half of a Unicode character, or from endless nesting.
    with reading(path, UnicodeError, RecursionError):
        table = _Records(path, settings, Flattening(path, settings, expected))
    if not table.names:
        raise UsageError(f"{path} is empty.")
    return Sheet(path, table.names, table.batches(), line_word="line")


class _Records:
    """One file's columns, and a reader of its cells."""

    def __init__(self, path: Path, settings: DatasetConfig, flattening: Flattening) -> None:
        self._path, self._encoding, self._flattening = path, settings.encoding, flattening
        self._literal, self._nested = flattening.literal, False
        # For each key, the lengths of its lists of numbers; None stands for any other value.
        self._shapes: dict[str, set[int | None]] = {}
        rows = values = 0
        for lines in self._lines(SURVEY_LINES):
            rows, values = rows + len(lines), values + self._survey(lines)
            if len(self._shapes) > MAX_COLUMNS:
                raise UsageError(
                    f"a table can have {MAX_COLUMNS:,} columns, and {path} has more keys than that "
                    f"by line {max(lines):,}.",
                    "Each key becomes a column, so every line should use the same ones.",
                )
        records = {name[: dot.start()] for name in self._shapes for dot in re.finditer(r"\.", name)}
        self._items: dict[str, list[str]] = {}
        self.names: list[str] = []
        for name, shapes in self._shapes.items():
            if len(shapes) == 1 and (length := next(iter(shapes))) and flattening.allows(name):
                self._items[name] = flattening.item_names(name, length)
            # Otherwise it is a record that was null.
            if shapes or name not in records or not flattening.allows(name):
                self.names += self._items.get(name, [name])
        if not self._literal:
            check_density(path, rows, len(self.names), values)

    def batches(self) -> Iterator[Batch]:
        schema = dict.fromkeys(self.names, pl.String)
        for lines in self._lines(batch_rows(len(schema))):
            cells = None if self._nested else _read_flat(lines, schema)
            if cells is None:
                with reading(self._path, UnicodeError, RecursionError):
                    cells = pl.DataFrame([self._cells(*line) for line in lines.items()], schema)
            yield Batch(cells, np.array(list(lines)))

    def _lines(self, most: int) -> Iterator[NumberedLines]:
        """Yield the lines that are not blank, up to `most` at a time."""
        done = 0
        with open_text(self._path, self._encoding) as file:
            for block in blocks(self._path, file):
                lines = block.removeprefix("\ufeff").split("\n")[:-1]
                filled = ((n, line) for n, line in enumerate(lines, done + 1) if line.strip())
                done += len(lines)
                while some := dict(islice(filled, most)):
                    yield some

    def _survey(self, lines: NumberedLines) -> int:
        """Collect the keys of some lines, and count their values."""
        text = pl.Series(list(lines.values()))
        nested, values = text.str.contains(_NESTED).any(), int(text.str.count_matches(":").sum())
        self._nested |= nested and not self._literal
        # If all keys were different, polars would make this many cells for each line.
        cells = None if nested or values > batch_rows(len(lines)) else _read_flat(lines, None)
        if cells is not None:
            for column in cells:
                shapes = self._shapes.setdefault(column.name, set())
                shapes.update([None] if column.count() else [])
            return values
        values = 0
        for number, line in lines.items():
            for name, value in self._fields(self._record(number, line)):
                shapes = self._shapes.setdefault(name, set())
                numbers = isinstance(value, list) and all(
                    isinstance(item, Number | None) for item in value
                )
                values += len(value) if numbers else 1
                if value is not None and value != []:
                    shapes.add(len(value) if numbers else None)
        return values

    def _record(self, number: int, line: str) -> dict[str, Any]:
        """Parse a line with Python's decoder, which lets us name the line, and accepts NaN."""
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UsageError(f"{self._path}, line {number} is not a JSON object: {quoted(line)}")
        return record

    def _fields(self, record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in record.items():
            if isinstance(value, dict) and self._flattening.allows(prefix + key):
                yield from self._fields(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    def _cells(self, number: int, line: str) -> dict[str, str | None]:
        cells: dict[str, str | None] = {}
        for name, value in self._fields(self._record(number, line)):
            if name in self._items:
                cells.update(zip(self._items[name], value or (), strict=False))
            else:
                cells[name] = value if isinstance(value, str | None) else json.dumps(value)
        return cells


_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number)


def _read_flat(
    lines: NumberedLines, schema: dict[str, type[pl.String]] | None
) -> pl.DataFrame | None:
    """Parse with polars, which is many times quicker than Python. Return None if it fails."""
    try:
        cells = pl.read_ndjson(
            "\n".join(lines.values()).encode(), schema=schema, infer_schema_length=None
        )
    except POLARS_ERRORS:
        return None
    return cells if len(cells) == len(lines) else None


def write_jsonl(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())
