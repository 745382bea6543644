"""Reads and writes CSV and its relatives.

polars parses the text, but it would pad a short row and let a stray quote swallow others. So it
gets only blocks that are proven regular; the `csv` module reads the rest, and knows their lines.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, counted
from mlpx.prefetch import prefetched
from mlpx.tables.dialect import (
    csv,
    evenly_spaced,
    find_separator,
    header_before_row_names,
    records,
    without_comments,
)
from mlpx.tables.header import HEAD_ROWS, looks_numeric
from mlpx.tables.headings import read_heading
from mlpx.tables.limits import check_columns
from mlpx.tables.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.tables.text import blocks, open_text, read_line

QUOTE, NEWLINE = b'"\n'
MAX_MISFITS = 1000  # A block with more lines of the wrong length than this cannot just have notes.


@dataclass(frozen=True)
class Dialect:
    """How one file's rows are split into cells, and which of its lines do not fit."""

    path: Path
    separator: str
    width: int  # Columns in the table.
    # The allowed numbers of fields, as the header may lack a last separator. None allows any.
    lengths: tuple[int, ...] | None
    literal: bool
    misfits: dict[int, UsageError] = field(default_factory=dict)


def open_delimited(path: Path, settings: DatasetConfig, expected: Expected) -> Sheet:
    skipped, literal = settings.skip_rows or 0, expected.literal
    if (extent := expected.extent) and extent.separator:
        dialect = Dialect(path, extent.separator, len(extent.names), None, literal)
        batches = prefetched(_batches(dialect, settings.encoding, extent.first_line - 1))
        return Sheet(path, extent.names, batches, extent.header, extent.separator, line_word="line")
    head = _first_lines(path, settings.encoding, skipped)
    separator = find_separator(head, expected, settings)
    head = head if literal else without_comments(head, separator, expected, settings)
    found = list(records(head, separator, tabs=not literal))
    if not found:
        raise UsageError(f"{path} is empty.")
    rows = [record.cells for record in found]
    check_columns(path, max(map(len, rows)))
    short = None if literal else header_before_row_names(found, head, expected, settings)
    if short is not None:
        rows[short] = ["", *rows[short]]
    heading = read_heading(rows, expected, settings)
    lengths = {len(heading.names)}
    if heading.header and (body := rows[heading.body :]):
        usual = Counter(map(len, body)).most_common(1)[0][0]
        if not any(name.strip() for name in heading.names[usual:]):
            lengths.add(usual)
    dialect = Dialect(path, separator, len(heading.names), tuple(lengths), literal)
    above = found[heading.start].before
    notes = [] if short is None else ["took column_1 for row names, as the header is one short"]
    done = skipped + (found[heading.body - 1].after if heading.header else above)
    batches = prefetched(_batches(dialect, settings.encoding, done))
    sheet = Sheet(path, heading.names, batches, heading.header, separator, notes, "line")
    sheet.misfits, sheet.first_line = dialect.misfits, done + 1
    sheet.title_lines = skipped + above if heading.start else 0
    heading.describe_in(sheet, rows, [skipped + record.before + 1 for record in found])
    return sheet


def _first_lines(path: Path, encoding: str, skipped: int) -> list[str]:
    with open_text(path, encoding) as file:
        lines = iter(lambda: read_line(path, file), "")
        head = [line.removeprefix("\ufeff") for line in islice(lines, skipped, skipped + HEAD_ROWS)]
    if head and head[0].count("\0") > len(head[0]) / 4:
        raise UsageError(f"{path} is not {encoding} text.", "Try: dataset.encoding=utf-16-le")
    return head


def _batches(dialect: Dialect, encoding: str, done: int) -> Iterator[Batch]:
    path = dialect.path
    with open_text(path, encoding) as file:
        for _ in range(done):
            file.readline()
        for block in blocks(path, file):
            block = block if done else block.removeprefix("\ufeff")
            content = block.encode()
            count = _count(content, NEWLINE)
            cells = _read_regular(content, count, dialect)
            if cells is not None:
                batch = Batch(cells, np.arange(done + 1, done + count + 1))
            else:
                more = iter(lambda: read_line(path, file), "")
                batch, count = _read_with_csv(chain(io.StringIO(block), more), count, done, dialect)
            done += count
            yield without_empty_rows(batch)


def _count(content: bytes, byte: int) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == byte))


def _read_regular(content: bytes, rows: int, dialect: Dialect) -> pl.DataFrame | None:
    """Parse with polars if each line is one whole row, with quotes only around whole cells."""
    separators = _count_separators(content, ord(dialect.separator))
    spaced = dialect.separator == " "
    if spaced or dialect.width == 1 or separators != rows * (dialect.width - 1):
        return None
    # polars pads a short row. But the separators add up, so another row would be long, which it
    # refuses. The dummy first line keeps it from taking cells that start with "x^" for compressed
    # data.
    try:
        cells = pl.read_csv(
            b"-\n" + content,
            skip_lines=1,
            has_header=False,
            separator=dialect.separator,
            infer_schema=False,
        )
    except pl.exceptions.PolarsError:
        return None
    return cells if cells.shape == (rows, dialect.width) else None


def _count_separators(content: bytes, separator: int) -> int | None:
    """Count separators outside quotes, or None if a quote is inside a cell or spans lines."""
    if QUOTE not in content:
        return _count(content, separator)
    data = np.frombuffer(content, np.uint8)
    ends, marks, quotes = (np.flatnonzero(data == byte) for byte in (NEWLINE, separator, QUOTE))
    if (quotes.searchsorted(ends) % 2).any():
        return None
    outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if not np.isin(outside, (separator, NEWLINE, QUOTE)).all():
        return None
    return int(np.count_nonzero(quotes.searchsorted(marks) % 2 == 0))


def _read_with_csv(
    lines: Iterable[str], count: int, done: int, dialect: Dialect
) -> tuple[Batch, int]:
    """Parse `count` lines with `csv`, or more if a cell runs on. Also return how many were read."""
    taken: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield evenly_spaced(line, not dialect.literal) if dialect.separator == " " else line

    reader = csv.reader(watched(), delimiter=dialect.separator, skipinitialspace=True)
    rows, numbers, misfits = [], [], []
    while reader.line_num < count:
        taken.clear()
        number = done + reader.line_num + 1
        where = f"{dialect.path}, line {number}"
        try:
            row = next(reader)
        except csv.Error:
            raise _stray_quote(where) from None
        if _swallows_rows(taken, row, dialect):
            raise _stray_quote(where)
        if not any(map(str.strip, row)):
            continue
        overlong = any(map(str.strip, row[dialect.width :]))
        if dialect.lengths and (len(row) not in dialect.lengths or overlong):
            dialect.misfits[number] = misfit = UsageError(
                f"{where} has {counted(len(row), 'field')}, but the table has "
                f"{counted(dialect.width, 'column')}.",
                f"The line: {taken[0].strip()[:100]}",
                "Correct the line; a cell that holds the separator needs quotes around it.",
            )
            misfits.append(misfit)
            if len(misfits) > MAX_MISFITS or not any(map(str.strip, row[: dialect.width])):
                raise misfits[0]
        rows.append((row + [""] * dialect.width)[: dialect.width])
        numbers.append(number)
    schema = dict.fromkeys(map(str, range(dialect.width)), pl.String)
    return Batch(pl.DataFrame(rows, schema, orient="row"), np.array(numbers, int)), reader.line_num


def _swallows_rows(lines: list[str], row: list[str], dialect: Dialect) -> bool:
    """Return whether a quote is never closed, or joins lines that are each a whole row."""
    unclosed = bool(row) and row[-1].endswith("\n") and "".join(lines).count('"') % 2 == 1
    if unclosed or len(lines) == 1:
        return unclosed
    # Swallowed rows all have numbers in the same fields. The lines of an address do not.
    shapes = {
        tuple(looks_numeric(cell.strip('" \n')) for cell in line.split(dialect.separator))
        for line in lines
    }
    alike = len(shapes) == 1 and len(shape := shapes.pop()) == dialect.width > 1
    return alike and (any(shape) or len(lines) > 3)


def _stray_quote(where: str) -> UsageError:
    return UsageError(
        f"{where} has a quote that is not closed, and would swallow the rows below it.",
        'Remove it, or quote the whole cell and double the quote inside: "5"" pipe"',
    )


def write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        file.write(frame.write_csv(separator=separator, include_header=not number).encode())
