"""Reads and encodes the rows that a trained model is asked about, batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.paths import holds_arrays
from mlpx.data.arrays import array_rows
from mlpx.data.columns.cells import is_single_valued
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import held_out_pair
from mlpx.data.read.with_schema import open_like, unlabelled_batches
from mlpx.data.rows import Rows
from mlpx.data.schema import Column, Schema
from mlpx.errors import UsageError, quoted
from mlpx.inference.drift import MIN_MONITORED_ROWS, DriftMonitor
from mlpx.inference.predictor import Predictor
from mlpx.tables.frames import Given
from mlpx.warnings import add_warnings


def encoded_batches(
    predictor: Predictor,
    given: Given | Rows,
    step: int,
    keep: Sequence[str] = (),
    *,
    watch_drift: bool = False,
) -> Iterator[tuple[np.ndarray, np.ndarray, pl.DataFrame | None]]:
    """Yield the numbers, the codes and the columns to `keep`, at most `step` rows at a time."""
    monitor, summary = None, predictor.summary if watch_drift else None
    for rows, kept in batches(predictor, given, keep):
        if summary and not monitor and rows.count >= MIN_MONITORED_ROWS:
            monitor = DriftMonitor(predictor.encoder, summary)
        for start in range(0, rows.count, step):
            index = np.arange(start, min(start + step, rows.count))
            numbers, codes = predictor.encoder.encode(rows, index)
            if monitor:
                monitor.add(rows, index, codes)
            yield numbers, codes, None if kept is None else kept[start : start + step]
    if monitor:
        add_warnings(monitor.warnings())


def beside(kept: pl.DataFrame | None, output: pl.DataFrame) -> pl.DataFrame:
    if kept is None:
        return output
    if clash := [name for name in kept.columns if name in output.columns]:
        raise UsageError(f"--keep {quoted(clash[0])} would hide the output of that name.")
    return pl.DataFrame([*kept, *output])


def batches(
    predictor: Predictor,
    given: Given | Rows,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Rows, pl.DataFrame | None]]:
    """Yield rows as they are read, with their columns to `keep`. Data without rows is refused."""
    count = 0
    read = [(given, None)] if isinstance(given, Rows) else _read(predictor, given, keep)
    for rows, kept in read:
        count += rows.count
        if rows.count:
            yield rows, kept
    if not count:
        raise UsageError(f"{given if isinstance(given, Path) else 'the data'} has no rows.")


def _read(
    predictor: Predictor,
    given: Given,
    keep: Sequence[str],
) -> Iterator[tuple[Rows, pl.DataFrame | None]]:
    encoder, settings = predictor.encoder, predictor.reading
    schema = encoder.schema if isinstance(encoder, TableEncoder) else None
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)[0]
    if isinstance(given, np.ndarray):
        if keep:
            raise UsageError("--keep names columns of a table, and arrays have none.")
        if schema is None:
            yield array_rows(name, given, None, False), None
            return
    sheet = open_like(given, settings, schema or _numbers([]))
    positions = list(dict.fromkeys(sheet.find(column) for column in keep))
    for rows, cells in unlabelled_batches(sheet, settings, schema or _numbers(sheet.names)):
        if schema is None:
            matrix = np.stack([np.asarray(values) for values in rows.columns.values()], axis=1)
            rows = replace(array_rows(name, matrix, None, False), lines=rows.lines)
        kept = [_kept(cells.to_series(p).alias(sheet.names[p])) for p in positions]
        yield rows, pl.DataFrame(kept) if kept else None


def _kept(cells: pl.Series) -> pl.Series:
    if not is_single_valued(cells):
        raise UsageError(
            f"--keep takes single values, and {quoted(cells.name)} holds {cells.dtype}."
        )
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells


def _numbers(names: list[str]) -> Schema:
    """Return the schema by which a model of arrays reads a table: all numbers, in order."""
    return Schema(names, False, None, [Column(name, "numeric") for name in names], [])
