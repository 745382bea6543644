"""Blends and calibrates a trained model, and scores it on rows that none of that has seen."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.encoder import Encoded
from mlpx.engine.forward import estimates_of
from mlpx.run.blending import blend_shares
from mlpx.run.plan import Trial
from mlpx.run.progress import Progress
from mlpx.storage.records import HELD_OUT, RunRecord, Scores
from mlpx.tasks import Task
from mlpx.tasks.intervals import intervals, widened
from mlpx.tasks.metrics import Answers, badness
from mlpx.tasks.metrics import score as measure
from mlpx.warnings import MlpxWarning, ScoreWarning

GAIN_ROWS = 2048


class Scored(NamedTuple):
    """Held-out rows, with what the model makes of them."""

    rows: Encoded
    estimates: np.ndarray
    answers: Answers


def score(
    trial: Trial, progress: Progress, record: RunRecord
) -> tuple[RunRecord, dict[str, np.ndarray]]:
    """The record with its blend, its decision and its scores, and the answers behind them."""
    data, record, scorer = trial.data, copy.deepcopy(record), _Scorer(trial, progress)
    blended = [place for place, kind in enumerate(trial.kinds) if not kind.without]
    shares, task, parts = scorer.held_out(blended)
    record["decision"] = task.decision
    for place, share in zip(blended, shares, strict=True):
        record["model"]["kinds"][place]["share"] = float(share)
    arrays: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if part in parts):
        rows, estimates, answers = parts[part]
        record[part] = task.scores(estimates, rows, answers=answers)
        record["baseline"][part] = task.baseline(rows.truth)
        if not arrays:
            doubts = task.doubts(answers) or _no_gain(task, record[part], record["baseline"][part])
            record["warnings"] += map(str, [*doubts, *task.calibration_warnings()])
        arrays |= {f"{part}/row": rows.places, f"{part}/truth": rows.truth}
        arrays[f"{part}/predicted"] = answers.predicted
        if answers.probabilities is not None:
            arrays[f"{part}/probabilities"] = answers.probabilities.astype(np.float32)
    if "test" in parts:
        rows, estimates, answers = parts["test"]
        losses = task.row_losses(estimates, rows)
        record["interval"] = intervals(answers, losses, task.metrics, *data.test_units)
        if data.folds.tested and set(data.folds.tested) <= set(data.folds.delivered):
            gains = scorer.averaging_gains(blended, shares, task)
            record["interval"] = widened(record["interval"], gains)
    fold_of = np.repeat(range(len(data.folds.folds)), [len(fold.held) for fold in data.folds.folds])
    if data.folds.validates:
        arrays["validation/fold"] = fold_of[data.folds.ranked]
    if data.folds.tested:
        arrays["test/fold"] = fold_of[np.isin(fold_of, data.folds.tested)]
    arrays["train/digests"] = data.digests
    for place in set(range(len(trial.kinds))) - set(blended):
        if "test" in (alone := scorer.held_out([place])[2]):
            record["test_without"] = measure(alone["test"].answers, task.metrics)
    return record, arrays


class _Scorer:
    """Takes some of a run's kinds through blending and calibration to their held-out answers."""

    def __init__(self, trial: Trial, progress: Progress) -> None:
        self.trial, self.data, self.stoppings = trial, trial.data, progress.stoppings

    def held_out(self, kinds: list[int]) -> tuple[np.ndarray, Task, dict[str, Scored]]:
        """The delivered blend and task, and the scored parts that have rows."""
        data, folds = self.data, self.data.folds
        pooled = self._pooled(kinds, 0)
        shares, task = self._fitted(pooled, data.validation)
        parts = {}
        if len((ranked := data.validation.take(folds.ranked)).truth):
            fitted = shares, task
            if folds.ranking_view:  # The test fold has no say in the score that ranks a run.
                pooled = self._pooled(kinds, folds.ranking_view)[:, folds.ranked]
                fitted = self._fitted(pooled, ranked)
            parts["validation"] = _scored(fitted[1], pooled, fitted[0], ranked)
        if folds.nested:
            each = [self._nested(kinds, view, fold) for view, fold in enumerate(folds.nested, 1)]
            parts["test"] = _joined(data.test, each)
        elif folds.tested:
            rows = [data.train.take(folds.folds[fold].held) for fold in folds.tested]
            each = [
                _scored(task, self._estimates(kinds, [fold], own), shares, own)
                for fold, own in zip(folds.tested, rows, strict=True)
            ]
            parts["test"] = _joined(data.test, each)
        elif len(data.test.truth):
            estimates = self._estimates(kinds, folds.delivered, data.test)
            parts["test"] = _scored(task, estimates, shares, data.test)
        return shares, task, parts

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
            for f in self.data.folds.delivered
        ]
        together, *alone = (task.scores(e, rows) for e in (task.combine(np.stack(each)), *each))
        values = {
            name: np.array([scores[name] for scores in (together, *alone)], float)
            for name in together
        }
        return {name: float(np.nan_to_num(v[0] - v[1:].mean())) for name, v in values.items()}

    def _nested(self, kinds: list[int], view: int, fold: int) -> Scored:
        """Score a fold with the stopping, the blend and the calibration that the others chose."""
        pooled, rows, own = (
            self._pooled(kinds, view),
            self.data.validation,
            self.data.folds.spans[fold],
        )
        others = np.delete(np.arange(len(rows.truth)), own)
        shares, task = self._fitted(pooled[:, others], rows.take(others))
        return _scored(task, pooled[:, own], shares, rows.take(own))

    def _fitted(self, pooled: np.ndarray, rows: Encoded) -> tuple[np.ndarray, Task]:
        task = self.data.task
        shares = blend_shares(task, pooled, rows)
        return shares, task.calibrated(task.combine(pooled, shares), rows, self.data.train)

    def _pooled(self, kinds: list[int], view: int) -> np.ndarray:
        """Each kind's estimates for the validation rows, at its best epoch in this view."""
        if not self.data.folds.validates:
            return self._estimates(kinds, self.data.folds.delivered, self.data.validation)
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


def _scored(task: Task, by_kind: np.ndarray, shares: np.ndarray, rows: Encoded) -> Scored:
    estimates = task.combine(by_kind, shares)
    return Scored(rows, estimates, task.answers(estimates, rows.truth))


def _joined(rows: Encoded, folds: list[Scored]) -> Scored:
    answers = [fold.answers for fold in folds]
    names = ["truth", "predicted"] + ["probabilities"] * (answers[0].probabilities is not None)
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in answers]) for name in names
    }
    estimates = np.concatenate([fold.estimates for fold in folds])
    return Scored(rows, estimates, replace(answers[0], **joined))


def _no_gain(task: Task, scores: Scores, baseline: Scores) -> list[MlpxWarning]:
    metric = task.ranking_metric
    if badness(metric, scores[metric]) < badness(metric, baseline[metric]):
        return []
    return [ScoreWarning(f"by {metric}, the model does no better than a constant answer.")]
