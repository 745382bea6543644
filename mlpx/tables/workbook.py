"""Reads a sheet of a workbook: xlsx, xlsm, xls, xlsb or ods."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.paths import ending
from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, counted, listed, nearest, quoted
from mlpx.tables.header import HEAD_ROWS
from mlpx.tables.headings import Heading, read_heading
from mlpx.tables.limits import check_columns, reading
from mlpx.tables.ods_merges import Merge, ods_merges
from mlpx.tables.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.tables.workbook_cells import as_text
from mlpx.tables.xlsx_outline import FREE_CELLS, check_extent

XLSX_ENDINGS = (".xlsx", ".xlsm")
# About 4 GB, since a sheet that a stored run was trained on must still open.
LITERAL_FREE_CELLS = 2**26


def open_workbook(path: Path, settings: DatasetConfig, expected: Expected) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    literal, is_ods = expected.literal, ending(path) == ".ods"
    with reading(path, CalamineError, ValueError), CalamineWorkbook.from_path(path) as book:
        names, name = book.sheet_names, _sheet_name(path, book, settings, expected)
        if ending(path) in XLSX_ENDINGS:
            check_extent(path, name, LITERAL_FREE_CELLS if literal else FREE_CELLS)
        grid = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        check_columns(path, grid.width)
        merges = ods_merges(path, name) if is_ods else grid.merged_cell_ranges
        columns = list(map(as_text, zip(*grid.to_python(empty_as_none=True), strict=True)))
    top, left = grid.start or (0, 0)
    text = pl.DataFrame({str(position): column for position, (column, _) in enumerate(columns)})
    rows = Batch(text, np.arange(top + 1, top + len(text) + 1))
    rows = without_empty_rows(rows.part(max((settings.skip_rows or 0) - top, 0)))
    others = f"read the sheet {quoted(name)}; dataset.sheet takes one of: {listed(names)}"
    if rows.cells.is_empty():
        raise UsageError(f"the sheet of {path} is empty.", others)
    head = rows.cells.head(HEAD_ROWS).fill_null("").rows()
    if extent := expected.extent:
        start = int(rows.lines.searchsorted(extent.first_line))
        heading, header = Heading(extent.names, start, start, start), extent.header
    else:
        header = (heading := read_heading(head, expected, settings)).header
    notes = [others] if len(names) > 1 else []
    body, filled = _fill_merges(rows.part(heading.body), [] if literal else merges, left)
    notes += [f"filled {counted(filled, 'range')} of merged cells"] if filled else []
    for position, spans in enumerate(spans for _, spans in columns):
        if spans is None:
            continue
        cells, durations = body.cells.to_series(position), spans.gather(body.lines - top - 1)
        # As text, 3:05:00 could be taken for a time of day.
        if 0 < durations.count() == cells.count():
            body = Batch(body.cells.with_columns(durations.alias(cells.name)), body.lines)
    sheet = Sheet(path, heading.names, iter([body]), header, notes=notes)
    sheet.first_line = int(body.lines[0]) if len(body.lines) else 1
    sheet.title_lines = int(rows.lines[heading.start]) - 1 if heading.start else 0
    heading.describe_in(sheet, head, rows.lines[:HEAD_ROWS].tolist())
    return sheet


def _sheet_name(path: Path, book: Any, settings: DatasetConfig, expected: Expected) -> str:
    from python_calamine import SheetVisibleEnum

    if not (names := book.sheet_names):
        raise UsageError(f"{path} has no sheets.")
    # The sheet that training named need not be in a later file that has only one.
    asked = None if expected.header is not None and len(names) == 1 else settings.sheet
    if asked is None:
        shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        return next(shown, names[0])
    if asked in names:
        return asked
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise UsageError(
        f"{path} has no sheet {quoted(asked)}.{nearest(asked, names)}",
        f"Set dataset.sheet to one of: {listed(names)}",
    )


def _fill_merges(body: Batch, merges: list[Merge], left: int) -> tuple[Batch, int]:
    """Copy each merged cell's value over its range, and count those ranges."""
    cells, lines = body
    copies: dict[int, np.ndarray] = {}
    count = 0
    for (first_row, first_column), (last_row, last_column) in merges:
        top, end = map(int, lines.searchsorted([first_row + 1, last_row + 2]))
        first, stop = first_column - left, min(last_column + 1 - left, cells.width)
        if top >= end or lines[top] != first_row + 1 or not 0 <= first < stop:
            continue
        value = cells.item(top, first)
        # Text that is alone in its row and merged across it is a note, and stays one.
        if value is None or (stop - first > 1 and sum(map(bool, cells.row(top))) == 1):
            continue
        count += 1
        for position in range(first, stop):
            if position not in copies:
                copies[position] = cells.to_series(position).to_numpy().copy()
            copies[position][top:end] = value
    filled = [pl.Series(cells.columns[n], copy.tolist(), pl.String) for n, copy in copies.items()]
    return Batch(cells.with_columns(filled), lines), count
