"""Reads a table by the schema that was stored at training: columns by name, with their types."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.config.guess import guess_records
from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.cells import Cells, FileContext
from mlpx.data.columns.numeric import Numeric
from mlpx.data.columns.registry import parse
from mlpx.data.guess.rows import open_rows
from mlpx.data.read.large_text import large_text
from mlpx.data.read.table import Table
from mlpx.data.rows import Coded, Rows, Values, number_key
from mlpx.data.schema import Column, Schema
from mlpx.data.store import Store
from mlpx.errors import UsageError, counted, quoted
from mlpx.tables.extent import Extent
from mlpx.tables.frames import Given
from mlpx.tables.sheet import Expected, Sheet
from mlpx.warnings import MlpxWarning, ReadingWarning, add_warning, add_warnings


def open_like(
    given: Given, settings: DatasetConfig, schema: Schema, extent: Extent | None = None
) -> Sheet:
    return open_rows(given, settings, Expected(schema.names, schema.header, schema.literal, extent))


def left_out_warnings(sheet: Sheet) -> list[MlpxWarning]:
    """Report a later file's guesses as warnings, since no run lists them."""
    return [ReadingWarning(f"{guess['reason']}.") for guess in guess_records(sheet.guesses)]


def match_columns(sheet: Sheet, schema: Schema, columns: list[Column]) -> list[tuple[Column, int]]:
    """Pair each column with its position in the sheet."""
    if sheet.separator != schema.separator:
        # Other software wrote a file with another separator, so its decimal mark may differ.
        columns = [replace(c, convention=None) if c.type == Numeric.name else c for c in columns]
    named = sheet.header and (
        schema.header or any(sheet.position_of(c.name) is not None for c in columns)
    )
    if named:
        positions = [sheet.find(column.name, by_position=False) for column in columns]
        for column, position in zip(columns, positions, strict=True):
            if sheet.names[position] != column.name and sheet.names[position] in schema.names:
                raise UsageError(f"{sheet.path} has no column {quoted(column.name)}.")
        return list(zip(columns, positions, strict=True))
    targets = [column.name for column in schema.targets]
    without = [name for name in schema.names if name not in targets]
    for names in (schema.names, without):
        if len(names) == len(sheet.names) and {column.name for column in columns} <= set(names):
            return [(column, names.index(column.name)) for column in columns]
    raise UsageError(
        f"{sheet.path} has {counted(len(sheet.names), 'column')}, which go by position here. "
        f"The training file had {len(schema.names)}, or {len(without)} without the target."
    )


def unlabelled_batches(
    sheet: Sheet, settings: DatasetConfig, schema: Schema
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    """Yield each batch's features and cells. The file's warnings are added after the last."""
    matched, file = match_columns(sheet, schema, schema.used_features), None
    for cells, lines in sheet.batches:
        if len(lines):
            file = file or _context(sheet, settings, schema, matched, cells)
            features = {
                c.name: parse(c, Cells(c.name, cells.to_series(p), lines, file)) for c, p in matched
            }
            yield Rows(len(lines), features, lines=lines), cells
    add_warnings([*left_out_warnings(sheet), *sheet.warnings, *(file.warnings if file else ())])
    # Without a header, a line that was taken for a title may have been a broken row.
    if sheet.title_lines and not sheet.header:
        skipped = counted(sheet.title_lines, sheet.line_word)
        add_warning(ReadingWarning(f"{sheet.path}: skipped {skipped} above the table."))


def labelled_rows(
    sheet: Sheet,
    settings: DatasetConfig,
    schema: Schema,
    store: Store,
    *,
    classes: bool = False,
) -> tuple[Rows, list[MlpxWarning]]:
    """Read a whole file with its targets, and return it with its warnings."""
    features = schema.used_features
    weight = schema.weight
    weighted = [weight] if weight and sheet.position_of(weight.name) is not None else []
    matched = match_columns(sheet, schema, [*features, *schema.targets, *weighted])
    table = Table(sheet, store)
    file = _context(sheet, settings, schema, matched, table.head)
    values: dict[str, Values] = {}
    for column, position in matched:
        numbered = classes and column.name == schema.targets[0].name and column.type == Numeric.name
        read: Values
        if numbered:
            read = _numbered_labels(
                column, Cells(column.name, table.column(position), table.lines, file)
            )
        else:
            read = read_column(table, position, column, file)
        values[column.name] = read.stored_in(store) if isinstance(read, Coded) else store.keep(read)
    weights = [read_weights(sheet, c, values[c.name], table.lines) for c in weighted]
    rows = Rows(
        len(table.lines),
        {column.name: values[column.name] for column in features},
        [values[column.name] for column in schema.targets],
        weights[0] if weights else None,
        table.lines,
    )
    if not len(rows.labelled()):
        raise UsageError(f"the target is missing in every row of {sheet.path}.")
    return rows, table.warnings + file.warnings


def read_column(table: Table, position: int, column: Column, file: FileContext) -> Values:
    if found := large_text(table, position, column.name, file, column.type):
        return found[1]
    return parse(column, Cells(column.name, table.column(position), table.lines, file))


def _context(
    sheet: Sheet,
    settings: DatasetConfig,
    schema: Schema,
    matched: list[tuple[Column, int]],
    head: pl.DataFrame,
) -> FileContext:
    in_use = {column.name: head.to_series(position) for column, position in matched}
    return FileContext(sheet, settings, in_use, schema.names)


def _numbered_labels(column: Column, cells: Cells) -> Coded:
    """Read labels that were numbers in training. Text among them is an unseen class."""
    readings = Numeric().read(column, cells)
    numbers = Numeric().resolve(column, cells, replace(readings, stray=readings.stray[:0]))
    distinct, codes = np.unique(numbers, return_inverse=True)
    codes[np.isnan(numbers)] = -1
    codes[readings.stray] = len(distinct)
    return Coded(codes, [*map(number_key, distinct), "text"])


def read_weights(sheet: Sheet, column: Column, values: Values, lines: np.ndarray) -> np.ndarray:
    assert isinstance(values, np.ndarray)
    if len(wrong := np.flatnonzero(~(values >= 0))):
        raise UsageError(
            f"{sheet.where(lines[wrong[0]])}: a weight must be 0 or more, and "
            f"{quoted(column.name)} is "
            f"{'missing' if np.isnan(values[wrong[0]]) else values[wrong[0]]}."
        )
    return values
