"""Opens a table so that its batches hold rows of data alone, and says which lines it left out."""

from collections.abc import Iterator

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.rules import SEPARATOR_NAMES
from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.notes import comments, is_plain_row, notes_above, repeated_headers
from mlpx.data.guess.totals import TotalsFinder
from mlpx.errors import counted, listed, quoted
from mlpx.tables.frames import Given
from mlpx.tables.readers import open_table
from mlpx.tables.sheet import Batch, Expected, Sheet
from mlpx.warnings import ReadingWarning

HELD_ROWS = 100  # Rows that wait for the next batch, so that a table's end is seen in one piece.
CLOSING_ROWS = 3


def open_rows(given: Given, dataset: DatasetConfig, expected: Expected) -> Sheet:
    """A run's own file loses just the lines that are stored with the run, and a frame none."""
    sheet = open_table(given, dataset, expected)
    if expected.extent:
        lines = np.array(expected.extent.left_out, int)
        sheet.batches = (b.without(np.flatnonzero(np.isin(b.lines, lines))) for b in sheet.batches)
    elif not sheet.frame:
        sheet.batches = _data_rows(sheet, sheet.batches, dataset)
    return sheet


def guess_start(sheet: Sheet, dataset: DatasetConfig) -> Iterator[Guess]:
    """How the table begins, where that is not plain CSV's way and no setting has said it."""
    if sheet.separator not in (None, ",") and dataset.separator is None:
        name = next((n for n, c in SEPARATOR_NAMES.items() if c == sheet.separator), None)
        reason = f"the cells are separated by {quoted(sheet.separator)}"
        yield Guess("dataset.separator", name or sheet.separator, reason, "dataset.separator")
    if sheet.title_lines and dataset.skip_rows is None:
        reason = f"skipped {counted(sheet.title_lines, sheet.line_word)} above the table"
        yield Guess("dataset.skip_rows", sheet.title_lines, reason, "dataset.skip_rows=0")
    if not sheet.header and not sheet.frame and dataset.header is None:
        reason = "there is no header, so the columns are named by position"
        yield Guess("dataset.header", False, reason, "dataset.header=true")


def _data_rows(sheet: Sheet, batches: Iterator[Batch], dataset: DatasetConfig) -> Iterator[Batch]:
    headers: list[int] = []
    notes: list[int] = []
    totals: list[int] = []
    unproven: list[int] = []
    finder, at_an_end, rows = None, False, 0
    for batch, last in _without_notes(sheet, batches, dataset, headers, notes):
        if dataset.totals != "keep" and len(batch.lines):
            first, finder = finder is None, finder or TotalsFinder(sheet, dataset, batch)
            labelled, found = finder.labelled(batch), finder.proven(batch)
            found |= labelled & (dataset.totals == "labelled")
            unproven += batch.lines[labelled & ~found].tolist()
            at_an_end |= bool((first and labelled[0]) or (last and labelled[-CLOSING_ROWS:].any()))
            rows += len(labelled)
            batch = _leave_out(sheet, batch, np.flatnonzero(found), totals)
        if sheet.misfits and len(batch.lines) and min(sheet.misfits) <= batch.lines[-1]:
            raise sheet.misfits[min(sheet.misfits)]
        yield batch

    def where(lines: list[int]) -> str:
        return f"{sheet.path}, {sheet.line_word}{'s' * (len(lines) > 1)} {listed(lines, 10)}"

    units = sheet.unit_lines if dataset.units_rows is None else []
    for setting, value, other, lines, what in (
        ("dataset.units_rows", len(units), 0, units, "units or descriptions"),
        ("dataset.totals", dataset.totals, "keep", totals, "totals"),
        ("dataset.notes", "skip", "keep", headers, "the header again"),
        ("dataset.notes", "skip", "keep", sorted(notes), "notes"),
    ):
        if lines:
            guess = Guess(setting, value, f"left out as {what}", f"{setting}={other}", where(lines))
            sheet.guesses.append(guess)
    sheet.left_out += sorted(sheet.unit_lines + totals + headers + notes)
    # In many rows, or only among the others, "Total" or "average" is just a category.
    if 0 < len(unproven) <= max(CLOSING_ROWS, rows / 10) and (totals or at_an_end):
        sheet.warnings.append(
            ReadingWarning(
                f"{where(unproven)}: labelled as a total or a mean, but kept as data, for the "
                "numbers are not sums of the rows above. To leave out such rows: "
                "dataset.totals=labelled"
            )
        )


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
        if sheet.header_rows is not None and dataset.notes == "skip":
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
