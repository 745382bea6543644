"""Explains each row's prediction by Shapley values, batch by batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlpx.data.rows import Rows
from mlpx.inference.background import background_rows, input_owners
from mlpx.inference.explained import Explained
from mlpx.inference.new_rows import beside, encoded_batches
from mlpx.inference.predictor import Predictor
from mlpx.inference.shapley import Inputs, Shapley
from mlpx.nn.backends.numpy import NUMPY
from mlpx.tables.frames import Given
from mlpx.tasks import Task
from mlpx.tasks.metrics import Predictions

OUTPUT_CELLS = 2**22
MIN_COMPILED = 10_000  # NumPy predicts fewer rows before the compiler would be done.


def explanations(
    predictor: Predictor,
    explained: Explained,
    given: Given | Rows,
    keep: Sequence[str] = (),
) -> Iterator[pl.DataFrame]:
    """Yield tables with one row for each row of data, in order."""
    encoder, task, summary = predictor.encoder, predictor.task, predictor.require_summary("explain")
    names = encoder.column_names
    # Sort, so that the order of the training file's columns changes nothing.
    by_name = sorted(names)
    shapley = Shapley(background_rows(encoder, summary), input_owners(encoder, by_name), len(names))
    typical = explained.values(task.predictions(predictor.numpy_outputs(*shapley.background)))
    baselines = typical.mean(0)
    step = min(shapley.rows_at_once, max(OUTPUT_CELLS // task.width, 1))
    batches = encoded_batches(predictor, given, step, keep, watch_drift=True)
    for numbers, codes, kept in batches:
        predictions = task.predictions(predictor.numpy_outputs(numbers, codes))
        positions = explained.positions(predictions)
        ends = explained.values(predictions)[np.arange(len(positions)), positions]

        def predict(
            inputs: Inputs, rows: np.ndarray, positions: np.ndarray = positions
        ) -> np.ndarray:
            return _values_at(predictor, explained, inputs, positions[rows])

        effects = shapley.effects(
            (NUMPY.as_floats(numbers), codes), predict, typical.T[positions], ends
        )
        named = pl.Series(explained.names).gather(positions)
        if explained.are_classes:
            columns = [_decision(task, predictions, positions), named.alias("class")]
            columns.append(pl.Series("probability", ends))
        else:
            columns = [named.alias("target")] * (len(explained.names) > 1)
            columns.append(pl.Series("prediction", ends))
        columns.append(pl.Series("baseline", baselines[positions]))
        of = dict(zip(by_name, effects.T, strict=True))
        columns += [pl.Series(f"effect_{name}", of[name]) for name in names]
        yield beside(kept, pl.DataFrame(columns))


def _decision(task: Task, predictions: Predictions, positions: np.ndarray) -> pl.Series:
    """Return the predicted class or, with several labels, the yes or no for the explained one."""
    decisions = task.output_columns(predictions)[:, : len(task.names)]
    if decisions.width == 1:
        return decisions.to_series().alias("prediction")
    if len(set(decisions.dtypes)) > 1:
        decisions = decisions.cast(pl.String)
    in_turn = pl.concat(decisions.get_columns()).alias("prediction")
    return in_turn.gather(positions * len(positions) + np.arange(len(positions)))


def values_of(predictor: Predictor, explained: Explained, inputs: Inputs) -> Iterator[np.ndarray]:
    """Yield all the numbers that can be explained, for as many rows at a time as fit in memory."""
    rows, width = len(inputs[0]), predictor.task.output_width * len(predictor.shares)
    run = predictor.compiled_outputs if rows >= MIN_COMPILED else predictor.numpy_outputs
    for start in range(0, rows, step := max(OUTPUT_CELLS // width, 1)):
        outputs = run(*(each[start : start + step] for each in inputs))
        yield explained.values(predictor.task.predictions(outputs))


def _values_at(
    predictor: Predictor, explained: Explained, inputs: Inputs, positions: np.ndarray
) -> np.ndarray:
    chosen, done = np.empty(len(positions)), 0
    for values in values_of(predictor, explained, inputs):
        part = slice(done, done := done + len(values))
        chosen[part] = values[np.arange(len(values)), positions[part]]
    return chosen
