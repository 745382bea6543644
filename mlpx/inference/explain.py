"""The reasons for each row's answer, as tables, batch by batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlpx.data.rows import Rows
from mlpx.inference.background import input_owners, typical_rows
from mlpx.inference.explained import Explained
from mlpx.inference.new_rows import beside, encoded_batches
from mlpx.inference.predictor import Predictor
from mlpx.inference.shapley import Game, Inputs
from mlpx.nn.backends.numpy import NUMPY
from mlpx.tables.frames import Given
from mlpx.tasks import Task
from mlpx.tasks.metrics import Answers

ANSWER_CELLS = 2**22
FEWEST_COMPILED = 10_000  # Fewer rows are answered before the compiler would be done.


def explanations(
    predictor: Predictor,
    explained: Explained,
    given: Given | Rows,
    keep: Sequence[str] = (),
) -> Iterator[pl.DataFrame]:
    """One row for each row of data, in order."""
    encoder, task, summary = predictor.encoder, predictor.task, predictor.needed_summary("explain")
    names = encoder.column_names
    by_name = sorted(names)  # So that the order of the training file's columns changes nothing.
    game = Game(typical_rows(encoder, summary), input_owners(encoder, by_name), len(names))
    typical = explained.values(task.answers(predictor.row_estimates(*game.background)))
    baselines = typical.mean(0)
    step = min(game.rows_at_once, max(ANSWER_CELLS // task.width, 1))
    batches = encoded_batches(predictor, given, step, keep, watch_drift=True)
    for numbers, codes, kept in batches:
        answers = task.answers(predictor.row_estimates(numbers, codes))
        places = explained.places(answers)
        ends = explained.values(answers)[np.arange(len(places)), places]

        def answering(inputs: Inputs, rows: np.ndarray, places: np.ndarray = places) -> np.ndarray:
            return _values_at(predictor, explained, inputs, places[rows])

        effects = game.effects(
            (NUMPY.as_floats(numbers), codes), answering, typical.T[places], ends
        )
        named = pl.Series(explained.names).gather(places)
        if explained.are_classes:
            columns = [_decision(task, answers, places), named.alias("class")]
            columns.append(pl.Series("probability", ends))
        else:
            columns = [named.alias("target")] * (len(explained.names) > 1)
            columns.append(pl.Series("prediction", ends))
        columns.append(pl.Series("baseline", baselines[places]))
        of = dict(zip(by_name, effects.T, strict=True))
        columns += [pl.Series(f"effect_{name}", of[name]) for name in names]
        yield beside(kept, pl.DataFrame(columns))


def _decision(task: Task, answers: Answers, places: np.ndarray) -> pl.Series:
    """What `predict` gives: the class or, of several labels, its yes or no to the explained one."""
    decisions = task.output_columns(answers)[:, : len(task.names)]
    if decisions.width == 1:
        return decisions.to_series().alias("prediction")
    if len(set(decisions.dtypes)) > 1:
        decisions = decisions.cast(pl.String)
    in_turn = pl.concat(decisions.get_columns()).alias("prediction")
    return in_turn.gather(places * len(places) + np.arange(len(places)))


def values_of(predictor: Predictor, explained: Explained, inputs: Inputs) -> Iterator[np.ndarray]:
    """All the numbers that can be explained, for so many rows at a time as fit in memory."""
    rows, width = len(inputs[0]), predictor.task.estimate_width * len(predictor.shares)
    run = predictor.estimates if rows >= FEWEST_COMPILED else predictor.row_estimates
    for start in range(0, rows, step := max(ANSWER_CELLS // width, 1)):
        estimates = run(*(each[start : start + step] for each in inputs))
        yield explained.values(predictor.task.answers(estimates))


def _values_at(
    predictor: Predictor, explained: Explained, inputs: Inputs, places: np.ndarray
) -> np.ndarray:
    chosen, done = np.empty(len(places)), 0
    for values in values_of(predictor, explained, inputs):
        part = slice(done, done := done + len(values))
        chosen[part] = values[np.arange(len(values)), places[part]]
    return chosen
