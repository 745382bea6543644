"""Reads a header of several rows: groups above the names, and units or questions below them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mlpx.config.schema import DatasetConfig
from mlpx.tables.header import Row, column_values, is_value, locate, looks_numeric
from mlpx.tables.sheet import Expected, Sheet, folded

MAX_EXTRA_ROWS = 5
DASHES = ("-", "--", "–", "—")  # In a row of units, they mark the columns that have none.
_AMOUNT = re.compile(r"[-+−<>≤≥~=($€£¥ ]*[.,]?\d")  # How 12, <0.5 and 12 kg begin.


@dataclass(frozen=True)
class Heading:
    """How a table begins, as positions among the file's first non-blank rows."""

    names: list[str]
    start: int  # The table's first row. Those above it are titles.
    named: int  # The first row after the names. It equals `start` if there is no header.
    body: int  # The first row of data. The rows from `named` up to it hold units or descriptions.

    @property
    def header(self) -> bool:
        return self.named > self.start

    def describe_in(self, sheet: Sheet, rows: Sequence[Row], lines: Sequence[int]) -> None:
        """Record the header rows in the sheet, with notes about them."""
        sheet.header_rows = [list(row) for row in rows[self.start : self.body]]
        if self.named - self.start > 1:
            sheet.notes.append(f"took the names from two {sheet.line_word}s of header")
        sheet.unit_lines = list(lines[self.named : self.body])


def read_heading(rows: Sequence[Row], expected: Expected, settings: DatasetConfig) -> Heading:
    start, header = locate(rows, expected, settings)
    width = len(rows[start])
    if not header:
        return Heading([""] * width, start, start, start)
    if expected.literal:
        return Heading(list(rows[start]), start, start + 1, start + 1)
    rows = [([cell.strip() for cell in row] + [""] * width)[:width] for row in rows]
    known = {folded(name) for name in expected.names}
    names, named = list(rows[start]), start + 1
    # A name that is merged downwards may be saved in both rows.
    below = [
        [cell if cell != name else "" for cell, name in zip(row, names, strict=True)]
        for row in rows[named : named + 1]
    ]
    extra = _extra_rows([*below, *rows[named + 1 :]], settings)
    if start and _completes(rows[start - 1], names, known):
        start, names = start - 1, _joined(rows[start - 1], names, known)
        extra = _extra_rows(rows[named:], settings)
    elif len(rows) > named + 1 and _continues(names, rows[named], rows[named + 1], extra > 0):
        named, names = named + 1, _joined(names, rows[named], known)
        extra = _extra_rows(rows[named:], settings)
    extra = extra if settings.units_rows is None else settings.units_rows
    return Heading(names, start, named, min(named + extra, len(rows)))


def _extra_rows(rows: Sequence[Row], settings: DatasetConfig) -> int:
    """Count the rows under a header that describe the columns, rather than hold data."""
    if len(rows) < 2:
        return 0
    # The first rows are compared with later ones, but not with their own copies on later pages.
    most = min(MAX_EXTRA_ROWS, len(rows) - 1)
    body = rows[min(most, len(rows) // 2) :]
    body = [row for row in body if any(map(looks_numeric, row))] or body
    if any(map(looks_numeric, rows[0])):
        return 0
    columns = [column_values(body, position, settings) for position in range(len(rows[0]))]
    dashes = {cell for row in body for cell in row if cell in DASHES}
    for count, row in enumerate(rows[:most]):
        no_units = not dashes and any(row) and all(cell in DASHES for cell in row if cell)
        if not no_units and not _describes(row, columns, settings):
            return count
    return most


def _describes(row: Row, columns: list[list[str]], settings: DatasetConfig) -> bool:
    """Return whether a row has words above numbers or fixed categories, and is unlike the data."""
    words = texts = strangers = 0
    for cell, values in zip(row, columns, strict=True):
        if not is_value(cell, settings) or not values:
            continue
        if looks_numeric(cell) or cell in values:
            return False
        if sum(bool(_AMOUNT.match(value)) for value in values) > 0.8 * len(values):
            words += not _AMOUNT.match(cell)
        else:
            texts += 1
            strangers += min(Counter(values).values()) > 2
    # One word among numbers may be a typing error in a row of data, so other cells must agree.
    return words + strangers > 1 or (words == 1 and not texts)


def _groups(row: Row) -> list[str]:
    """Return, for each column, the name that spans it and a neighbour, or ""."""
    spread: list[str] = []
    for cell in row:
        spread.append(cell or (spread[-1] if spread else ""))
    around = zip(["", *spread], spread, [*spread[1:], ""], strict=False)
    return [name if name in (left, right) else "" for left, name, right in around]


def _completes(upper: Row, names: Row, known: set[str]) -> bool:
    """Return whether the row above a header has names that it lacks, and so is not a title."""
    if len(set(upper) - {""}) < 2 or upper[0].endswith(":"):
        return False
    filled = [name for name in names if name]
    gap = any(above and not name for above, name in zip(upper, names, strict=True))
    wanted = known & {folded(cell) for cell in upper} - {folded(name) for name in names}
    return gap or bool(wanted) or (len(set(filled)) < len(filled) and any(_groups(upper)))


def _continues(names: Row, lower: Row, data: Row, describes: bool) -> bool:
    """Return whether the row below a header names columns that the header groups or leaves out."""
    groups = _groups(names)
    unnamed = [
        position
        for position, name in enumerate(names)
        if not name or (position and name == names[position - 1])
    ]
    if not any(lower[position] for position in unnamed):
        return False
    # Names such as 2023 and 2024 look like data, but are blank under every ungrouped column.
    alone = [position for position, name in enumerate(names) if name and not groups[position]]
    gaps = bool(alone) and all(data[position] and not lower[position] for position in alone)
    return describes or (gaps and any(groups[position] and lower[position] for position in unnamed))


def _joined(upper: Row, lower: Row, known: set[str]) -> list[str]:
    """Name each column by its lower row, with its group in front where names would repeat."""
    groups = _groups(upper)
    grouped = any(group and name for group, name in zip(groups, lower, strict=True))
    names = [
        above if not name or (above and not group and (folded(above) in known or not grouped))
        else name
        for above, name, group in zip(upper, lower, groups, strict=True)
    ]  # fmt: skip
    counts = Counter(names)
    return [
        f"{group or above} {name}".strip() if name and counts[name] > 1 and name != above else name
        for name, above, group in zip(names, upper, groups, strict=True)
    ]
