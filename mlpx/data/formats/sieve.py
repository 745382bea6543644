"""Leaves out the rows of a table that are not data, as its batches pass, and names them."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.footers import comments, is_plain_row, notes_above, repeated_headers
from mlpx.data.formats.sheet import Batch, Sheet, reads_literally
from mlpx.data.formats.totals import TotalsFinder

HELD_ROWS = 100  # Rows that wait for the next batch, so that a table's end is seen in one piece.
LAST_LABEL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|average|mean)\s*(:|\(.*\))?")
LAST_ROWS = 3


def data_rows(
    sheet: Sheet, batches: Iterator[Batch], reopen: Callable[[], Sheet], dataset: DatasetConfig
) -> Iterator[Batch]:
    """`reopen` gives the table afresh, for the few that need a second look at earlier rows."""
    if reads_literally(dataset):
        yield from _without_last_totals(sheet, batches, reopen)
        return

    def again() -> Iterator[Batch]:
        fresh = reopen()
        return (batch for batch, _ in _without_notes(fresh, fresh.batches, dataset, [], []))

    headers: list[int] = []
    notes: list[int] = []
    totals: list[int] = []
    finder = TotalsFinder(sheet, dataset, again)
    for batch, last in _without_notes(sheet, batches, dataset, headers, notes):
        if dataset.totals == "anywhere" and len(batch.lines):
            batch = _leave_out(sheet, batch, finder.places(batch, last), totals)
        if sheet.misfits and len(batch.lines) and min(sheet.misfits) <= batch.lines[-1]:
            raise sheet.misfits[min(sheet.misfits)]
        yield batch
    advice = " To keep such rows: dataset.totals=keep"
    sheet.warn_left_out(totals, "a row of totals", "totals of other rows", advice)
    sheet.warn_left_out(headers, "the header again", "the header again")
    sheet.warn_left_out(sorted(notes), "a note", "notes")


def _leave_out(sheet: Sheet, batch: Batch, places: np.ndarray, lines: list[int]) -> Batch:
    """Drop these rows, and add their lines to the list."""
    for line in batch.lines[places].tolist():
        lines.append(line)
        sheet.misfits.pop(line, None)
    return batch.without(places)


def _without_notes(
    sheet: Sheet,
    batches: Iterator[Batch],
    dataset: DatasetConfig,
    headers: list[int],
    notes: list[int],
) -> Iterator[tuple[Batch, bool]]:
    """Each batch, and whether it is the last. The lists get the lines that are left out."""
    for batch, last in _with_whole_end(sheet, batches):
        if sheet.header_rows is not None:
            batch = _leave_out(sheet, batch, comments(batch, sheet), notes)
            repeats = repeated_headers(batch, sheet.header_rows)
            # A note stands at the end of the table, or of a page of it.
            ends = (repeats - np.arange(len(repeats))).tolist()
            batch = _leave_out(sheet, batch, repeats, headers)
            ends += [len(batch.lines)] if last else []
            batch = _leave_out(sheet, batch, notes_above(ends, batch, sheet, dataset), notes)
        yield batch, last


def _with_whole_end(sheet: Sheet, batches: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """The same rows, cut so that the last batch is known and is not a small remainder."""
    held: Batch | None = None
    for batch in batches:
        if not len(batch.lines):
            continue
        if held is None:
            held = batch
            continue
        if len(held.lines) > 2 * HELD_ROWS:
            cut = _cut(held, sheet)
            yield held.part(0, cut), False
            held = held.part(cut)
        if held.cells.columns != batch.cells.columns:
            held.cells.columns = batch.cells.columns
        held = Batch(held.cells.vstack(batch.cells), np.concatenate([held.lines, batch.lines]))
    if held is not None:
        yield held, True


def _cut(batch: Batch, sheet: Sheet) -> int:
    """Where the held rows begin: if possible among rows of data, not inside a page's break."""
    usual, plain = len(batch.lines) - HELD_ROWS, 0
    for place in range(usual, usual + HELD_ROWS // 4 if sheet.header_rows else usual):
        plain = plain + 1 if is_plain_row(batch, place, sheet) else 0
        if plain == 4:
            return place - 2
    return usual


def _without_last_totals(
    sheet: Sheet, batches: Iterator[Batch], reopen: Callable[[], Sheet]
) -> Iterator[Batch]:
    """Leave out last rows whose first text is a label such as Total, and is not a category."""
    held: Batch | None = None
    for batch in batches:
        if len(batch.lines):
            yield from [] if held is None else [held]
            held = batch
    if held is None:
        return
    for row in reversed(held.cells.tail(LAST_ROWS).select(pl.col(pl.String)).rows(named=True)):
        name, cell = next(((n, c) for n, c in row.items() if c and c.strip()), ("", ""))
        if not LAST_LABEL.fullmatch(cell.strip()):
            break
        place, line = held.cells.columns.index(name), int(held.lines[-1])
        if any(
            (cells.to_series(place).filter(lines < line) == cell).any()
            for cells, lines in reopen().batches
        ):
            break
        sheet.warn_left_out([line], "a row of totals", "")
        held = held.part(0, -1)
    yield held
