"""Answers for new rows, as tables, batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpx.config.formats import holds_arrays
from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.cells import is_single_valued
from mlpx.data.formats.arrays import array_rows
from mlpx.data.frames import Given
from mlpx.data.read_with_layout import open_like, unlabelled_batches
from mlpx.data.rows import Column, Layout, Rows
from mlpx.data.sources import held_out_pair
from mlpx.errors import UsageError, quoted
from mlpx.inference.predictor import Predictor
from mlpx.warnings import MlpxWarning, Oddities, describe_oddities

ANSWER_CELLS = 2**21


def predictions(
    predictor: Predictor,
    given: Given,
    dataset: DatasetConfig,
    warnings: list[MlpxWarning],
    keep: Sequence[str] = (),
    lines: list[np.ndarray] | None = None,
) -> Iterator[pl.DataFrame]:
    """One row for each row of data, in order. `warnings` is added to, and so are their `lines`."""
    task, odd = predictor.task, Oddities()
    step, empty = max(ANSWER_CELLS // task.width, 1), True
    for rows, kept in _batches(predictor, given, dataset, warnings, keep):
        if lines is not None and rows.lines is not None:
            lines.append(rows.lines)
        for start in range(0, rows.count, step):
            index = np.arange(start, min(start + step, rows.count))
            answers = task.output_columns(predictor.answer(rows, index, odd))
            if clash := [name for name in kept.columns if name in answers.columns]:
                raise UsageError(f"--keep {quoted(clash[0])} would hide the output of that name.")
            yield pl.DataFrame([*kept[start : start + step], *answers])
            empty = False
    warnings += describe_oddities(odd)
    if empty:
        raise UsageError(f"{given if isinstance(given, Path) else 'the data'} has no rows.")


def network_inputs(
    predictor: Predictor, given: Given, dataset: DatasetConfig
) -> tuple[np.ndarray, np.ndarray]:
    batches = (rows for rows, _ in _batches(predictor, given, dataset, [], ()))
    each = [predictor.encoder.features(rows, np.arange(rows.count), Oddities()) for rows in batches]
    if not each:
        raise UsageError("the data has no rows.")
    return np.concatenate([pair[0] for pair in each]), np.concatenate([pair[1] for pair in each])


def _batches(
    predictor: Predictor,
    given: Given,
    dataset: DatasetConfig,
    warnings: list[MlpxWarning],
    keep: Sequence[str],
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    layout = predictor.encoder.layout
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)[0]
    if isinstance(given, np.ndarray):
        if keep:
            raise UsageError("--keep names columns of a table, and arrays have none.")
        if layout is None:
            yield array_rows(name, given, None, False), pl.DataFrame()
            return
    sheet = open_like(given, dataset, layout or _numbers([]))
    places = list(dict.fromkeys(sheet.find(column) for column in keep))
    for rows, cells in unlabelled_batches(
        sheet, dataset, layout or _numbers(sheet.names), warnings
    ):
        if layout is None:
            assert isinstance(rows.features, dict)
            matrix = np.stack([np.asarray(values) for values in rows.features.values()], axis=1)
            rows = replace(array_rows(name, matrix, None, False), lines=rows.lines)
        yield rows, pl.DataFrame([_kept(cells.to_series(p).alias(sheet.names[p])) for p in places])


def _kept(cells: pl.Series) -> pl.Series:
    if not is_single_valued(cells):
        raise UsageError(
            f"--keep takes single values, and {quoted(cells.name)} holds {cells.dtype}."
        )
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells


def _numbers(names: list[str]) -> Layout:
    """A model of arrays takes a table as so many numbers, in the table's order."""
    return Layout(names, False, None, [Column(name, "numeric") for name in names], [])
