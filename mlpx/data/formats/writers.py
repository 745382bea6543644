"""Writes batches of rows in the format that a file's ending names."""

import gzip
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl

from mlpx.config.formats import ending
from mlpx.data.limits import is_gzipped
from mlpx.errors import UsageError, listed

XLSX_ROWS, XLSX_COLUMNS, XLSX_CHARACTERS = 1_048_575, 16_384, 32_767

Frames = Iterable[pl.DataFrame]


def write_csv(frames: Frames, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        file.write(frame.write_csv(separator=separator, include_header=not number).encode())


def _jsonl(frames: Frames, file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _parquet(frames: Frames, file: IO[bytes]) -> None:
    # polars cannot append to a Parquet file, but it can stream several into one.
    with tempfile.TemporaryDirectory(dir=Path(file.name).parent, prefix=".parts") as folder:
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, f"{number}.parquet").absolute())
            frame.write_parquet(parts[-1])
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


def _xlsx(frames: Frames, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with Workbook(file, options) as book:
        sheet, line = book.add_worksheet(), 0
        # Left alone, the library would turn text that starts with = or {= into a formula.
        sheet.add_write_handler(str, _write_text)
        sheet.add_write_handler(int, _write_whole)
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


def _write_whole(sheet: Any, row: int, column: int, number: int, *style: Any) -> int | None:
    """A spreadsheet keeps 15 digits, so a longer ID goes in as text."""
    return _write_text(sheet, row, column, str(number), *style) if abs(number) >= 10**15 else None


WRITERS: dict[str, Callable[[Frames, Any], None]] = {
    ".csv": write_csv,
    ".tsv": lambda frames, file: write_csv(frames, file, "\t"),
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}


def check_writable(path: Path) -> None:
    if ending(path) not in WRITERS or (is_gzipped(path) and ending(path) in (".parquet", ".xlsx")):
        raise UsageError(f"the output's name must end in one of {listed(WRITERS)}, unlike {path}.")


def write_table(frames: Frames, name: Path, draft: Path) -> None:
    """Write to `draft` in the format of `name`."""
    with (gzip.open if is_gzipped(name) else open)(draft, "wb") as file:
        WRITERS[ending(name)](frames, file)
