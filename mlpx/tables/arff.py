"""Reads ARFF, the format of Weka and OpenML.

SciPy's reader refuses string attributes, sparse rows and labels outside ASCII, and does not stream.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, counted, quoted
from mlpx.tables.delimited import open_delimited
from mlpx.tables.limits import check_columns
from mlpx.tables.sheet import Batch, Expected, Sheet, batch_rows
from mlpx.tables.text import open_text, read_line

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_FIELD = re.compile(rf"(?:^|,)\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,]*+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def open_arff(path: Path, settings: DatasetConfig, expected: Expected) -> Sheet:
    if expected.literal:
        return open_delimited(path, settings, expected)
    lines = _lines(path, settings.encoding)
    names: list[str] = []
    types: list[str] = []
    for number, line in lines:
        if line.lower().startswith("@data") and names:
            return Sheet(path, names, _batches(path, lines, types), line_word="line")
        attribute = _ATTRIBUTE.match(line)
        if attribute and not attribute[2].lower().startswith("relational"):
            names.append(_text(attribute[1]) or "?")
            types.append(attribute[2])
            check_columns(path, len(names))
        elif not line.lower().startswith("@relation"):
            raise UsageError(
                f"{path}, line {number} should declare a plain @attribute: {quoted(line)}"
            )
    raise UsageError(f"{path} is not ARFF: it has no @data line.")


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither blank nor comments, with their numbers."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: read_line(path, file), ""), start=1):
            if (bare := line.removeprefix("\ufeff").strip()) and not bare.startswith("%"):
                yield number, bare


def _batches(path: Path, lines: Iterator[tuple[int, str]], types: list[str]) -> Iterator[Batch]:
    # A sparse row leaves out its zeros. For a nominal attribute, the first label counts as zero.
    labels = [
        declaration[1:].partition("}")[0] if declaration.startswith("{") else None
        for declaration in types
    ]
    zeros = ["0" if nominal is None else _text(_fields(nominal)[0]) for nominal in labels]
    declared = [str(position) for position, nominal in enumerate(labels) if nominal is not None]
    schema = dict.fromkeys(map(str, range(len(types))), pl.String)
    while some := dict(islice(lines, batch_rows(4 * len(types)))):
        rows = [_row(f"{path}, line {number}", line, zeros) for number, line in some.items()]
        cells = pl.DataFrame(rows, schema, orient="row")
        yield Batch(cells.cast(dict.fromkeys(declared, pl.Categorical)), np.array(list(some)))


def _row(where: str, line: str, zeros: list[str | None]) -> list[str | None]:
    if line.startswith("{") and line.endswith("}"):
        row = list(zeros)
        for field in filter(str.strip, _fields(line[1:-1])):
            entry = re.fullmatch(r"([0-9]{1,9})\s+(.+)", field.strip())
            if not entry or int(entry[1]) >= len(row):
                raise UsageError(f"{where}: {quoted(field)} is not a column's number and a value.")
            row[int(entry[1])] = _text(entry[2])
        return row
    row = list(map(_text, _fields(line)))
    if len(row) != len(zeros):
        raise UsageError(
            f"{where} has {counted(len(row), 'field')}, but the file declares "
            f"{counted(len(zeros), 'attribute')}."
        )
    return row


def _fields(line: str) -> list[str]:
    if "'" in line or '"' in line:
        return _FIELD.findall(line)
    return line.split("," if "," in line else "\t")


def _text(field: str) -> str | None:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])
    return None if field == "?" else field
