"""Predictions for new rows, as tables, batch by batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlpx.data.rows import Rows
from mlpx.inference.conformal import check_level
from mlpx.inference.drift import DriftMonitor, Finding
from mlpx.inference.new_rows import batches, beside, encoded_batches
from mlpx.inference.predictor import Predictor
from mlpx.nn.backends.numpy import NUMPY
from mlpx.tables.frames import Given
from mlpx.warnings import Warnings

OUTPUT_CELLS = 2**21


def predict_batches(
    predictor: Predictor,
    given: Given | Rows,
    keep: Sequence[str] = (),
    interval: float | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield tables with one row for each row of data, in order, and warn of strong drift."""
    task = predictor.task
    if interval is not None:
        level, conformal_scores = check_level(interval), predictor.require_conformal_scores()
        limits = conformal_scores.limits(level, task)
    step = max(OUTPUT_CELLS // task.width, 1)
    for numbers, codes, kept in encoded_batches(predictor, given, step, keep, watch_drift=True):
        predictions = task.predictions(predictor.numpy_outputs(numbers, codes))
        output = task.output_columns(predictions)
        if interval is not None:
            output = output.hstack(
                conformal_scores.columns(limits, task, predictions, numbers, codes)
            )
        yield beside(kept, output)


def network_inputs(predictor: Predictor, given: Given | Rows) -> tuple[np.ndarray, np.ndarray]:
    numbers, codes, _ = zip(*encoded_batches(predictor, given, OUTPUT_CELLS), strict=True)
    return NUMPY.as_floats(np.concatenate(numbers)), np.concatenate(codes)


def drift_in(predictor: Predictor, given: Given | Rows) -> list[Finding]:
    """Compare each of the model's columns with its training values."""
    monitor = DriftMonitor(predictor.encoder, predictor.require_summary("drift"))
    for rows, _ in batches(predictor, given):
        with Warnings():  # The findings say the same, and more.
            codes = predictor.encoder.encode(rows, index := np.arange(rows.count))[1]
        monitor.add(rows, index, codes)
    return monitor.findings()
