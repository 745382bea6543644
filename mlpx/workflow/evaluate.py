"""Scores a trained model on its own test rows, or on another file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mlpx.config.formats import holds_arrays
from mlpx.config.metrics import Scores
from mlpx.config.schema import DatasetConfig
from mlpx.data.arrays import Pair, array_rows
from mlpx.data.encoder import describe_oddities
from mlpx.data.features import Oddities
from mlpx.data.rows import Rows
from mlpx.data.sources import held_out_pair
from mlpx.data.store import Store
from mlpx.errors import UsageError
from mlpx.learn.metrics import Answers
from mlpx.runs.folder import RunFolder
from mlpx.workflow.earlier import own_rows
from mlpx.workflow.predictor import Predictor

if TYPE_CHECKING:
    from mlpx.data.frames import Given


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    baseline: Scores
    answers: Answers
    warnings: list[str]


def evaluate_own(predictor: Predictor, folder: RunFolder) -> Evaluation:
    if not folder.record()["rows"]["test"]:
        raise UsageError(f"{folder.path} has no test rows.", "Give a file: mlpx evaluate RUN FILE")
    return _evaluate(predictor, *own_rows(folder)["test"], None)


def evaluate_given(
    predictor: Predictor, given: "Given | Pair", dataset: DatasetConfig
) -> Evaluation:
    layout, classes = predictor.encoder.layout, bool(predictor.encoder.targets.classes)
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)
    warnings: list[str] = []
    if layout and not isinstance(given, tuple):
        from mlpx.data.tables.later import labelled_rows

        rows, warnings = labelled_rows(
            given, dataset, layout, Store(dataset.memory_gb), classes=classes
        )
    elif isinstance(given, tuple) and not layout:
        rows = array_rows(name, *given, regression=not classes)
        if not rows.targets or not len(rows.labelled()):
            raise UsageError(f"{name} holds no targets (y) to score against.")
    else:
        kind = "a table" if layout else "arrays x and y"
        raise UsageError(f"the model was trained on {kind}, and {name} is not of that kind.")
    return _evaluate(predictor, rows, rows.labelled(), warnings)


def _evaluate(
    predictor: Predictor, rows: Rows, index: np.ndarray, warnings: list[str] | None
) -> Evaluation:
    """`warnings` is None for the run's own rows, which training has warned of already."""
    odd = Oddities({"the target is blank, and the row is left out,": rows.count - len(index)})
    encoded, judge = predictor.encoder.encode(rows, index, odd), predictor.judge
    estimates = predictor.estimates(encoded.numbers, encoded.codes)
    return Evaluation(
        judge.scores(estimates, encoded),
        judge.baseline(encoded.truth),
        judge.answers(estimates, encoded.truth),
        [] if warnings is None else warnings + describe_oddities(odd),
    )
