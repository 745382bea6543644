"""Finds what a report has around its rows: notes under a table or a page, and repeated headers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.totals import TOTAL_OR_MEAN
from mlpx.tables.header import Row, column_values, is_figure, is_value, mostly_figures
from mlpx.tables.sheet import Batch, Sheet

MAX_NOTE_ROWS = 60
SAMPLE_ROWS = 100
_LETTERS = re.compile(r"[^\W\d_]{2}")
_RULE = re.compile(r"[-=_*~+`]{3,}")
# How notes begin: "Source: ", "* ", "(1) ", "# ", "©".
_OPENING = re.compile(r"[^:：]*[^\W\d_]\)? ?(:(\s|$)|：)|[*†‡©¹²³]|# |[(\[]\w[)\]] ")


def repeated_headers(batch: Batch, header_rows: Sequence[Row]) -> np.ndarray:
    """The places of rows that repeat the header, as in a paged report or in joined files."""
    found: set[int] = set()
    for number, names in enumerate(header_rows):
        copies = _copies(batch.cells, names)
        # Rows of units count only under a repeated header: alone, they might be a change of units.
        found |= {place for place in copies.tolist() if not number or place - 1 in found}
    return np.array(sorted(found), int)


def _copies(cells: pl.DataFrame, names: Row) -> np.ndarray:
    named = [
        (name.lstrip(), column)
        for name, column in zip(names, cells, strict=False)
        if name.strip() and column.dtype == pl.String
    ]
    words = [(name, column) for name, column in named if not is_figure(name.strip())]
    if (
        cells.is_empty()
        or not words
        or (cells.width == 1 and not is_figure(cells.item(0, 0) or ""))
    ):
        return np.empty(0, int)
    # One quick look at one column clears nearly every table.
    name, column = words[-1]
    suspects = column.str.ends_with(name)
    if not suspects.any():
        return np.empty(0, int)
    places = suspects.arg_true()
    for name, column in named:
        bare = column.gather(places).str.strip_chars(' \t\xa0\ufeff"#')
        places = places.filter(bare == name.strip(' \t\xa0"#'))
        if places.is_empty():
            return np.empty(0, int)
    # Where every name is also a value of its column, such a row may well be data.
    if all((column == name).sum() > len(places) for name, column in words):
        return np.empty(0, int)
    return places.to_numpy().astype(int)


def notes_above(ends: list[int], batch: Batch, sheet: Sheet, dataset: DatasetConfig) -> np.ndarray:
    """The places of the notes that stand directly above each of these places."""
    found: set[int] = set()
    for end in dict.fromkeys(ends):
        start = end
        while start > max(end - MAX_NOTE_ROWS, 1) and _is_sparse(batch, start - 1, sheet):
            start -= 1
        if start == end:
            continue
        first = max(start - SAMPLE_ROWS, 0)
        above = enumerate(_rows(batch.part(first, start)), first)
        data = [row for place, row in above if place not in found]
        columns = [column_values(data, place, dataset) for place in range(batch.cells.width)]
        spacing = np.diff(batch.lines[:start][-SAMPLE_ROWS:]).tolist() or [1]
        step, filled = np.median(spacing), np.median([sum(map(bool, row)) for row in data] or 0)
        notes: list[int] = []
        for place, row in enumerate(_rows(batch.part(start, end)), start):
            line = int(batch.lines[place])
            apart = bool(notes) or line - batch.lines[place - 1] > step
            misfit = line in sheet.misfits
            # Where all rows are sparse, as when the target is blank, that marks none of them.
            unusual = apart or misfit or sum(map(bool, row)) < filled or row[0].endswith(":")
            is_note = unusual and _is_note(row, columns, dataset, apart=apart, misfit=misfit)
            notes = [*notes, place] if is_note else []
        found.update(notes)
    return np.array(sorted(found), int)


def comments(batch: Batch, sheet: Sheet) -> np.ndarray:
    """The places of lines that are no rows wherever they stand: "# ..." and "------"."""
    places = np.flatnonzero(np.isin(batch.lines, list(sheet.misfits))).tolist()
    texts = {n: "".join(_rows(batch.part(n, n + 1))[0]) for n in places}
    found = [n for n, text in texts.items() if text.startswith("# ") or _RULE.fullmatch(text)]
    return np.array(found, int)


def is_plain_row(batch: Batch, place: int, sheet: Sheet) -> bool:
    """Whether a row can be neither a note nor part of a header."""
    (row,) = _rows(batch.part(place, place + 1))
    return any(map(is_figure, row)) and not _is_sparse(batch, place, sheet)


def _rows(batch: Batch) -> list[list[str]]:
    return [["" if c is None else str(c).strip() for c in row] for row in batch.cells.rows()]


def _is_sparse(batch: Batch, place: int, sheet: Sheet) -> bool:
    """Whether a row is too empty, or of the wrong length, to be surely data."""
    filled = [cell for cell in _rows(batch.part(place, place + 1))[0] if cell]
    labelled = len(filled) == 2 and filled[0].endswith(":")
    few = len(filled) <= max(batch.cells.width // 3, 1) and batch.cells.width > 1
    return few or labelled or int(batch.lines[place]) in sheet.misfits


def _is_note(
    row: Row, columns: list[list[str]], dataset: DatasetConfig, *, apart: bool, misfit: bool
) -> bool:
    """Whether a sparse row starts with text that its column would not hold.

    It is `apart` if an empty row or another note stands above it.
    """
    filled = [(cell, values) for cell, values in zip(row, columns, strict=True) if cell]
    if not filled:
        return False
    (text, values), *others = filled
    if text in values or not is_value(text, dataset) or is_figure(text):
        return False
    lengths = [len(value.split()) for value in values]
    prose = sum(lengths) > 4 * len(lengths)  # A cell of free text may have any form and length.
    opens = _OPENING.match(text) and not any(map(_OPENING.match, values))
    if _RULE.fullmatch(text) or (opens and (misfit or not prose)):
        return True
    if re.search(TOTAL_OR_MEAN, text) and (misfit or not others) and dataset.totals != "keep":
        return True
    wordy = bool(values) and len(text.split()) > max(lengths) + 1
    like_data = any(is_figure(cell) or cell in own for cell, own in others)
    if not _LETTERS.search(text) or (like_data and not (misfit and wordy)):
        return False
    if misfit and not others and len(set(values)) < len(values) / 2:
        # It is none of the column's categories, unless it is one that was cut short.
        return not any(value.startswith(text) for value in values)
    return mostly_figures(values) or (apart and bool(values)) or (wordy and not prose)
