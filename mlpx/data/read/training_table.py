"""Reads a table for training: gives each column its role and its kind."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.registry import KINDS
from mlpx.data.columns.targets import spellings
from mlpx.data.dataset import Source
from mlpx.data.guess.rows import guess_start, open_rows
from mlpx.data.read.columns import TableReader
from mlpx.data.read.with_schema import labelled_rows, open_like, read_weights
from mlpx.data.rows import Rows, TargetKind
from mlpx.data.schema import Column, Layout
from mlpx.errors import UsageError, listed
from mlpx.tables.frames import Given
from mlpx.tables.sheet import Expected
from mlpx.warnings import MlpxWarning, ReadingWarning


def table_source(
    given: Given,
    extra: dict[str, Path],
    dataset: DatasetConfig,
    kind: TargetKind,
    stored: Layout | None = None,
) -> Source:
    """With the layout that was `stored` when this table was trained on, nothing is decided anew."""
    wanted = [dataset.target] if isinstance(dataset.target, str) else list(dataset.target or ())
    extents = stored.extents if stored else {}
    literal = bool(stored and stored.literal)
    sheet = open_rows(given, dataset, Expected(wanted, None, literal, extents.get("train")))
    if not wanted:
        raise UsageError(
            f"which column of {sheet.path} is to be predicted? Add: dataset.target=COLUMN",
            f"Its columns: {listed(sheet.names)}",
        )
    places = list(dict.fromkeys(sheet.find(name) for name in wanted))
    reader = TableReader(sheet, dataset, places)
    with ThreadPoolExecutor(reader.store.threads) as pool:
        layout = reader.replay(stored, pool) if stored else reader.infer(kind, pool)
    values, lines, weight = reader.values, reader.table.lines, layout.weight
    rows = Rows(
        len(lines),
        {c.name: values[c.name] for c in layout.features if c.kind != "ignored"},
        [values[c.name] for c in layout.targets],
        read_weights(sheet, weight, values[weight.name], lines) if weight else None,
        lines,
    )
    sheets = {
        part: open_like(own, dataset, layout, extents.get(part)) for part, own in extra.items()
    }
    held = {part: labelled_rows(own, dataset, layout, reader.store) for part, own in sheets.items()}
    sheets = {"train": sheet} | sheets
    guesses = [] if stored else list(guess_start(sheet, dataset))
    guesses += [guess for each in sheets.values() for guess in each.guesses]
    layout = replace(layout, extents={part: each.extent for part, each in sheets.items()} | extents)
    doubts: list[MlpxWarning] = [
        ReadingWarning(c.doubt) for c in layout.features + layout.targets if c.doubt
    ]
    warnings = reader.table.warnings + sorted(reader.file.warnings + doubts, key=str)
    return Source(
        name=str(sheet.path),
        rows=rows,
        store=reader.store,
        validation=held["validation"][0] if "validation" in held else None,
        test=held["test"][0] if "test" in held else None,
        layout=layout,
        text_labels=sheet.typed and reader.table.head.dtypes[places[0]] == pl.String,
        spellings=spellings(reader.cells(places[0]), rows.targets[0]),
        group_column=reader.groups(layout),
        order_column=reader.order(),
        ignored=reader.ignored(layout),
        frame=sheet.frame,
        guesses=guesses + reader.guesses,
        line_word=sheet.line_word,
        notes=sheet.notes + _notes(layout),
        warnings=warnings + [warning for _, own in held.values() for warning in own],
    )


def _notes(layout: Layout) -> list[str]:
    """What was found in the file that is not plain CSV's way, and in which columns."""
    names: dict[str, list[str]] = defaultdict(list)
    for column in layout.targets + layout.features:
        for note in _column_notes(column):
            names[note].append(column.name)
    return [f"{note}: {listed(names[note], 5)}" for note in names]


def _column_notes(column: Column) -> list[str]:
    if column.kind not in KINDS:
        return []
    return [*KINDS[column.kind].notes(column), *filter(None, [column.note])]
