"""Writes an Excel workbook in which text stays text and no digit is lost."""

import io
import tempfile
import traceback
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import polars as pl

from mlpx.errors import UsageError

XLSX_ROWS, XLSX_COLUMNS, XLSX_CHARACTERS = 1_048_575, 16_384, 32_767
XLSX_DIGITS = 15


def write_xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError, FileSizeError

    # Pack in memory: an archive that fails on a full disk prints a traceback as it is freed.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(dir=Path(file.name).parent, prefix=".parts") as folder:
        options = {
            "constant_memory": True,
            "tmpdir": folder,
            "nan_inf_to_errors": True,
            "remove_timezone": True,
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
        }
        book = Workbook(packed, options)
        _fill(book.add_worksheet(), frames)
        try:
            book.close()
        except FileCreateError as error:
            # Free the open archive now. Freed after `packed`, it would print a traceback.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None  # The OSError that it wraps.
        except FileSizeError:
            raise UsageError("an xlsx file holds 4 GB of cells. Write CSV or Parquet.") from None
    file.write(packed.getbuffer())


def _fill(sheet: Any, frames: Iterable[pl.DataFrame]) -> None:
    # By default, the library would turn text that starts with = or {= into a formula.
    sheet.add_write_handler(str, _write_text)
    sheet.add_write_handler(int, _write_exact)
    sheet.add_write_handler(Decimal, _write_exact)
    line = 0
    for frame in frames:
        if line + len(frame) > XLSX_ROWS or frame.width > XLSX_COLUMNS:
            raise UsageError(
                f"an xlsx sheet holds {XLSX_ROWS:,} rows of {XLSX_COLUMNS:,} columns, and "
                "there are more. Write CSV or Parquet."
            )
        if not line:
            sheet.write_row(0, 0, frame.columns)
        for row in frame.iter_rows():
            line += 1
            sheet.write_row(line, 0, row)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    if len(text) > XLSX_CHARACTERS:
        raise UsageError(f"an xlsx cell holds {XLSX_CHARACTERS:,} characters; row {row} has more.")
    return sheet.write_string(row, column, text, *style)


def _write_exact(
    sheet: Any, row: int, column: int, number: int | Decimal, *style: Any
) -> int | None:
    """Write a number as text if it has more digits than a spreadsheet keeps, as a long ID may."""
    text = f"{Decimal(number):f}"
    digits = (text.rstrip("0") if "." in text else text).replace(".", "").lstrip("-0")
    return _write_text(sheet, row, column, text, *style) if len(digits) > XLSX_DIGITS else None
