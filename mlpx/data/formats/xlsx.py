"""Reads a sheet of an Excel workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.header import HEAD_ROWS, locate
from mlpx.data.formats.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.data.limits import check_columns, reading
from mlpx.errors import UsageError, counted, listed, nearest, quoted


def open_xlsx(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    import fastexcel

    with reading(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        names = book.sheet_names
        # The sheet that training named need not be in a later file that has only one.
        sole = expected.header is not None and len(names) == 1
        name = _sheet_name(path, book, None if sole else dataset.sheet)
        text, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
            for kind in ("string", "float")
        )
    check_columns(path, text.width)
    skipped = dataset.skip_rows or 0
    whole = pl.DataFrame(list(map(_exact, text, numbers)))[skipped:]
    cells, lines = without_empty_rows(Batch(whole, np.arange(skipped + 1, len(text) + 1)))
    others = f"read the sheet {quoted(name)}; dataset.sheet takes one of: {listed(names)}"
    if cells.is_empty():
        raise UsageError(f"the sheet of {path} is empty.", others)
    head = cells.head(HEAD_ROWS).fill_null("").rows()
    start, header = locate(head, expected, dataset)
    notes = [others] if len(names) > 1 else []
    notes += [f"skipped {counted(int(lines[start]) - 1, 'row')} above the table"] if start else []
    batch = Batch(cells[start + header :], lines[start + header :])
    columns = list(head[start]) if header else [""] * cells.width
    return Sheet(path, columns, iter([batch]), header, notes=notes)


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a number is cut to nine decimals, and a time gets Excel's day zero."""
    cut = (numbers != text.cast(pl.Float64, strict=False)).fill_null(False)
    return numbers.cast(pl.String).zip_with(cut, text).str.replace("^1899-12-3[01] ", "")


def _sheet_name(path: Path, book: Any, asked: str | None) -> str:
    names = book.sheet_names
    if asked is None:
        shown = (
            n for n in names if len(names) == 1 or book.load_sheet(n, n_rows=0).visible == "visible"
        )
        return next(shown, names[0])
    if asked in names:
        return asked
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise UsageError(
        f"{path} has no sheet {quoted(asked)}.{nearest(asked, names)}",
        f"Set dataset.sheet to one of: {listed(names)}",
    )
