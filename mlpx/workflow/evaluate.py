"""Scores a trained model on its own test rows, or on another file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpx.config.formats import holds_arrays
from mlpx.config.schema import DatasetConfig
from mlpx.data.arrays import array_rows
from mlpx.data.encoder import describe_oddities
from mlpx.data.features import Oddities
from mlpx.data.prepare import divide
from mlpx.data.rows import Rows
from mlpx.data.sources import held_out_pair, load_source
from mlpx.data.store import Store
from mlpx.errors import UsageError
from mlpx.learn.metrics import Answers
from mlpx.runs.folder import RunFolder
from mlpx.workflow.earlier import check_same_data, earlier_config
from mlpx.workflow.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, float | None]
    baseline: dict[str, float | None]
    answers: Answers
    warnings: list[str]


def own_rows(folder: RunFolder) -> dict[str, tuple[Rows, np.ndarray]]:
    """Load a run's data again, and find each part's rows in it."""
    record = folder.record()
    config = earlier_config(record)
    source = load_source(config.dataset, config.task.name)
    check_same_data(folder, record, source.fingerprint)
    return divide(source, config)[2]


def evaluate_own(predictor: Predictor, folder: RunFolder) -> Evaluation:
    if not folder.record()["rows"]["test"]:
        raise UsageError(f"{folder.path} has no test rows.", "Give a file: mlpx evaluate RUN FILE")
    return _evaluate(predictor, *own_rows(folder)["test"], None)


def evaluate_file(predictor: Predictor, path: Path, dataset: DatasetConfig) -> Evaluation:
    layout, classes = predictor.encoder.layout, bool(predictor.encoder.targets.classes)
    warnings: list[str] = []
    if holds_arrays(path) != (layout is None) and path.exists():
        kind = "a table" if layout else "arrays, in an .npz file or an IDX folder"
        raise UsageError(f"the model was trained on {kind}, and {path} is not of that kind.")
    if layout:
        from mlpx.data.tables.later import labelled_rows

        store = Store(dataset.memory_gb)
        rows, warnings = labelled_rows(path, dataset, layout, store, classes=classes)
    else:
        rows = array_rows(path, *held_out_pair(path), regression=not classes)
        if not rows.targets or not len(rows.labelled()):
            raise UsageError(f"{path} holds no targets (y) to score against.")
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
