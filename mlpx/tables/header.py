"""Finds where a table starts among a file's first rows, and whether it starts with a header."""

import re
from collections.abc import Sequence
from itertools import chain
from statistics import median_high

from mlpx.config.schema import DatasetConfig
from mlpx.tables.sheet import MISSING_WORDS, Expected, folded

HEAD_ROWS = 200
_FIGURE = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d\s.,:/'+-]*([eET][\d.:+-]+Z?)?[%)€]?")

Row = Sequence[str]


def looks_numeric(cell: str) -> bool:
    """Return whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(cell))


def is_value(cell: str, settings: DatasetConfig) -> bool:
    """Return whether a cell is neither blank nor a missing-value code."""
    missing_codes = settings.missing
    listed_codes = (
        chain(*missing_codes.values()) if isinstance(missing_codes, dict) else missing_codes
    )
    return bool(cell) and cell.lower() not in MISSING_WORDS and cell not in listed_codes


def mostly_numeric(values: Sequence[str]) -> bool:
    return sum(map(looks_numeric, values)) > 0.8 * len(values)


def column_values(rows: Sequence[Row], position: int, settings: DatasetConfig) -> list[str]:
    return [
        row[position] for row in rows if position < len(row) and is_value(row[position], settings)
    ]


def locate(rows: Sequence[Row], expected: Expected, settings: DatasetConfig) -> tuple[int, bool]:
    """Return which of these non-blank rows starts the table, and whether that row is a header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    usually_filled = median_high(sum(map(bool, row)) for row in rows)
    width = median_high(max(n for n, cell in enumerate(row, start=1) if cell) for row in rows)
    positions = range(len(rows) if settings.skip_rows is None else 1)
    wide = [position for position in positions if len(rows[position]) >= width] or [0]
    # A title can be padded to the table's width, but it fills few cells.
    full = [
        position for position in wide if sum(map(bool, rows[position])) > usually_filled / 2
    ] or wide
    if settings.header is False:
        return wide[0], False
    known = [_known_names(rows[position], expected, width) for position in positions]
    if any(known):
        return max(positions, key=lambda position: (known[position], position in full)), True
    first, body = rows[full[0]], rows[full[0] + 1 :]
    if settings.header or _is_header(first, body, expected.header, settings):
        return full[0], True
    return wide[0], False


def _known_names(row: Row, expected: Expected, width: int) -> int:
    names = {folded(name) for name in expected.names}
    found = names & {folded(cell) for cell in row}
    # The target "3" may mean the third column, so a cell "3" does not prove its row a header.
    telling = any(not name.isdecimal() or int(name) > width for name in found)
    return len(found) if telling or (expected.header and found == names) else 0


def _is_header(
    first: Row, body: Sequence[Row], expected: bool | None, settings: DatasetConfig
) -> bool:
    columns = [column_values(body, position, settings) for position in range(len(first))]
    pairs = list(zip(first, columns, strict=True))
    over_figures = [name for name, cells in pairs if mostly_numeric(cells)]
    if any(is_value(name, settings) and not looks_numeric(name) for name in over_figures):
        return True
    # pandas numbers the columns of a frame that has no names.
    names = [name for name in first if name]
    unlike_data = (
        expected is None or len(names) > 5 or any("." in c for cells in columns for c in cells)
    )
    if len(names) > 2 and names == list(map(str, range(len(names)))) and unlike_data:
        return True
    if expected is not None:
        return expected
    return not any(name in cells or looks_numeric(name) for name, cells in pairs)
