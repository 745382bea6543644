"""Scores a trained model on its own test rows, or on another file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mlpx.config.formats import holds_arrays
from mlpx.config.schema import DatasetConfig
from mlpx.config.settings import own_code
from mlpx.data.formats.arrays import Pair, array_rows
from mlpx.data.rows import Rows
from mlpx.data.sources import held_out_pair
from mlpx.data.store import Store
from mlpx.errors import UsageError
from mlpx.inference.own_rows import own_rows
from mlpx.inference.predictor import Predictor, with_loss
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import Scores
from mlpx.tasks.metrics import Answers
from mlpx.user_code import check_trust
from mlpx.warnings import MlpxWarning, Oddities, ReadingWarning, describe_oddities

if TYPE_CHECKING:
    from mlpx.data.frames import Given


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on some rows."""

    scores: Scores
    baseline: Scores
    answers: Answers
    warnings: list[MlpxWarning]


def evaluate(
    predictor: Predictor,
    folder: RunFolder,
    given: "Given | Pair | None",
    reading: DatasetConfig,
    trust_code: bool,
) -> Evaluation:
    """Score what is `given` or, if that is None, the run's test rows."""
    check_trust(folder.path, own_code(predictor.config, ["task.loss"]), trust_code)
    if given is not None:
        return _evaluate_given(predictor, given, reading)
    if not folder.record()["rows"]["test"]:
        raise UsageError(f"{folder.path} has no test rows.", "Give a file: mlpx evaluate RUN FILE")
    return _score(predictor, *own_rows(folder, trust_code)["test"], None)


def _evaluate_given(
    predictor: Predictor, given: "Given | Pair", dataset: DatasetConfig
) -> Evaluation:
    layout, classes = predictor.encoder.layout, predictor.task.target_kind == "labels"
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)
    warnings: list[MlpxWarning] = []
    if layout and not isinstance(given, tuple):
        from mlpx.data.read_with_layout import labelled_rows

        rows, warnings = labelled_rows(
            given, dataset, layout, Store(dataset.memory_gb), classes=classes
        )
    elif isinstance(given, tuple) and not layout:
        rows = array_rows(name, *given, numbers_only=not classes)
        if not rows.targets or not len(rows.labelled()):
            raise UsageError(f"{name} holds no targets (y) to score against.")
    else:
        kind = "a table" if layout else "arrays x and y"
        raise UsageError(f"the model was trained on {kind}, and {name} is not of that kind.")
    return _score(predictor, rows, rows.labelled(), warnings)


def _score(
    predictor: Predictor, rows: Rows, index: np.ndarray, warnings: list[MlpxWarning] | None
) -> Evaluation:
    """`warnings` is None for the run's own rows, which training has warned of already."""
    odd = Oddities(
        {ReadingWarning("the target is blank, and the row is left out,"): rows.count - len(index)}
    )
    task = with_loss(predictor.task)
    encoded = task.encode(predictor.encoder, rows, index, odd, None)
    estimates = predictor.estimates(encoded.numbers, encoded.codes)
    return Evaluation(
        task.scores(estimates, encoded),
        task.baseline(encoded.truth),
        task.answers(estimates, encoded.truth),
        [] if warnings is None else warnings + describe_oddities(odd),
    )
