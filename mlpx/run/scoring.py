"""Calibrates a trained model, and scores it on its held-out rows."""

import copy

import numpy as np

from mlpx.inference.predictor import Predictor
from mlpx.run.plan import Trial
from mlpx.run.progress import Progress
from mlpx.storage.records import HELD_OUT, RunRecord, Scores
from mlpx.tasks import Task
from mlpx.tasks.metrics import badness
from mlpx.warnings import MlpxWarning, ScoreWarning


def score(
    trial: Trial, progress: Progress, record: RunRecord
) -> tuple[RunRecord, dict[str, np.ndarray]]:
    """The record with its decision and its scores, and the held-out answers behind them."""
    data, record = trial.data, copy.deepcopy(record)
    predictor = Predictor(trial.config, data.encoder, data.task, progress.best, trial.devices.first)
    rows = {"validation": data.validation, "test": data.test}
    estimates = {part: predictor.estimates(each.numbers, each.codes) for part, each in rows.items()}
    task = data.task.calibrated(estimates["validation"], data.validation, data.train)
    record["decision"] = task.decision
    arrays: dict[str, np.ndarray] = {}
    for part in (part for part in HELD_OUT if data.rows[part]):
        truth, answers = rows[part].truth, task.answers(estimates[part], rows[part].truth)
        record[part] = task.scores(estimates[part], rows[part])
        record["baseline"][part] = task.baseline(truth)
        if not arrays:
            doubts = task.doubts(answers) or _no_gain(task, record[part], record["baseline"][part])
            record["warnings"] += map(str, doubts)
        arrays |= {f"{part}/row": rows[part].places, f"{part}/truth": truth}
        arrays[f"{part}/predicted"] = answers.predicted
        if answers.probabilities is not None:
            arrays[f"{part}/probabilities"] = answers.probabilities.astype(np.float32)
    return record, arrays


def _no_gain(task: Task, scores: Scores, baseline: Scores) -> list[MlpxWarning]:
    metric = task.ranking_metric
    if badness(metric, scores[metric]) < badness(metric, baseline[metric]):
        return []
    return [ScoreWarning(f"by {metric}, the model does no better than a constant answer.")]
