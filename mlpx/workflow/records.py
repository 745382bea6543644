"""The record of a run: what result.json says before the first epoch and after the last."""

import functools
import platform
from dataclasses import asdict
from pathlib import Path

import flax
import jax
import numpy as np
import optax

from mlpx import __version__
from mlpx.config.metrics import badness, ranking_metric
from mlpx.config.schema import Config
from mlpx.config.settings import to_tree
from mlpx.data.prepare import Prepared
from mlpx.errors import quoted
from mlpx.learn.devices import Devices
from mlpx.runs.folder import Record, now
from mlpx.workflow.plan import Plan, describe_model, program_of
from mlpx.workflow.predictor import Predictor


@functools.cache
def versions() -> dict[str, str]:
    libraries = {module.__name__: module.__version__ for module in (jax, flax, optax, np)}
    return {"mlpx": __version__, "python": platform.python_version(), **libraries}


def first_record(config: Config, data: Prepared, plan: Plan, devices: Devices) -> Record:
    targets, layout = data.encoder.targets, data.encoder.layout
    columns = layout.features if layout else []
    return {
        "status": "running",
        "error": None,
        "task": targets.task,
        "epochs": 0,
        "best_epoch": None,
        "ended_by": None,
        "seconds": 0.0,
        "rows": data.rows,
        "columns": {column.name: column.kind for column in columns},
        "validation": {},
        "test": {},
        "baseline": {},
        "decision": None,
        "warnings": _warnings(config, data),
        "extended": False,
        "devices": len(devices.all),
        "device": devices.name,
        "started": now(),
        "directory": str(Path.cwd()),
        "versions": versions(),
        "data": data.summary
        | {
            "shape": getattr(data.encoder.inputs, "shape", None),
            "missing": {column.name: column.missing for column in columns if column.missing},
            "ignored": {column.name: column.reason for column in columns if column.reason},
        },
        "target": {
            key: getattr(targets, key)
            for key in ("names", "output", "classes", "counts", "positive")
        },
        "model": describe_model(program_of(config, data.encoder)),
        "plan": asdict(plan),
        "config": to_tree(config),
    }


def final_scores(predictor: Predictor, data: Prepared) -> tuple[Record, dict[str, np.ndarray]]:
    """The record's scores, and the held-out predictions that they come from."""
    parts = {"validation": data.validation, "test": data.test}
    estimates = {
        part: predictor.estimates(rows.numbers, rows.codes) for part, rows in parts.items()
    }
    judge = predictor.judge.fitted(
        predictor.config.task, estimates["validation"], data.validation.truth
    )
    scores: Record = {"baseline": {}, "warnings": _warnings(predictor.config, data)}
    arrays: dict[str, np.ndarray] = {}
    for part, rows in parts.items():
        if len(rows.places):
            scores[part] = judge.scores(estimates[part], rows)
            scores["baseline"][part] = judge.baseline(rows.truth)
            answers = judge.answers(estimates[part], rows.truth)
            arrays |= {f"{part}/row": rows.places, f"{part}/truth": rows.truth}
            arrays[f"{part}/predicted"] = answers.predicted
            if answers.probabilities is not None:
                arrays[f"{part}/probabilities"] = answers.probabilities.astype(np.float32)
    scores["decision"] = asdict(judge.decision) if judge.targets.classes else None
    if scores["baseline"]:
        part = next(iter(scores["baseline"]))
        scores["warnings"] += _doubts(
            predictor, scores[part], scores["baseline"][part], arrays[f"{part}/predicted"]
        )
    return scores, arrays


def _warnings(config: Config, data: Prepared) -> list[str]:
    task, warnings = config.task, list(data.warnings)
    if task.class_weights and isinstance(task.threshold, float) and task.calibrate is not False:
        warnings.append(
            "task.threshold applies to calibrated probabilities, which undoes task.class_weights. "
            "Leave it unset, or add task.calibrate=false."
        )
    if task.label_smoothing and data.encoder.targets.classes and not data.rows["validation"]:
        warnings.append(
            "without validation rows to calibrate on, label smoothing leaves the probabilities "
            "too cautious. For true ones, add task.label_smoothing=0."
        )
    return warnings


def _doubts(
    predictor: Predictor, scores: Record, baseline: Record, predicted: np.ndarray
) -> list[str]:
    targets = predictor.encoder.targets
    if targets.classes and len(predicted) > 1 and np.ptp(predicted) == 0:
        only = f"the model only ever predicts {quoted(targets.classes[predicted[0]])}."
        advice = " Try task.class_weights=balanced or task.threshold=auto."
        return [only + advice if targets.task == "binary" else only]
    metric = ranking_metric(targets.task)
    if badness(metric, scores[metric]) >= badness(metric, baseline[metric]):
        return [f"by {metric}, the model does no better than a constant answer."]
    return []
