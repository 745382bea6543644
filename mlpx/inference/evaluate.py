"""Scores a trained model on its own test rows, or on another file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpx.config.paths import holds_arrays
from mlpx.config.settings import user_code
from mlpx.data.arrays import array_rows
from mlpx.data.encoder.base import Encoded
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import held_out_pair
from mlpx.data.rows import Rows, scorable
from mlpx.data.store import Store
from mlpx.data.yes_no import with_yes_no_targets
from mlpx.engine.user_loss import SCORING_CODE, with_loss
from mlpx.errors import UsageError, counted
from mlpx.inference.drift import MIN_MONITORED_ROWS, DriftMonitor
from mlpx.inference.predictor import Predictor
from mlpx.plugins import check_trust
from mlpx.records import Gate, Scores
from mlpx.runs.run import Run
from mlpx.runs.trained_rows import trained_rows_of
from mlpx.tables.arrays import Pair
from mlpx.tasks.base import PerRow
from mlpx.tasks.metrics import Predictions
from mlpx.warnings import (
    ReadingWarning,
    ScoreWarning,
    Warnings,
    add_warning,
    add_warnings,
)

if TYPE_CHECKING:
    from mlpx.tables.frames import Given


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on some rows."""

    scores: Scores
    baseline: Scores
    predictions: Predictions
    by_row: dict[str, PerRow]  # The loss and the user's metrics, unless the scores were stored.

    def to_json(self, labels: dict[str, Scores], gate: Gate | None) -> dict[str, Any]:
        more = {key: value for key, value in (("labels", labels), ("gate", gate)) if value}
        return {**self.scores, "rows": len(self.predictions.truth), **more}


def evaluate(
    run: Run, predictor: Predictor, given: "Given | Pair | None", trust_code: bool
) -> Evaluation:
    """Score what is `given` or, if that is None, the run's test rows."""
    path, record, task = run.folder.path, run.record, predictor.task
    if given is None and "test" in record["data"]["cross_fitted"]:
        # The final model has trained on these rows, so use the stored out-of-fold predictions.
        if predictor.unscored:
            raise UsageError(
                f"a cross-validated run has no test rows left for {predictor.unscored}.",
                "Give a file of new rows: mlpx evaluate RUN FILE",
            )
        if not (held := run.held_out()):
            raise UsageError(
                f"{path} has no test score until it has finished, and stored its predictions.",
                "Resume it, or give a file: mlpx evaluate RUN FILE",
            )
        return Evaluation(record["test"], record["baseline"]["test"], held.predictions, {})
    check_trust(path, user_code(predictor.config, SCORING_CODE), trust_code)
    if given is None:
        if not record["rows"]["test"]:
            raise UsageError(f"{path} has no test rows.", "Give a file: mlpx evaluate RUN FILE")
        with Warnings():  # Training has warned of these rows already.
            dataset = run.load_trusted_data(trust_code)
            # A run with no split file has its test rows' numbers among its predictions.
            unsplit = not run.folder.split.exists() and run.predictions
            index = run.predictions["test/row"] if unsplit else run.split(dataset).test
            return _score(predictor, task.encode(predictor.encoder, dataset.rows_of("test"), index))

    rows = _read(predictor, given)
    blank = ReadingWarning("the target is missing, and the row is left out,")
    add_warning(blank, rows.count - len(labelled := rows.labelled()))
    if not len(index := scorable(rows, labelled)):
        raise UsageError("every row has a weight of 0, so there is nothing to score.")
    encoded = task.encode(predictor.encoder, rows, index)
    trained = trained_rows_of(run, trust_code, str(given) if isinstance(given, Path) else None)
    if seen := int(trained.recognise(encoded.numbers, encoded.codes).sum()):
        add_warning(
            ScoreWarning(
                f"the model has trained on {seen:,} of these {counted(len(index), 'row')}, so the "
                "scores are too good. Without a file, evaluate gives its scores on unseen rows."
            )
        )
    if len(index) >= MIN_MONITORED_ROWS and predictor.summary:
        monitor = DriftMonitor(predictor.encoder, predictor.summary)
        monitor.add(rows, index, encoded.codes)
        add_warnings(monitor.warnings())
    return _score(predictor, encoded)


def _read(predictor: Predictor, given: "Given | Pair") -> Rows:
    encoder, settings = predictor.encoder, predictor.reading
    schema = encoder.schema if isinstance(encoder, TableEncoder) else None
    classes = predictor.task.target_type == "labels"
    name = given if isinstance(given, Path) else "the data"
    if isinstance(given, Path) and holds_arrays(given):
        given = held_out_pair(given)

    if schema and not isinstance(given, tuple):
        from mlpx.data.read.with_schema import labelled_rows, left_out_warnings, open_like

        sheet, store = open_like(given, settings, schema), Store(settings.memory_gb)
        rows, warnings = labelled_rows(sheet, settings, schema, store, classes=classes)
        add_warnings(left_out_warnings(sheet) + warnings)
    elif isinstance(given, tuple) and not schema:
        labelled = predictor.task.target_type != "none"
        rows = array_rows(name, given[0], given[1] if labelled else None, numbers_only=not classes)
        if predictor.task.target_type == "flags":
            rows = with_yes_no_targets(rows, booleans=False)
        if labelled and not (rows.targets and len(rows.labelled())):
            raise UsageError(f"{name} holds no targets (y) to score against.")
    else:
        expected = "a table" if schema else "arrays x and y"
        raise UsageError(f"the model was trained on {expected}, and {name} is of another form.")
    return rows


def _score(predictor: Predictor, rows: Encoded) -> Evaluation:
    task, outputs = with_loss(predictor.task), predictor.compiled_outputs(rows.numbers, rows.codes)
    predictions = task.predictions_for(outputs, rows)
    scores = task.scores(outputs, rows, predictions=predictions)
    by_row = task.row_scores(outputs, rows, task.user_metrics)
    return Evaluation(scores, task.baseline(predictions), predictions, by_row)
