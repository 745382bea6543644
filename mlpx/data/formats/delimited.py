"""Reads CSV and its relatives.

polars parses the text, but it would pad a short row and let a stray quote swallow others. So it
gets only blocks that are proven regular; the `csv` module reads the rest, and knows their lines.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.rules import SEPARATOR_NAMES
from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.header import HEAD_ROWS, is_figure, locate
from mlpx.data.formats.sheet import Batch, Expected, Sheet, without_empty_rows
from mlpx.data.formats.text import blocks, open_text, read_line
from mlpx.data.limits import MAX_LINE_CHARACTERS, check_columns
from mlpx.errors import UsageError, counted

SEPARATORS = "\t;|,"  # On a tie the comma loses: 1,5;2,5 is two numbers.
QUOTE, NEWLINE = b'"\n'

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


@dataclass(frozen=True)
class Dialect:
    path: Path
    separator: str
    width: int  # Columns in the table.
    lengths: tuple[int, ...]  # Fields that a row may have: the header may lack a last separator.


def open_delimited(path: Path, dataset: DatasetConfig, expected: Expected) -> Sheet:
    skipped = dataset.skip_rows or 0
    with open_text(path, dataset.encoding) as file:
        lines = iter(lambda: read_line(path, file), "")
        head = [line.removeprefix("\ufeff") for line in islice(lines, skipped, skipped + HEAD_ROWS)]
    if head and head[0].count("\0") > len(head[0]) / 4:
        raise UsageError(
            f"{path} is not {dataset.encoding} text.", "Try: dataset.encoding=utf-16-le"
        )
    given = dataset.separator
    separator = SEPARATOR_NAMES.get(given, given) if given else _detect_separator(head)
    records = list(_loose_records(head, separator))
    if not records:
        raise UsageError(f"{path} is empty.")
    check_columns(path, max(len(row) for _, _, row in records))
    start, header = locate([row for _, _, row in records], expected, dataset)
    before, after, first = records[start]
    lengths = {len(first)}
    if header and (body := records[start + 1 :]):
        usual = Counter(len(row) for _, _, row in body).most_common(1)[0][0]
        if not any(cell.strip() for cell in first[usual:]):
            lengths.add(usual)
    dialect = Dialect(path, separator, len(first), tuple(lengths))
    notes = [f"skipped {counted(before, 'line')} above the table"] if start else []
    notes += [] if header else ["no header: the columns are named by position"]
    batches = _batches(dialect, dataset.encoding, skipped + (after if header else before))
    return Sheet(
        path, first if header else [""] * len(first), batches, header, separator, notes, "line"
    )


def _loose_records(lines: list[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Rows that are not blank, each with the number of lines before it and up to its end."""
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        if any(cell.strip() for cell in row):
            yield before, reader.line_num, row
        before = reader.line_num


def _detect_separator(lines: list[str]) -> str:
    def fit(separator: str) -> int:
        lengths = Counter(len(row) for _, _, row in _loose_records(lines, separator))
        lengths.pop(1, None)
        return max(lengths.values(), default=0)

    best = max(SEPARATORS, key=fit)
    return best if fit(best) else ","


def _batches(dialect: Dialect, encoding: str, done: int) -> Iterator[Batch]:
    path = dialect.path
    with open_text(path, encoding) as file:
        for _ in range(done):
            file.readline()
        for block in blocks(path, file):
            block = block if done else block.removeprefix("\ufeff")
            content = block.encode()
            count, cells = _count(content, NEWLINE), _read_regular(content, dialect)
            if cells is not None:
                batch = Batch(cells, np.arange(done + 1, done + count + 1))
            else:
                more = iter(lambda: read_line(path, file), "")
                batch, count = _read_with_care(
                    chain(io.StringIO(block), more), count, done, dialect
                )
            done += count
            yield without_empty_rows(batch)


def _count(content: bytes, byte: int) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == byte))


def _read_regular(content: bytes, dialect: Dialect) -> pl.DataFrame | None:
    """The cells, if each line is one whole row, with quotes only around whole cells."""
    separators = _count_separators(content, ord(dialect.separator))
    rows, spaced = _count(content, NEWLINE), dialect.separator == " "
    if spaced or dialect.width == 1 or separators != rows * (dialect.width - 1):
        return None
    # With the total right, a short row means that another is long, and polars refuses that.
    try:
        cells = pl.read_csv(
            content, has_header=False, separator=dialect.separator, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    return cells if cells.shape == (rows, dialect.width) else None


def _count_separators(content: bytes, separator: int) -> int | None:
    """Those outside quotes; None if a quote is inside a cell, or spans lines."""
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


def _read_with_care(
    lines: Iterable[str], count: int, done: int, dialect: Dialect
) -> tuple[Batch, int]:
    """Read `count` lines, and more if a cell runs past them. Also give how many were read."""
    taken: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.rstrip(" \n") + "\n" if dialect.separator == " " else line

    reader = csv.reader(watched(), delimiter=dialect.separator, skipinitialspace=True)
    rows, numbers = [], []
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
        if len(row) not in dialect.lengths or any(map(str.strip, row[dialect.width :])):
            raise UsageError(
                f"{where} has {counted(len(row), 'field')}, but the table has "
                f"{counted(dialect.width, 'column')}.",
                f"The line: {taken[0].strip()[:100]}",
                "Mend the line; a cell that holds the separator needs quotes around it.",
            )
        rows.append((row + [""] * dialect.width)[: dialect.width])
        numbers.append(number)
    schema = dict.fromkeys(map(str, range(dialect.width)), pl.String)
    return Batch(pl.DataFrame(rows, schema, orient="row"), np.array(numbers, int)), reader.line_num


def _swallows_rows(lines: list[str], row: list[str], dialect: Dialect) -> bool:
    """Whether a quote is never closed, or makes one cell of lines that are each a whole row."""
    unclosed = bool(row) and row[-1].endswith("\n") and "".join(lines).count('"') % 2 == 1
    if unclosed or len(lines) == 1:
        return unclosed
    # Lines of a real cell, such as an address, have their numbers in other places than rows do.
    shapes = {
        tuple(is_figure(cell.strip('" \n')) for cell in line.split(dialect.separator))
        for line in lines
    }
    alike = len(shapes) == 1 and len(shape := shapes.pop()) == dialect.width > 1
    return alike and (any(shape) or len(lines) > 3)


def _stray_quote(where: str) -> UsageError:
    return UsageError(
        f"{where} has a quote that is not closed, and would swallow the rows below it.",
        'Remove it, or quote the whole cell and double the quote inside: "5"" pipe"',
    )
