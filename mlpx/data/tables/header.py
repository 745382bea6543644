"""Finds where a table starts among a file's first rows, and whether it starts with a header."""

import re
from collections.abc import Sequence
from statistics import median_high

from mlpx.config.schema import DatasetConfig
from mlpx.data.tables.numbers import MISSING_WORDS
from mlpx.data.tables.sheet import Expected, folded

HEAD_ROWS = 200
_FIGURE = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d\s.,:/'+-]*([eET][\d.:+-]+Z?)?[%)€]?")

Row = Sequence[str]


def locate(rows: Sequence[Row], expected: Expected, dataset: DatasetConfig) -> tuple[int, bool]:
    """Which of these rows, none blank, is the table's first, and whether that is a header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = median_high(sum(map(bool, row)) for row in rows)
    length = median_high(max(n for n, cell in enumerate(row, start=1) if cell) for row in rows)
    places = range(len(rows) if dataset.skip_rows is None else 1)

    if dataset.header is not False:
        wanted = {folded(name) for name in expected.names}
        # A number that could be a position is more likely a cell than a name.
        sure = {name for name in wanted if not name.isdecimal() or int(name) > length}
        hits = [
            len(cells & wanted) if cells & sure or (expected.header and wanted <= cells) else 0
            for cells in ({folded(cell) for cell in rows[place]} for place in places)
        ]
        best = max(
            places, key=lambda place: (hits[place], sum(map(bool, rows[place])) > filled / 2)
        )
        if hits[best]:
            return best, True

    def belongs(row: Row) -> bool:
        cells = [cell for cell in row if cell]
        figures = sum(bool(_FIGURE.fullmatch(cell)) for cell in cells)
        return len(row) >= length and (len(cells) > filled / 2 or figures == len(cells))

    start = next((place for place in places if belongs(rows[place])), 0)
    if dataset.header is not None:
        return start, dataset.header
    return start, _is_header(rows[start], rows[start + 1 :], expected.header)


def _is_header(first: Row, body: Sequence[Row], expected: bool | None) -> bool:
    columns = [
        [row[i] for row in body if i < len(row) and _is_value(row[i])] for i in range(len(first))
    ]
    over_figures = [
        name
        for name, cells in zip(first, columns, strict=True)
        if cells and sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > 0.8 * len(cells)
    ]
    if any(_is_value(name) and not _FIGURE.fullmatch(name) for name in over_figures):
        return True
    # pandas numbers the columns of a frame that has no names.
    names = [name for name in first if name]
    if len(names) > (2 if expected is None else 5) and names == list(map(str, range(len(names)))):
        return True
    if expected is not None:
        return expected
    recurs = any(name in cells for name, cells in zip(first, columns, strict=True))
    return not recurs and not any(_FIGURE.fullmatch(name) for name in first)


def _is_value(cell: str) -> bool:
    return bool(cell) and cell.lower() not in MISSING_WORDS
