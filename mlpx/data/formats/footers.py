"""Finds what a report has around its rows: notes under a table or a page, and repeated headers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.figures import SUMMARY_WORDS
from mlpx.data.formats.header import Row, column_values, is_figure, is_value, mostly_figures
from mlpx.data.formats.sheet import Batch, Sheet

MAX_NOTE_ROWS = 60
SAMPLE_ROWS = 100
_LETTERS = re.compile(r"[^\W\d_]{2}")
_RULE = re.compile(r"[-=_*~+]{3,}")
# How notes begin: "Source: ", "* ", "(1) ", "# ", "©".
_OPENING = re.compile(r"[^:：]*[^\W\d_]\)? ?(:(\s|$)|：)|[*†‡©¹²³]|# |[(\[]\w[)\]] ")


def repeated_headers(batch: Batch, header_rows: Sequence[Row]) -> np.ndarray:
    """The places of rows that repeat the header, as in a paged report or in joined files."""
    found = np.empty(0, int)
    for number, names in enumerate(header_rows):
        copies = _copies(batch.cells, [name.strip() for name in names])
        # Rows of units count only under a repeated header: alone, they might be a change of units.
        found = np.union1d(found, copies[np.isin(copies - 1, found)] if number else copies)
    return found


def _copies(cells: pl.DataFrame, names: list[str]) -> np.ndarray:
    named = [
        (name, column)
        for name, column in zip(names, cells, strict=False)
        if name and column.dtype == pl.String
    ]
    words = [(name, column) for name, column in named if not is_figure(name)]
    if not words or (cells.width == 1 and not is_figure(cells.item(0, 0) or "")):
        return np.empty(0, int)
    name, column = max(words, key=lambda pair: len(pair[0]))
    places = column.str.contains(name, literal=True).arg_true()
    for name, column in named:
        if places.is_empty():
            return np.empty(0, int)
        bare = column.gather(places).str.strip_chars(" \t\xa0\ufeff").str.strip_prefix("# ")
        places = places.filter(bare.str.strip_chars('"') == name.removeprefix("# "))
    # Where every name is also a value of its column, such a row may well be data.
    if all((column == name).sum() > len(places) for name, column in words):
        return np.empty(0, int)
    return places.to_numpy().astype(int)


def notes_above(ends: list[int], batch: Batch, sheet: Sheet, dataset: DatasetConfig) -> np.ndarray:
    """The places of the notes that stand directly above each of these places."""
    found: list[int] = []
    for end in dict.fromkeys(ends):
        start = end
        while start > max(end - MAX_NOTE_ROWS, 1) and _is_sparse(batch, start - 1, sheet):
            start -= 1
        if start == end:
            continue
        data = _rows(batch.part(max(start - SAMPLE_ROWS, 0), start))
        columns = [column_values(data, place, dataset) for place in range(batch.cells.width)]
        spacing = np.diff(batch.lines[:start][-SAMPLE_ROWS:]).tolist() or [1]
        step = np.median(spacing)
        notes: list[int] = []
        for place, row in enumerate(_rows(batch.part(start, end)), start):
            line = int(batch.lines[place])
            apart = bool(notes) or line - batch.lines[place - 1] > step
            is_note = _is_note(row, columns, dataset, apart=apart, misfit=line in sheet.misfits)
            notes = [*notes, place] if is_note else []
        found += notes
    return np.unique(np.array(found, int))


def _rows(batch: Batch) -> list[list[str]]:
    return [[str(cell or "").strip() for cell in row] for row in batch.cells.rows()]


def _is_sparse(batch: Batch, place: int, sheet: Sheet) -> bool:
    """Whether a row is too empty, or of the wrong length, to be surely data."""
    filled = [text for cell in batch.cells.row(place) if (text := str(cell or "").strip())]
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
    if _RULE.fullmatch(text) or (_OPENING.match(text) and not any(map(_OPENING.match, values))):
        return True
    words = len(text.split())
    wordy = bool(values) and words > max(len(value.split()) for value in values) + 1
    if any(is_figure(cell) or cell in own for cell, own in others) and not (misfit and wordy):
        return False
    if not _LETTERS.search(text):
        return False
    bare_label = not others and re.fullmatch(rf"(?i)(grand )?({SUMMARY_WORDS})", text)
    # In a column of free text, one cell may be longer than the rest, and all others may be blank.
    prose = sum(len(value.split()) for value in values) > 4 * len(values)
    return (
        mostly_figures(values)
        or bool(bare_label)
        or (apart and bool(values))
        or (wordy and not prose)
    )
