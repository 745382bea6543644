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


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(cell))


def is_value(cell: str, dataset: DatasetConfig) -> bool:
    """Whether a cell is neither blank nor a marker for a missing value."""
    markers = dataset.missing
    own = chain(*markers.values()) if isinstance(markers, dict) else markers
    return bool(cell) and cell.lower() not in MISSING_WORDS and cell not in own


def mostly_figures(values: Sequence[str]) -> bool:
    return sum(map(is_figure, values)) > 0.8 * len(values)


def column_values(rows: Sequence[Row], place: int, dataset: DatasetConfig) -> list[str]:
    return [row[place] for row in rows if place < len(row) and is_value(row[place], dataset)]


def locate(rows: Sequence[Row], expected: Expected, dataset: DatasetConfig) -> tuple[int, bool]:
    """Which of these rows, none blank, is the table's first, and whether that is a header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    usually_filled = median_high(sum(map(bool, row)) for row in rows)
    width = median_high(max(n for n, cell in enumerate(row, start=1) if cell) for row in rows)
    places = range(len(rows) if dataset.skip_rows is None else 1)
    wide = [place for place in places if len(rows[place]) >= width] or [0]
    # A title can be padded to the table's width, but it fills few cells.
    full = [place for place in wide if sum(map(bool, rows[place])) > usually_filled / 2] or wide
    if dataset.header is False:
        return wide[0], False
    known = [_known_names(rows[place], expected, width) for place in places]
    if any(known):
        return max(places, key=lambda place: (known[place], place in full)), True
    first, body = rows[full[0]], rows[full[0] + 1 :]
    if dataset.header or _is_header(first, body, expected.header, dataset):
        return full[0], True
    return wide[0], False


def _known_names(row: Row, expected: Expected, width: int) -> int:
    names = {folded(name) for name in expected.names}
    found = names & {folded(cell) for cell in row}
    # The target "3" may mean the third column, so a cell "3" does not prove its row a header.
    telling = any(not name.isdecimal() or int(name) > width for name in found)
    return len(found) if telling or (expected.header and found == names) else 0


def _is_header(
    first: Row, body: Sequence[Row], expected: bool | None, dataset: DatasetConfig
) -> bool:
    columns = [column_values(body, place, dataset) for place in range(len(first))]
    pairs = list(zip(first, columns, strict=True))
    over_figures = [name for name, cells in pairs if mostly_figures(cells)]
    if any(is_value(name, dataset) and not is_figure(name) for name in over_figures):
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
    return not any(name in cells or is_figure(name) for name, cells in pairs)
