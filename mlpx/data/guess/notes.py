"""Finds the text around a report's rows: footnotes, page notes and repeated headers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.totals import TOTAL_OR_MEAN
from mlpx.tables.header import Row, column_values, is_value, looks_numeric, mostly_numeric
from mlpx.tables.sheet import Batch, Sheet

MAX_NOTE_ROWS = 60
SAMPLE_ROWS = 100
_LETTERS = re.compile(r"[^\W\d_]{2}")
_RULE = re.compile(r"[-=_*~+`]{3,}")
# How notes begin: "Source: ", "* ", "(1) ", "# ", "©".
_OPENING = re.compile(r"[^:：]*[^\W\d_]\)? ?(:(\s|$)|：)|[*†‡©¹²³]|# |[(\[]\w[)\]] ")


def repeated_headers(batch: Batch, header_rows: Sequence[Row]) -> np.ndarray:
    """Return the positions of rows that repeat the header, as in paged reports or joined files."""
    found: set[int] = set()
    for number, names in enumerate(header_rows):
        copies = _copies(batch.cells, names)
        # A row of units counts only under a repeated header. Alone, it might be a change of units.
        found |= {position for position in copies.tolist() if not number or position - 1 in found}
    return np.array(sorted(found), int)


def _copies(cells: pl.DataFrame, names: Row) -> np.ndarray:
    named = [
        (name.lstrip(), column)
        for name, column in zip(names, cells, strict=False)
        if name.strip() and column.dtype == pl.String
    ]
    words = [(name, column) for name, column in named if not looks_numeric(name.strip())]
    if (
        cells.is_empty()
        or not words
        or (cells.width == 1 and not looks_numeric(cells.item(0, 0) or ""))
    ):
        return np.empty(0, int)
    # A quick look at one column clears nearly every table.
    name, column = words[-1]
    candidates = column.str.ends_with(name)
    if not candidates.any():
        return np.empty(0, int)
    positions = candidates.arg_true()
    for name, column in named:
        bare = column.gather(positions).str.strip_chars(' \t\xa0\ufeff"#')
        positions = positions.filter(bare == name.strip(' \t\xa0"#'))
        if positions.is_empty():
            return np.empty(0, int)
    # Where every name is also a value of its column, such a row may well be data.
    if all((column == name).sum() > len(positions) for name, column in words):
        return np.empty(0, int)
    return positions.to_numpy().astype(int)


def notes_above(ends: list[int], batch: Batch, sheet: Sheet, settings: DatasetConfig) -> np.ndarray:
    """Return the positions of the notes directly above each of the positions in `ends`."""
    found: set[int] = set()
    for end in dict.fromkeys(ends):
        start = end
        while start > max(end - MAX_NOTE_ROWS, 1) and _is_sparse(batch, start - 1, sheet):
            start -= 1
        if start == end:
            continue
        first = max(start - SAMPLE_ROWS, 0)
        above = enumerate(_rows(batch.part(first, start)), first)
        data = [row for position, row in above if position not in found]
        columns = [column_values(data, position, settings) for position in range(batch.cells.width)]
        spacing = np.diff(batch.lines[:start][-SAMPLE_ROWS:]).tolist() or [1]
        step, filled = np.median(spacing), np.median([sum(map(bool, row)) for row in data] or 0)
        notes: list[int] = []
        for position, row in enumerate(_rows(batch.part(start, end)), start):
            line = int(batch.lines[position])
            apart = bool(notes) or line - batch.lines[position - 1] > step
            misfit = line in sheet.misfits
            # If all rows are sparse, as when the target is blank, being sparse says nothing.
            unusual = apart or misfit or sum(map(bool, row)) < filled or row[0].endswith(":")
            is_note = unusual and _is_note(row, columns, settings, apart=apart, misfit=misfit)
            notes = [*notes, position] if is_note else []
        found.update(notes)
    return np.array(sorted(found), int)


def comments(batch: Batch, sheet: Sheet) -> np.ndarray:
    """Return the positions of lines that are never data, such as "# ..." and "------"."""
    positions = np.flatnonzero(np.isin(batch.lines, list(sheet.misfits))).tolist()
    texts = {n: "".join(_rows(batch.part(n, n + 1))[0]) for n in positions}
    found = [n for n, text in texts.items() if text.startswith("# ") or _RULE.fullmatch(text)]
    return np.array(found, int)


def is_plain_row(batch: Batch, position: int, sheet: Sheet) -> bool:
    """Return whether a row can be neither a note nor part of a header."""
    (row,) = _rows(batch.part(position, position + 1))
    return any(map(looks_numeric, row)) and not _is_sparse(batch, position, sheet)


def _rows(batch: Batch) -> list[list[str]]:
    return [["" if c is None else str(c).strip() for c in row] for row in batch.cells.rows()]


def _is_sparse(batch: Batch, position: int, sheet: Sheet) -> bool:
    """Return whether a row is so empty, or of the wrong length, that it may not be data."""
    filled = [cell for cell in _rows(batch.part(position, position + 1))[0] if cell]
    labelled = len(filled) == 2 and filled[0].endswith(":")
    few = len(filled) <= max(batch.cells.width // 3, 1) and batch.cells.width > 1
    return few or labelled or int(batch.lines[position]) in sheet.misfits


def _is_note(
    row: Row, columns: list[list[str]], settings: DatasetConfig, *, apart: bool, misfit: bool
) -> bool:
    """Return whether a sparse row starts with text that does not belong in its column.

    It is `apart` below an empty row or another note, and a `misfit` with too few or many cells.
    """
    filled = [(cell, values) for cell, values in zip(row, columns, strict=True) if cell]
    if not filled:
        return False
    (text, values), *others = filled
    if text in values or not is_value(text, settings) or looks_numeric(text):
        return False
    lengths = [len(value.split()) for value in values]
    prose = sum(lengths) > 4 * len(lengths)  # A cell of free text may have any form and length.
    opens = _OPENING.match(text) and not any(map(_OPENING.match, values))
    if _RULE.fullmatch(text) or (opens and (misfit or not prose)):
        return True
    if re.search(TOTAL_OR_MEAN, text) and (misfit or not others) and settings.totals != "keep":
        return True
    wordy = bool(values) and len(text.split()) > max(lengths) + 1
    like_data = any(looks_numeric(cell) or cell in above for cell, above in others)
    if not _LETTERS.search(text) or (like_data and not (misfit and wordy)):
        return False
    if misfit and not others and len(set(values)) < len(values) / 2:
        # It is none of the column's categories, unless it is one that was cut short.
        return not any(value.startswith(text) for value in values)
    return mostly_numeric(values) or (apart and bool(values)) or (wordy and not prose)
