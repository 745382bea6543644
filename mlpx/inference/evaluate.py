"""Scores a trained model on its own test rows, or on another file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.config.paths import holds_arrays
from mlpx.config.schema import DatasetConfig
from mlpx.config.settings import own_code
from mlpx.data.arrays import array_rows
from mlpx.data.encoder import Encoded
from mlpx.data.load import held_out_pair
from mlpx.data.rows import Rows, scorable
from mlpx.data.store import Store
from mlpx.data.yes_no import with_yes_no_targets
from mlpx.errors import UsageError, counted
from mlpx.inference.drift import FEWEST_UNASKED, Watch
from mlpx.inference.own_rows import OwnRows, learnt_rows
from mlpx.inference.predictor import Predictor, with_loss
from mlpx.inference.reference import read_summary
from mlpx.plugins import check_trust
from mlpx.report.held_out import held_out
from mlpx.report.redecided import decided_by
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Scores
from mlpx.tables.arrays import Pair
from mlpx.tasks.metrics import Answers
from mlpx.warnings import MlpxWarning, Oddities, ReadingWarning, ScoreWarning, describe_oddities

if TYPE_CHECKING:
    from mlpx.tables.frames import Given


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
    folder = decided_by(folder, predictor.task)
    record = folder.record()
    if given is None and "test" in record["data"]["cross_fitted"]:
        # The delivered model has learnt these rows, so it gives the answers that it stored.
        if not (held := held_out(folder)):
            raise UsageError(
                f"{folder.path} has no test score until it has finished, and stored its answers.",
                "Resume it, or give a file: mlpx evaluate RUN FILE",
            )
        return Evaluation(record["test"], record["baseline"]["test"], held.answers, [])
    check_trust(folder.path, own_code(predictor.config, ["task.loss"]), trust_code)
    if given is None:
        if not record["rows"]["test"]:
            raise UsageError(
                f"{folder.path} has no test rows.", "Give a file: mlpx evaluate RUN FILE"
            )
        rows, index = OwnRows.open(folder, trust_code).test_rows()
        # Training has warned of these rows already.
        return _score(
            predictor, predictor.task.encode(predictor.encoder, rows, index, Oddities(), None), []
        )
    rows, warnings = _read(predictor, given, reading)
    blank = ReadingWarning("the target is missing, and the row is left out,")
    odd = Oddities({blank: rows.count - len(labelled := rows.labelled())})
    if not len(index := scorable(rows, labelled)):
        raise UsageError("every row has a weight of 0, so there is nothing to score.")
    encoded = predictor.task.encode(predictor.encoder, rows, index, odd, None)
    warnings += describe_oddities(odd) + _seen(folder, encoded, given, trust_code)
    if len(index) >= FEWEST_UNASKED and (summary := read_summary(folder)):
        watch = Watch(predictor.encoder, summary)
        watch.add(rows, index, encoded.codes)
        warnings += watch.warnings()
    return _score(predictor, encoded, warnings)


def _read(
    predictor: Predictor, given: "Given | Pair", dataset: DatasetConfig
) -> tuple[Rows, list[MlpxWarning]]:
    layout, classes = predictor.encoder.layout, predictor.task.target_kind == "labels"
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)
    warnings: list[MlpxWarning] = []
    if layout and not isinstance(given, tuple):
        from mlpx.data.read.with_schema import labelled_rows, left_out_warnings, open_like

        sheet, store = open_like(given, dataset, layout), Store(dataset.memory_gb)
        rows, warnings = labelled_rows(sheet, dataset, layout, store, classes=classes)
        warnings = left_out_warnings(sheet) + warnings
    elif isinstance(given, tuple) and not layout:
        rows = array_rows(name, *given, numbers_only=not classes)
        if predictor.task.target_kind == "flags":
            rows = with_yes_no_targets(rows, booleans=False)
        if not rows.targets or not len(rows.labelled()):
            raise UsageError(f"{name} holds no targets (y) to score against.")
    else:
        kind = "a table" if layout else "arrays x and y"
        raise UsageError(f"the model was trained on {kind}, and {name} is not of that kind.")
    return rows, warnings


def _score(predictor: Predictor, rows: Encoded, warnings: list[MlpxWarning]) -> Evaluation:
    task, estimates = with_loss(predictor.task), predictor.estimates(rows.numbers, rows.codes)
    answers = task.answers_for(estimates, rows)
    scores = task.scores(estimates, rows, answers=answers)
    return Evaluation(scores, task.baseline(answers), answers, warnings)


def _seen(folder: RunFolder, rows: Encoded, given: object, trust_code: bool) -> list[MlpxWarning]:
    learnt = learnt_rows(folder, trust_code, str(given) if isinstance(given, Path) else None)
    seen = int(learnt.recognise(rows.numbers, rows.codes).sum())
    if not seen:
        return []
    return [
        ScoreWarning(
            f"the model has learnt from {seen:,} of these {counted(len(rows.truth), 'row')}, so "
            "the scores flatter it. Without a file, evaluate gives its scores on unseen rows."
        )
    ]
