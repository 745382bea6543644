"""Blends and calibrates a trained model, and scores it on rows that none of that has seen."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.encoder.base import Encoded
from mlpx.engine.forward import estimates_of
from mlpx.inference.conformal import error_arrays
from mlpx.runs.records import HELD_OUT, RunRecord, Scores
from mlpx.tasks import Task
from mlpx.tasks.intervals import intervals, widened
from mlpx.tasks.metrics import Answers, badness
from mlpx.tasks.metrics import score as measure
from mlpx.training.blend import blend_shares
from mlpx.training.early_stopping import Progress
from mlpx.training.experiment import Trial
from mlpx.warnings import MlpxWarning, ScoreWarning

GAIN_ROWS = 2048
PARTS = 5  # Into which validation rows are cut, where they have no folds.


class Scored(NamedTuple):
    """Held-out rows, with what the model makes of them."""

    rows: Encoded
    estimates: np.ndarray
    answers: Answers
    stored: dict[str, np.ndarray]  # See Task.stored_answers.


class Fitted(NamedTuple):
    """What is fitted to validation rows: the kinds' shares, and the task's decision."""

    shares: np.ndarray
    task: Task

    def scored(self, by_kind: np.ndarray, rows: Encoded) -> Scored:
        estimates = self.task.combine(by_kind, self.shares)
        answers = self.task.answers_for(estimates, rows)
        return Scored(rows, estimates, answers, self.task.stored_answers(answers))


def score(
    trial: Trial, progress: Progress, record: RunRecord
) -> tuple[RunRecord, dict[str, np.ndarray]]:
    """The record with its blend, its decision and its scores, and the answers behind them."""
    data, record, scorer = trial.data, copy.deepcopy(record), _Scorer(trial, progress)
    blended = [place for place, kind in enumerate(trial.kinds) if not kind.without]
    (shares, task), parts = scorer.held_out(blended)
    record["decision"] = task.decision
    for place, share in zip(blended, shares, strict=True):
        record["model"]["kinds"][place]["share"] = float(share)
    arrays: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if part in parts):
        rows, estimates, answers, stored = parts[part]
        record[part] = task.scores(estimates, rows, answers=answers)
        if part == "validation" and task.order_metrics:
            # A calibration for each part would shuffle rows that the model itself keeps in order.
            record[part] |= measure(task.answers_for(estimates, rows), task.order_metrics)
        record["baseline"][part] = task.baseline(answers)
        if not arrays:
            record["decision_warnings"] = list(map(str, doubts := task.doubts(answers)))
            doubts = doubts or _no_gain(task, record[part], record["baseline"][part])
            record["warnings"] += map(str, [*doubts, *task.calibration_warnings()])
        if by_label := task.scores_by_label(answers):
            record["labels"] = by_label
        arrays |= {f"{part}/{name}": each for name, each in (stored | {"row": rows.places}).items()}
        if answers.probabilities is not None:
            arrays[f"{part}/probabilities"] = answers.probabilities.astype(np.float32)
    if "test" in parts:
        rows, estimates, answers, _ = parts["test"]
        losses = task.row_losses(estimates, rows)
        record["interval"] = intervals(answers, losses, task.scored_metrics, *data.test_units)
        if data.split.tested and set(data.split.tested) <= set(data.split.delivered):
            gains = scorer.averaging_gains(blended, shares, task)
            record["interval"] = widened(record["interval"], gains)
    fold_of = np.repeat(range(len(data.split.folds)), [len(fold.held) for fold in data.split.folds])
    if data.split.validates:
        arrays["validation/fold"] = fold_of[data.split.ranked]
    if data.split.tested:
        arrays["test/fold"] = fold_of[np.isin(fold_of, data.split.tested)]
    arrays |= error_arrays(parts, data.record) if task.has_intervals else {}
    for place in set(range(len(trial.kinds))) - set(blended):
        if "test" in (alone := scorer.held_out([place])[1]):
            record["test_without"] = measure(alone["test"].answers, task.scored_metrics)
    return record, arrays


class _Scorer:
    """Takes some of a run's kinds through blending and calibration to their held-out answers."""

    def __init__(self, trial: Trial, progress: Progress) -> None:
        self.trial, self.data, self.stoppings = trial, trial.data, progress.stoppings

    def held_out(self, kinds: list[int]) -> tuple[Fitted, dict[str, Scored]]:
        """What is delivered, and the scored parts that have rows."""
        data, folds, rows = self.data, self.data.split, self.data.validation
        pooled = self._pooled(kinds, 0)
        delivered = self._fitted(pooled, rows)
        # A fold that tests has a stopping point, a blend and a decision that the others chose.
        nested = [
            (self._pooled(kinds, view), np.arange(len(rows.truth))[folds.spans[fold]])
            for view, fold in enumerate(folds.nested, 1)
        ]
        fits = [self._fitted_without(own, estimates, rows) for estimates, own in nested]
        parts = {}
        if len(nested) > 1:  # Every fold tests, so there is a fit without each already.
            places = [own for _, own in nested]
            parts["validation"] = _cross_scored(fits, places, pooled, rows)
        elif len((ranked := rows.take(folds.ranked)).truth):
            # A lone test fold has no say in the score that ranks a run.
            pooled = self._pooled(kinds, 1)[:, folds.ranked] if folds.ranking_view else pooled
            places = self._parts(ranked)
            others = [self._fitted_without(own, pooled, ranked) for own in places]
            parts["validation"] = _cross_scored(others, places, pooled, ranked)
        if nested:
            each = [
                fit.scored(estimates[:, own], rows.take(own))
                for fit, (estimates, own) in zip(fits, nested, strict=True)
            ]
            parts["test"] = _joined(data.test, each)
        elif folds.tested:
            each = [
                delivered.scored(self._estimates(kinds, [fold], own), own)
                for fold, own in zip(folds.tested, data.test_by_fold, strict=True)
            ]
            parts["test"] = _joined(data.test, each)
        elif len(data.test.truth):
            estimates = self._estimates(kinds, folds.delivered, data.test)
            parts["test"] = delivered.scored(estimates, data.test)
        return delivered, parts

    def averaging_gains(self, kinds: list[int], shares: np.ndarray, task: Task) -> dict[str, float]:
        """How far each score moves from one fold's networks to the mean of all folds'.

        The test score is of the first, and the delivered model is the second. No row is new to
        all the folds, so the difference is measured on training rows.
        """
        train = self.data.train
        rows = train.take(slice(None, None, 1 + len(train.truth) // GAIN_ROWS))
        kinds, shares = np.array(kinds)[shares > 0].tolist(), shares[shares > 0]
        each = [
            task.combine(self._estimates(kinds, [f], rows), shares)
            for f in self.data.split.delivered
        ]
        together, *alone = (task.scores(e, rows) for e in (task.combine(np.stack(each)), *each))
        values = {
            name: np.array([scores[name] for scores in (together, *alone)], float)
            for name in together
        }
        return {name: float(np.nan_to_num(v[0] - v[1:].mean())) for name, v in values.items()}

    def _parts(self, rows: Encoded) -> list[np.ndarray]:
        """The validation rows' places, by fold or else dealt out by class. No seed moves them."""
        places, folds = np.arange(len(rows.truth)), self.data.split
        parts = [places[span] for span in folds.spans] if folds.validates else []
        if sum(len(part) > 0 for part in parts) < 2:
            order = np.lexsort(rows.truth.reshape(len(places), -1).T)
            parts = [order[start::PARTS] for start in range(PARTS)]
        return [part for part in parts if len(part)]

    def _fitted_without(self, own: np.ndarray, pooled: np.ndarray, rows: Encoded) -> Fitted:
        others = np.delete(np.arange(len(rows.truth)), own)
        bare = rows._replace(numbers=rows.numbers[:, :0])  # No fit reads them, so spare the copy.
        return self._fitted(pooled[:, others], bare.take(others))

    def _fitted(self, pooled: np.ndarray, rows: Encoded) -> Fitted:
        task = self.data.task
        shares = blend_shares(task, pooled, rows)
        return Fitted(shares, task.calibrated(task.combine(pooled, shares), rows, self.data.train))

    def _pooled(self, kinds: list[int], view: int) -> np.ndarray:
        """Each kind's estimates for the validation rows, at its best epoch in this view."""
        if not self.data.split.validates:
            return self._estimates(kinds, self.data.split.delivered, self.data.validation)
        kept = (self.stoppings[kind].estimates for kind in kinds)
        return np.stack([each[view] for each in kept if each is not None], dtype=np.float64)

    def _estimates(self, kinds: list[int], folds: Sequence[int], rows: Encoded) -> np.ndarray:
        """For each kind, the mean over these folds' networks."""

        def of(place: int) -> np.ndarray:
            kind, weights = self.trial.kinds[place], self.stoppings[place].weights
            size = kind.config.model.members
            networks = [each for fold in folds for each in weights[fold * size : (fold + 1) * size]]
            devices, architecture = self.trial.devices.first, kind.program.architecture
            each = estimates_of(architecture, networks, rows.numbers, rows.codes, devices)
            return self.data.task.combine(each)

        return np.stack([of(place) for place in kinds])


def _cross_scored(
    fits: list[Fitted], places: list[np.ndarray], pooled: np.ndarray, rows: Encoded
) -> Scored:
    """Answer each part of the rows with what was fitted to the other parts."""
    pairs = zip(fits, places, strict=True)
    each = [fit.scored(pooled[:, own], rows.take(own)) for fit, own in pairs]
    return _joined(rows, each, np.argsort(np.concatenate(places)))


def _joined(rows: Encoded, parts: list[Scored], order: np.ndarray | slice = slice(None)) -> Scored:
    stored = {
        name: np.concatenate([part.stored[name] for part in parts])[order]
        for name in parts[0].stored
    }
    arrays: dict[str, Any] = {name: stored[name] for name in parts[0].answers.arrays}
    estimates = np.concatenate([part.estimates for part in parts])[order]
    return Scored(rows, estimates, replace(parts[0].answers, **arrays), stored)


def _no_gain(task: Task, scores: Scores, baseline: Scores) -> list[MlpxWarning]:
    metric = task.ranking_metric
    if badness(metric, scores[metric]) < badness(metric, baseline[metric]):
        return []
    return [ScoreWarning(f"by {metric}, the model does no better than a constant answer.")]
