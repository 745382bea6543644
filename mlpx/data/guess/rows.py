"""Opens a table so that its batches hold only rows of data, and reports the lines left out."""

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

# Rows that are held back for the next batch, so that a table's end comes in one piece.
HELD_ROWS = 100
CLOSING_ROWS = 3


def open_rows(given: Given, settings: DatasetConfig, expected: Expected) -> Sheet:
    """Open a table. A run's own file drops just the stored lines, and a frame drops none."""
    sheet = open_table(given, settings, expected)
    if expected.extent:
        lines = np.array(expected.extent.left_out, int)
        sheet.batches = (b.without(np.flatnonzero(np.isin(b.lines, lines))) for b in sheet.batches)
    elif not sheet.frame:
        sheet.batches = _data_rows(sheet, sheet.batches, settings)
    return sheet


def guess_start(sheet: Sheet, settings: DatasetConfig) -> Iterator[Guess]:
    """Yield guesses about the separator, the title lines and the header, unless they were typed."""
    if sheet.separator not in (None, ",") and settings.separator is None:
        name = next((n for n, c in SEPARATOR_NAMES.items() if c == sheet.separator), None)
        reason = f"the cells are separated by {quoted(sheet.separator)}"
        yield Guess("dataset.separator", name or sheet.separator, reason, "dataset.separator")
    if sheet.title_lines and settings.skip_rows is None:
        reason = f"skipped {counted(sheet.title_lines, sheet.line_word)} above the table"
        yield Guess("dataset.skip_rows", sheet.title_lines, reason, "dataset.skip_rows=0")
    if not sheet.header and not sheet.frame and settings.header is None:
        reason = "there is no header, so the columns are named by position"
        yield Guess("dataset.header", False, reason, "dataset.header=true")


def _data_rows(sheet: Sheet, batches: Iterator[Batch], settings: DatasetConfig) -> Iterator[Batch]:
    headers: list[int] = []
    notes: list[int] = []
    totals: list[int] = []
    unproven: list[int] = []
    finder, at_an_end, rows = None, False, 0
    for batch, last in _without_notes(sheet, batches, settings, headers, notes):
        if settings.totals != "keep" and len(batch.lines):
            first, finder = finder is None, finder or TotalsFinder(sheet, settings, batch)
            labelled, found = finder.find(batch)
            found |= labelled & (settings.totals == "labelled")
            unproven += batch.lines[labelled & ~found].tolist()
            at_an_end |= bool((first and labelled[0]) or (last and labelled[-CLOSING_ROWS:].any()))
            rows += len(labelled)
            batch = _leave_out(sheet, batch, np.flatnonzero(found), totals)
        if sheet.misfits and len(batch.lines) and min(sheet.misfits) <= batch.lines[-1]:
            raise sheet.misfits[min(sheet.misfits)]
        yield batch

    def where(lines: list[int]) -> str:
        return f"{sheet.path}, {sheet.line_word}{'s' * (len(lines) > 1)} {listed(lines, 10)}"

    units = sheet.unit_lines if settings.units_rows is None else []
    for setting, value, other, lines, what in (
        ("dataset.units_rows", len(units), 0, units, "units or descriptions"),
        ("dataset.totals", settings.totals, "keep", totals, "totals"),
        ("dataset.notes", "skip", "keep", headers, "the header again"),
        ("dataset.notes", "skip", "keep", sorted(notes), "notes"),
    ):
        if lines:
            guess = Guess(setting, value, f"left out as {what}", f"{setting}={other}", where(lines))
            sheet.guesses.append(guess)
    sheet.left_out += sorted(sheet.unit_lines + totals + headers + notes)
    # "Total" or "average" is just a category if many rows have it, or only rows in the middle.
    if 0 < len(unproven) <= max(CLOSING_ROWS, rows / 10) and (totals or at_an_end):
        sheet.warnings.append(
            ReadingWarning(
                f"{where(unproven)}: labelled as a total or a mean, but kept as data, because the "
                "numbers are not sums of the rows above. To leave out such rows: "
                "dataset.totals=labelled"
            )
        )


def _leave_out(sheet: Sheet, batch: Batch, positions: np.ndarray, lines: list[int]) -> Batch:
    """Drop these rows, and add their lines to the list."""
    for line in batch.lines[positions].tolist():
        lines.append(line)
        sheet.misfits.pop(line, None)
    return batch.without(positions)


def _without_notes(
    sheet: Sheet,
    batches: Iterator[Batch],
    settings: DatasetConfig,
    headers: list[int],
    notes: list[int],
) -> Iterator[tuple[Batch, bool]]:
    """Yield each batch, and whether it is the last. Lines that are left out go into the lists."""
    for batch, last in _with_whole_end(sheet, batches):
        if sheet.header_rows is not None and settings.notes == "skip":
            batch = _leave_out(sheet, batch, comments(batch, sheet), notes)
            repeats = repeated_headers(batch, sheet.header_rows)
            # A note stands at the end of the table, or of a page of it.
            ends = (repeats - np.arange(len(repeats))).tolist()
            batch = _leave_out(sheet, batch, repeats, headers)
            ends += [len(batch.lines)] if last else []
            batch = _leave_out(sheet, batch, notes_above(ends, batch, sheet, settings), notes)
        yield batch, last


def _with_whole_end(sheet: Sheet, batches: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Yield the same rows, cut again so that the last batch is marked and is not tiny."""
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
    """Choose where the held-back rows begin: among rows of data, not inside a page break."""
    usual, plain = len(batch.lines) - HELD_ROWS, 0
    for position in range(usual, usual + HELD_ROWS // 4 if sheet.header_rows else usual):
        plain = plain + 1 if is_plain_row(batch, position, sheet) else 0
        if plain == 4:
            return position - 2
    return usual
