"""Reads a sheet of a workbook: xlsx, and the xls, xlsb and ods files that fastexcel also reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.formats import ending
from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.header import HEAD_ROWS
from mlpx.data.formats.headings import Heading, read_heading
from mlpx.data.formats.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.data.formats.workbook_durations import find_durations, spelt
from mlpx.data.formats.xlsx_outline import FREE_CELLS, Merge, sheet_parts, survey
from mlpx.data.limits import check_columns, reading
from mlpx.errors import UsageError, counted, listed, nearest, quoted

XLSX_ENDINGS = (".xlsx", ".xlsm")
LITERAL_FREE_CELLS = 2**26  # About 4 GB: a sheet that a run was trained on must still open.


def open_workbook(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    import fastexcel

    literal = expected.literal
    with reading(path, fastexcel.FastExcelError, pl.exceptions.PolarsError):
        book = fastexcel.read_excel(path)
        name, merges = _choose_sheet(path, book, dataset, expected)

        def load(kind: Any) -> Any:
            return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)

        loaded = load("string")
        check_columns(path, loaded.width)
        left = loaded.selected_columns[0].absolute_index if loaded.width else 0
        text = loaded.to_polars()
        del loaded  # It holds the whole grid, and so will the next.
        exact = pl.DataFrame(list(map(_exact, text, load("float").to_polars())))
        spans = {} if literal else find_durations(book, name, text)
    exact = exact.with_columns(spelt(own, exact.to_series(n)) for n, own in spans.items())
    skipped, names = dataset.skip_rows or 0, book.sheet_names
    rows = without_empty_rows(Batch(exact, np.arange(1, len(exact) + 1)).part(skipped))
    others = f"read the sheet {quoted(name)}; dataset.sheet takes one of: {listed(names)}"
    if rows.cells.is_empty():
        raise UsageError(f"the sheet of {path} is empty.", others)
    head = rows.cells.head(HEAD_ROWS).fill_null("").rows()
    if extent := expected.extent:
        start = int(rows.lines.searchsorted(extent.first_line))
        heading, header = Heading(extent.names, start, start, start), extent.header
    else:
        header = (heading := read_heading(head, expected, dataset)).header
    notes = [others] if len(names) > 1 else []
    body, filled = _fill_merges(rows.part(heading.body), [] if literal else merges, left)
    notes += [f"filled {counted(filled, 'range')} of merged cells"] if filled else []
    for place, span in spans.items():
        cells, own = body.cells.to_series(place), span.gather(body.lines - 1)
        if 0 < own.count() == cells.count():  # As text, 3:05:00 could be taken for a time of day.
            body = Batch(body.cells.with_columns(own.alias(cells.name)), body.lines)
    sheet = Sheet(path, heading.names, iter([body]), header, notes=notes)
    sheet.first_line = int(body.lines[0]) if len(body.lines) else 1
    sheet.title_lines = int(rows.lines[heading.start]) - 1 if heading.start else 0
    heading.tell(sheet, head, rows.lines[:HEAD_ROWS].tolist())
    return sheet


def _choose_sheet(
    path: Path, book: Any, dataset: DatasetConfig, expected: Expected
) -> tuple[str, list[Merge]]:
    """The sheet to read and, in xlsx, its merged cells."""
    names = book.sheet_names
    if not names:
        raise UsageError(f"{path} has no sheets.")
    # The sheet that training named need not be in a later file that has only one.
    asked = None if expected.header is not None and len(names) == 1 else dataset.sheet
    if ending(path) not in XLSX_ENDINGS:
        return _sheet_name(
            path, names, asked, lambda name: book.load_sheet(name, n_rows=0).visible == "visible"
        ), []
    parts = sheet_parts(path)
    name = _sheet_name(path, list(parts) or names, asked, lambda n: n in parts and parts[n].visible)
    if name not in parts:
        raise UsageError(f"cannot read {path}: it is damaged.")
    free_cells = LITERAL_FREE_CELLS if expected.literal else FREE_CELLS
    return name, survey(path, name, parts[name], free_cells)


def _sheet_name(
    path: Path, names: list[str], asked: str | None, is_visible: Callable[[str], bool]
) -> str:
    if asked is None:
        return next((name for name in names if len(names) == 1 or is_visible(name)), names[0])
    if asked in names:
        return asked
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise UsageError(
        f"{path} has no sheet {quoted(asked)}.{nearest(asked, names)}",
        f"Set dataset.sheet to one of: {listed(names)}",
    )


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Mend fastexcel's text, which cuts numbers to nine decimals and puts a date before a time."""
    cut = (numbers != text.cast(pl.Float64, strict=False)).fill_null(False)
    return numbers.cast(pl.String).zip_with(cut, text).str.replace("^1899-12-3[01] ", "")


def _fill_merges(body: Batch, merges: list[Merge], left: int) -> tuple[Batch, int]:
    """Copy each merged cell's value over its range, and count those ranges."""
    cells, lines = body
    copies: dict[int, np.ndarray] = {}
    count = 0
    for merge in merges:
        top, end = map(int, lines.searchsorted([merge.rows.start + 1, merge.rows.stop + 1]))
        first, stop = merge.columns.start - left, min(merge.columns.stop - left, cells.width)
        if top >= end or lines[top] != merge.rows.start + 1 or not 0 <= first < stop:
            continue
        value = cells.item(top, first)
        # Text that is alone in its row and merged across it is a note, and stays one.
        if value is None or (stop - first > 1 and sum(map(bool, cells.row(top))) == 1):
            continue
        count += 1
        for place in range(first, stop):
            if place not in copies:
                copies[place] = cells.to_series(place).to_numpy().copy()
            copies[place][top:end] = value
    filled = [pl.Series(cells.columns[n], copy.tolist(), pl.String) for n, copy in copies.items()]
    return Batch(cells.with_columns(filled), lines), count
