"""Blends and calibrates a trained model, and scores it on rows that neither step has seen."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlpx.comparison.gate import configured_checks, gate_of
from mlpx.comparison.paired import Sample
from mlpx.config.settings import to_flat
from mlpx.data.encoder.base import Encoded
from mlpx.engine.forward import outputs_of
from mlpx.inference.conformal import error_arrays
from mlpx.records import HELD_OUT, RunRecord, Scores
from mlpx.tasks import Task
from mlpx.tasks.intervals import intervals, jackknife, widened
from mlpx.tasks.metrics import Predictions, as_loss, score
from mlpx.training.blend import blend_shares
from mlpx.training.early_stopping import Progress
from mlpx.training.experiment import Experiment
from mlpx.warnings import MlpxWarning, ScoreWarning

GAIN_ROWS = 2048
TRAIN_ROWS = 10_000  # The training scores are from at most this many rows.
# Without folds, the validation rows are cut into this many parts for cross-validation.
INNER_FOLDS = 5


class Scored(NamedTuple):
    """Held-out rows, with the model's outputs and predictions for them."""

    rows: Encoded
    outputs: np.ndarray
    predictions: Predictions
    stored: dict[str, np.ndarray]  # See `Task.stored_predictions`.


class Fitted(NamedTuple):
    """What is fitted to validation rows: the variants' shares, and the task's decision rule."""

    shares: np.ndarray
    task: Task

    def scored(self, by_variant: np.ndarray, rows: Encoded) -> Scored:
        outputs = self.task.combine(by_variant, self.shares)
        predictions = self.task.predictions_for(outputs, rows)
        return Scored(rows, outputs, predictions, self.task.stored_predictions(predictions))


def score_run(
    experiment: Experiment, progress: Progress, record: RunRecord
) -> tuple[RunRecord, dict[str, np.ndarray]]:
    """Return the record with its blend, decision rule and scores, and the predictions to store."""
    data, record, scorer = experiment.data, copy.deepcopy(record), _Scorer(experiment, progress)
    blended = [
        position for position, variant in enumerate(experiment.variants) if not variant.without
    ]
    (shares, task), parts = scorer.held_out(blended)
    record["decision"] = task.decision
    for position, share in zip(blended, shares, strict=True):
        record["model"]["kinds"][position]["share"] = float(share)
    chosen, shares = np.array(blended)[shares > 0].tolist(), shares[shares > 0]
    record["train"] = scorer.training_scores(chosen, shares, task)
    arrays: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if part in parts):
        rows, outputs, predictions, stored = parts[part]
        record[part] = task.scores(outputs, rows, predictions=predictions)
        if part == "validation" and task.order_metrics:
            # Calibrating each part separately would reorder rows, which the final model never does.
            record[part] |= score(task.predictions_for(outputs, rows), task.order_metrics)
        record["baseline"][part] = task.baseline(predictions)
        if not arrays:
            record["decision_warnings"] = list(map(str, warnings := task.warnings(predictions)))
            warnings = warnings or _no_gain(task, record[part], record["baseline"][part])
            record["warnings"] += map(str, [*warnings, *task.calibration_warnings()])
        if by_label := task.scores_by_label(predictions):
            record["labels"] = by_label
        stored = {} if task.target_type == "none" else stored  # They would reveal the rows.
        arrays |= {
            f"{part}/{name}": each for name, each in (stored | {"row": rows.positions}).items()
        }
        if predictions.probabilities is not None:
            arrays[f"{part}/probabilities"] = predictions.probabilities.astype(np.float32)
    if "test" in parts:
        rows, outputs, predictions, _ = parts["test"]
        by_row = task.row_scores(outputs, rows, task.user_metrics)
        record["interval"] = intervals(
            predictions, by_row, task.scored_metrics, *data.test_units, data.split.variance_factor
        )
        # For a paired comparison, store what the stored predictions do not determine.
        unstored = task.scored_metrics if task.target_type == "none" else ()
        resampled = jackknife(predictions, by_row, unstored, data.test_blocks)
        arrays |= {f"jackknife/{name}": each for name, each in resampled.items()}
        arrays["test/block"] = data.test_blocks
        if data.split.trains_on_test:
            gains = scorer.ensemble_gains(chosen, shares, task)
            record["interval"] = widened(record["interval"], gains)
    fold_of = np.repeat(range(len(data.split.folds)), [len(fold.held) for fold in data.split.folds])
    if data.split.validates:
        arrays["validation/fold"] = fold_of[data.split.ranked]
    if data.split.tested:
        arrays["test/fold"] = fold_of[np.isin(fold_of, data.split.tested)]
    arrays |= error_arrays(parts, data.record) if task.has_conformal_intervals else {}
    for position in set(range(len(experiment.variants))) - set(blended):
        if "test" in (alone := scorer.held_out([position])[1]):
            record["test_without"] = score(alone["test"].predictions, task.scored_metrics)
    checks = configured_checks([Sample.stored(record, arrays)], to_flat(experiment.config))
    record["gate"] = gate_of(checks)
    return record, arrays


class _Scorer:
    """Blends and calibrates some of a run's variants, and predicts their held-out rows."""

    def __init__(self, experiment: Experiment, progress: Progress) -> None:
        self.experiment, self.data, self.early_stopping = (
            experiment,
            experiment.data,
            progress.early_stopping,
        )

    def held_out(self, variants: list[int]) -> tuple[Fitted, dict[str, Scored]]:
        """Return the final blend and decision rule, and each held-out part that has rows."""
        data, split, rows = self.data, self.data.split, self.data.validation
        pooled = self._pooled(variants, 0)
        final = self._fitted(pooled, rows)
        # A test fold's best epoch, blend and decision rule are all chosen on the other folds.
        nested = [
            (self._pooled(variants, view), np.arange(len(rows.truth))[split.spans[fold]])
            for view, fold in enumerate(split.nested, 1)
        ]
        fits = [self._fitted_without(part, outputs, rows) for outputs, part in nested]
        parts = {}
        if len(nested) > 1:  # Every fold is a test fold, so a fit without each one exists already.
            positions = [part for _, part in nested]
            parts["validation"] = _cross_scored(fits, positions, pooled, rows)
        elif len((ranked := rows.take(split.ranked)).truth):
            # A single test fold must not influence the score that ranks a run.
            pooled = self._pooled(variants, 1)[:, split.ranked] if split.ranking_view else pooled
            positions = self._inner_folds(ranked)
            others = [self._fitted_without(part, pooled, ranked) for part in positions]
            parts["validation"] = _cross_scored(others, positions, pooled, ranked)
        if nested:
            each = [
                fit.scored(outputs[:, part], rows.take(part))
                for fit, (outputs, part) in zip(fits, nested, strict=True)
            ]
            parts["test"] = _joined(data.test, each)
        elif split.tested:
            each = [
                final.scored(self._outputs(variants, [fold], part), part)
                for fold, part in zip(split.tested, data.test_by_fold, strict=True)
            ]
            parts["test"] = _joined(data.test, each)
        elif len(data.test.truth):
            outputs = self._outputs(variants, split.final_folds, data.test)
            parts["test"] = final.scored(outputs, data.test)
        return final, parts

    def training_scores(self, variants: list[int], shares: np.ndarray, task: Task) -> Scores:
        """Score the final model on its training rows, or on a sample of them."""
        rows = self.data.train._replace(numbers=self.data.inference_numbers)
        if (count := len(rows.truth)) > TRAIN_ROWS:
            rows = rows.take(np.sort(np.random.default_rng(0).choice(count, TRAIN_ROWS, False)))
        outputs = self._outputs(variants, self.data.split.final_folds, rows)
        return task.scores(task.combine(outputs, shares), rows)

    def ensemble_gains(
        self, variants: list[int], shares: np.ndarray, task: Task
    ) -> dict[str, float]:
        """Measure how each score changes from one fold's networks to the ensemble of all folds.

        The test score is for the former, but the final model is the latter. No row is held out from
        all folds, so the difference is measured on training rows.
        """
        train = self.data.train
        rows = train.take(slice(None, None, 1 + len(train.truth) // GAIN_ROWS))
        each = [
            task.combine(self._outputs(variants, [f], rows), shares)
            for f in self.data.split.final_folds
        ]
        together, *alone = (task.scores(e, rows) for e in (task.combine(np.stack(each)), *each))
        values = {
            name: np.array([scores[name] for scores in (together, *alone)], float)
            for name in together
        }
        return {name: float(np.nan_to_num(v[0] - v[1:].mean())) for name, v in values.items()}

    def _inner_folds(self, rows: Encoded) -> list[np.ndarray]:
        """Divide the validation rows by fold, or else stratified by class. This needs no seed."""
        positions, split = np.arange(len(rows.truth)), self.data.split
        parts = [positions[span] for span in split.spans] if split.validates else []
        if sum(len(part) > 0 for part in parts) < 2:
            order = np.lexsort(rows.truth.reshape(len(positions), -1).T)
            parts = [order[start::INNER_FOLDS] for start in range(INNER_FOLDS)]
        return [part for part in parts if len(part)]

    def _fitted_without(self, part: np.ndarray, pooled: np.ndarray, rows: Encoded) -> Fitted:
        others = np.delete(np.arange(len(rows.truth)), part)
        # Fitting needs no features, so avoid copying them.
        bare = rows._replace(numbers=rows.numbers[:, :0])
        return self._fitted(pooled[:, others], bare.take(others))

    def _fitted(self, pooled: np.ndarray, rows: Encoded) -> Fitted:
        task = self.data.task
        shares = blend_shares(task, pooled, rows)
        return Fitted(shares, task.calibrated(task.combine(pooled, shares), rows, self.data.train))

    def _pooled(self, variants: list[int], view: int) -> np.ndarray:
        """Return each variant's validation outputs at the epoch that this view keeps."""
        if not self.data.split.validates:
            return self._outputs(variants, self.data.split.final_folds, self.data.validation)
        kept = (self.early_stopping[variant].outputs for variant in variants)
        return np.stack([each[view] for each in kept if each is not None], dtype=np.float64)

    def _outputs(self, variants: list[int], folds: Sequence[int], rows: Encoded) -> np.ndarray:
        """Return each variant's outputs, averaged over the networks of these folds."""

        def of(position: int) -> np.ndarray:
            variant, weights = (
                self.experiment.variants[position],
                self.early_stopping[position].weights,
            )
            size = variant.config.model.members
            networks = [each for fold in folds for each in weights[fold * size : (fold + 1) * size]]
            devices, architecture = self.experiment.devices.first, variant.program.architecture
            each = outputs_of(architecture, networks, rows.numbers, rows.codes, devices)
            return self.data.task.combine(each)

        return np.stack([of(position) for position in variants])


def _cross_scored(
    fits: list[Fitted], positions: list[np.ndarray], pooled: np.ndarray, rows: Encoded
) -> Scored:
    """Predict each part of the rows with the blend and decision rule fitted to the other parts."""
    pairs = zip(fits, positions, strict=True)
    each = [fit.scored(pooled[:, part], rows.take(part)) for fit, part in pairs]
    return _joined(rows, each, np.argsort(np.concatenate(positions)))


def _joined(rows: Encoded, parts: list[Scored], order: np.ndarray | slice = slice(None)) -> Scored:
    stored = {
        name: np.concatenate([part.stored[name] for part in parts])[order]
        for name in parts[0].stored
    }
    arrays: dict[str, Any] = {name: stored[name] for name in parts[0].predictions.arrays}
    outputs = np.concatenate([part.outputs for part in parts])[order]
    return Scored(rows, outputs, replace(parts[0].predictions, **arrays), stored)


def _no_gain(task: Task, scores: Scores, baseline: Scores) -> list[MlpxWarning]:
    metric = task.ranking_metric
    if as_loss(metric, scores[metric]) < as_loss(metric, baseline.get(metric)):
        return []
    return [ScoreWarning(f"by {metric}, the model does no better than a constant prediction.")]
