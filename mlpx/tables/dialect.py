"""Detects a text file's dialect from its first lines: separator, comments and row names."""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mlpx.config.rules import SEPARATOR_NAMES
from mlpx.config.schema import DatasetConfig
from mlpx.tables.header import is_value, locate, looks_numeric
from mlpx.tables.limits import MAX_LINE_CHARACTERS
from mlpx.tables.sheet import Expected, folded

SEPARATORS = "\t;|,"  # On a tie the comma loses: 1,5;2,5 is two numbers.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _private_csv_module() -> Any:
    """Load a private copy of the `csv` parser, so that our field limit stays ours."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARACTERS)
    return module


csv = _private_csv_module()


class Record(NamedTuple):
    """A row that is not blank, and the lines that it takes."""

    before: int  # The number of lines above it.
    after: int  # The number of lines above the next row.
    cells: list[str]


def evenly_spaced(line: str, tabs: bool) -> str:
    """Prepare a line of aligned columns to be split at spaces."""
    return (line.replace("\t", " ") if tabs else line).rstrip(" \n") + "\n"


def records(lines: Sequence[str], separator: str, tabs: bool = True) -> Iterator[Record]:
    if separator == " " and tabs:
        lines = [evenly_spaced(line, tabs) for line in lines]
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        if any(cell.strip() for cell in row):
            yield Record(before, reader.line_num, row)
        before = reader.line_num


def find_separator(lines: list[str], expected: Expected, settings: DatasetConfig) -> str:
    if given := settings.separator:
        return SEPARATOR_NAMES.get(given, given)
    fits = {separator: _agreeing_rows(lines, separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    if not expected.literal and _is_aligned(lines, best, fits[best], expected):
        return " "
    return best if fits[best] else ","


def _agreeing_rows(lines: list[str], separator: str) -> int:
    """Count the rows that have the most common number of fields, if that is two or more."""
    lengths = Counter(len(record.cells) for record in records(lines, separator))
    lengths.pop(1, None)
    return max(lengths.values(), default=0)


def _is_aligned(lines: list[str], rival: str, rival_fit: int, expected: Expected) -> bool:
    """Return whether white space separates the columns, and is not just part of the cells."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    if rival != "\t" and rival_fit > len(filled) / 2:
        return False
    names = {folded(name) for name in expected.names if not name.isdecimal()}
    # It is the header of a single column.
    if any(folded(line).strip('"') in names for line in filled):
        return False
    rows = [record.cells for record in records(filled, " ")]
    width, fit = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    numbers = any(sum(bool(_NUMBER.fullmatch(c)) for c in cells) >= fit / 2 for cells in columns)
    if width < 2 or fit < len(rows) / 2 or not numbers:
        return False
    if rival_fit <= len(filled) / 2:
        return True
    # Tabs fit too. They lose if they are doubled to align, or stand beside runs of spaces.
    padded = sum(bool(re.search(r"\d {2,}[-+.]?\d", line)) for line in filled) > len(filled) / 2
    doubled = fit == len(rows) > rival_fit and any("\t\t" in line for line in filled)
    return doubled or (padded and fit >= rival_fit)


def without_comments(
    lines: list[str], separator: str, expected: Expected, settings: DatasetConfig
) -> list[str]:
    """Blank the "#" lines above rows of numbers, but keep the last as the header if it is one.

    NumPy's `savetxt` writes its header so. A first column that is called "# of rooms" stays.
    """
    count = next((n for n, line in enumerate(lines) if not line.startswith("#")), 0)
    first = next(records(lines[count:], separator), None) if count else None
    if first is None:
        return lines
    bare = lines[count - 1].removeprefix("#").lstrip(" ")
    names = next(records([bare], separator), Record(0, 0, [""])).cells
    known = {folded(name) for name in expected.names}
    numbers = all(looks_numeric(c.strip()) for c in first.cells if is_value(c.strip(), settings))
    if len(names) != len(first.cells) or not names[0] or _NUMBER.fullmatch(names[0]):
        cells = next(records(lines[count - 1 : count], separator)).cells
        comment = numbers and len(cells) != len(first.cells)
        return ["\n"] * count + lines[count:] if comment else lines
    written = folded(lines[count - 1][: -len(bare)] + names[0])
    a_count = written in known or written.startswith("# of ") or not written.startswith("# ")
    if folded(names[0]) in known or (numbers and not a_count):
        return ["\n"] * (count - 1) + [bare] + lines[count:]
    return lines


def header_before_row_names(
    found: list[Record], lines: list[str], expected: Expected, settings: DatasetConfig
) -> int | None:
    """Find a header that is one field short, as R writes it when rows have names."""
    usual = Counter(len(record.cells) for record in reversed(found)).most_common(1)[0][0]
    rows = [record.cells for record in found]
    position = next(n for n, row in enumerate(rows) if len(row) == usual) - 1
    if settings.header is False or position < 0 or len(rows[position]) != usual - 1:
        return None
    # The short line is a title unless it has a known name, or the rows below it have no header.
    names = {folded(name) for name in expected.names if not name.isdecimal()}
    if names.isdisjoint(map(folded, rows[position])) and (
        usual < 3 or any(map(looks_numeric, rows[position])) or locate(rows, expected, settings)[1]
    ):
        return None
    body = [record for record in found[position + 1 :] if len(record.cells) == usual]
    row_names = {record.cells[0].strip() for record in body}
    # A stray separator also makes a row long, so one or two rows count only if quoted as R does.
    enough = len(body) > 2 or all(lines[record.before].startswith('"') for record in body)
    measured = any("." in name and _NUMBER.fullmatch(name) for name in row_names)
    ends_filled = any(record.cells[-1].strip() for record in body)
    return (
        position
        if enough and ends_filled and len(row_names) == len(body) and not measured
        else None
    )
