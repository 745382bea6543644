"""Reads a table for training, and gives each column its role and its type."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.registry import COLUMN_TYPES
from mlpx.data.columns.targets import spellings
from mlpx.data.dataset import Dataset
from mlpx.data.guess.rows import guess_start, open_rows
from mlpx.data.read.columns import TableReader
from mlpx.data.read.with_schema import labelled_rows, open_like, read_weights
from mlpx.data.rows import Rows, TargetType
from mlpx.data.schema import Column, Schema
from mlpx.errors import UsageError, listed
from mlpx.tables.frames import Given
from mlpx.tables.sheet import Expected
from mlpx.warnings import MlpxWarning, ReadingWarning


def table_dataset(
    given: Given,
    extra: dict[str, Path],
    settings: DatasetConfig,
    target_type: TargetType,
    stored: Schema | None = None,
) -> Dataset:
    """Read a table as a dataset. With a `stored` schema, nothing is inferred again."""
    wanted = [settings.target] if isinstance(settings.target, str) else list(settings.target or ())
    extents = stored.extents if stored else {}
    literal = bool(stored and stored.literal)
    sheet = open_rows(given, settings, Expected(wanted, None, literal, extents.get("train")))
    if target_type == "none":  # A named target is a label, and so no input either.
        ignored = (*settings.ignore, *(sheet.names[sheet.find(name)] for name in wanted))
        settings, wanted = replace(settings, ignore=ignored), []
    elif not wanted:
        raise UsageError(
            f"which column of {sheet.path} is to be predicted? Add: dataset.target=COLUMN",
            f"Its columns: {listed(sheet.names)}",
        )
    positions = list(dict.fromkeys(sheet.find(name) for name in wanted))
    reader = TableReader(sheet, settings, positions)
    with ThreadPoolExecutor(reader.store.threads) as pool:
        schema = reader.replay(stored, pool) if stored else reader.infer(target_type, pool)
    values, lines, weight = reader.values, reader.table.lines, schema.weight
    rows = Rows(
        len(lines),
        {c.name: values[c.name] for c in schema.features if c.type != "ignored"},
        [values[c.name] for c in schema.targets],
        read_weights(sheet, weight, values[weight.name], lines) if weight else None,
        lines,
    )
    sheets = {
        part: open_like(path, settings, schema, extents.get(part)) for part, path in extra.items()
    }
    held = {
        part: labelled_rows(each, settings, schema, reader.store) for part, each in sheets.items()
    }
    sheets = {"train": sheet} | sheets
    guesses = [] if stored else list(guess_start(sheet, settings))
    guesses += [guess for each in sheets.values() for guess in each.guesses]
    schema = replace(schema, extents={part: each.extent for part, each in sheets.items()} | extents)
    column_warnings: list[MlpxWarning] = [
        ReadingWarning(c.warning) for c in schema.features + schema.targets if c.warning
    ]
    warnings = reader.table.warnings + sorted(reader.file.warnings + column_warnings, key=str)
    return Dataset(
        name=str(sheet.path),
        rows=rows,
        store=reader.store,
        validation=held["validation"][0] if "validation" in held else None,
        test=held["test"][0] if "test" in held else None,
        schema=schema,
        text_labels=sheet.typed
        and any(reader.table.head.dtypes[p] == pl.String for p in positions[:1]),
        spellings=spellings(reader.cells(positions[0]), rows.targets[0]) if positions else {},
        group_column=reader.groups(schema),
        order_column=reader.order(),
        ignored=reader.ignored(schema),
        frame=sheet.frame,
        guesses=guesses + reader.guesses,
        line_word=sheet.line_word,
        notes=sheet.notes + _notes(schema),
        warnings=warnings + [warning for _, found in held.values() for warning in found],
    )


def _notes(schema: Schema) -> list[str]:
    """Describe anything unusual in the file's format, and name the columns concerned."""
    names: dict[str, list[str]] = defaultdict(list)
    for column in schema.targets + schema.features:
        for note in _column_notes(column):
            names[note].append(column.name)
    return [f"{note}: {listed(names[note], 5)}" for note in names]


def _column_notes(column: Column) -> list[str]:
    if column.type not in COLUMN_TYPES:
        return []
    return [*COLUMN_TYPES[column.type].notes(column), *filter(None, [column.note])]
