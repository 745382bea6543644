"""Answers for new rows, as tables, batch by batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.rows import Rows
from mlpx.inference.background import as_floats
from mlpx.inference.conformal import check_level
from mlpx.inference.drift import Finding, Watch
from mlpx.inference.new_rows import batches, beside, encoded_batches
from mlpx.inference.predictor import Predictor
from mlpx.inference.reference import Reference
from mlpx.tables.frames import Given
from mlpx.warnings import MlpxWarning, Oddities

ANSWER_CELLS = 2**21


def predictions(
    predictor: Predictor,
    given: Given | Rows,
    dataset: DatasetConfig,
    warnings: list[MlpxWarning],
    keep: Sequence[str] = (),
    *,
    reference: Reference | None = None,
    interval: float | None = None,
) -> Iterator[pl.DataFrame]:
    """One row for each row of data, in order. `warnings` is added to.

    With a `reference`, the warnings name strong drift. An `interval` needs one.
    """
    task, summary = predictor.task, reference.summary if reference else None
    if interval is not None:
        assert reference
        level, errors = check_level(interval), reference.needed_errors()
        limits = errors.limits(level, task)
    step = max(ANSWER_CELLS // task.width, 1)
    for numbers, codes, kept in encoded_batches(
        predictor, given, dataset, warnings, step, keep, summary
    ):
        answers = task.answers(predictor.row_estimates(numbers, codes))
        output = task.output_columns(answers)
        if interval is not None:
            output = output.hstack(errors.columns(limits, task, answers, numbers, codes))
        yield beside(kept, output)


def network_inputs(
    predictor: Predictor, given: Given | Rows, dataset: DatasetConfig
) -> tuple[np.ndarray, np.ndarray]:
    numbers, codes, _ = zip(
        *encoded_batches(predictor, given, dataset, [], ANSWER_CELLS), strict=True
    )
    return as_floats(np.concatenate(numbers)), np.concatenate(codes)


def drift_in(
    predictor: Predictor,
    reference: Reference,
    given: Given | Rows,
    dataset: DatasetConfig,
    warnings: list[MlpxWarning],
) -> list[Finding]:
    """How each of the model's columns compares with its training values."""
    watch = Watch(predictor.encoder, reference.needed_summary("drift"))
    for rows, _ in batches(predictor, given, dataset, warnings):
        index = np.arange(rows.count)
        watch.add(rows, index, predictor.encoder.features(rows, index, Oddities())[1])
    return watch.findings()
