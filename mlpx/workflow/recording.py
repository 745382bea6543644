"""Fills in a run's record: before the first epoch, and after the last."""

import copy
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
from mlpx.data.encoder import Encoded
from mlpx.data.prepare import Prepared
from mlpx.errors import counted, quoted
from mlpx.runs.folder import now
from mlpx.runs.records import Part, RunRecord
from mlpx.workflow.plan import Trial
from mlpx.workflow.predictor import Predictor

FEW_VALIDATION_ROWS = 20


@functools.cache
def versions() -> dict[str, str]:
    libraries = {module.__name__: module.__version__ for module in (jax, flax, optax, np)}
    return {"mlpx": __version__, "python": platform.python_version(), **libraries}


def first_record(trial: Trial) -> RunRecord:
    data, architecture = trial.data, trial.program.architecture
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
        "warnings": _warnings(trial.config, data),
        "extended": False,
        "devices": len(trial.devices.all),
        "device": trial.devices.name,
        "started": now(),
        "directory": str(Path.cwd()),
        "versions": versions(),
        "data": {
            "name": data.name,
            "path": data.path,
            "fingerprint": data.fingerprint,
            "task_reason": data.task_reason,
            "left_out": data.left_out,
            "own_parts": data.own_parts,
            "notes": data.notes,
            "shape": getattr(data.encoder.inputs, "shape", None),
            "missing": {column.name: column.missing for column in columns if column.missing},
            "ignored": {column.name: column.reason for column in columns if column.reason},
        },
        "target": {
            "names": targets.names,
            "output": targets.output,
            "classes": targets.classes,
            "counts": targets.counts,
            "positive": targets.positive,
        },
        "model": {"widths": architecture.layer_widths(), "parameters": architecture.parameters()},
        "plan": trial.plan,
        "config": to_tree(trial.config),
    }


def final_record(
    record: RunRecord, predictor: Predictor, data: Prepared
) -> tuple[RunRecord, dict[str, np.ndarray]]:
    """The record with its decision and its scores, and the held-out answers behind them."""
    record = copy.deepcopy(record)
    parts: dict[Part, Encoded] = {"validation": data.validation, "test": data.test}
    estimates = {p: predictor.estimates(rows.numbers, rows.codes) for p, rows in parts.items()}
    task, scored = predictor.config.task, [part for part in parts if data.rows[part]]
    judge = predictor.judge.fitted(task, estimates["validation"], data)
    record["decision"] = asdict(judge.decision) if judge.targets.classes else None
    arrays: dict[str, np.ndarray] = {}
    for part in scored:
        rows = parts[part]
        record[part] = judge.scores(estimates[part], rows)
        record["baseline"][part] = judge.baseline(rows.truth)
        answers = judge.answers(estimates[part], rows.truth)
        arrays |= {f"{part}/row": rows.places, f"{part}/truth": rows.truth}
        arrays[f"{part}/predicted"] = answers.predicted
        if judge.targets.classes:
            arrays[f"{part}/probabilities"] = answers.probabilities.astype(np.float32)
    for part in scored[:1]:
        record["warnings"] += _doubts(record, part, arrays[f"{part}/predicted"])
    return record, arrays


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
    if 0 < (held := data.rows["validation"]) < FEW_VALIDATION_ROWS and not config.dataset.folds:
        warnings.append(
            f"with {counted(held, 'validation row')}, the best epoch and the scores owe much to "
            "chance. For steadier scores, add: -m dataset.folds=5"
        )
    return warnings


def _doubts(record: RunRecord, part: Part, predicted: np.ndarray) -> list[str]:
    classes, metric = record["target"]["classes"], ranking_metric(record["task"])
    if classes and len(predicted) > 1 and np.ptp(predicted) == 0:
        only = f"the model only ever predicts {quoted(classes[predicted[0]])}."
        advice = " Try task.class_weights=balanced or task.threshold=auto."
        return [only + advice if record["task"] == "binary" else only]
    if badness(metric, record[part][metric]) >= badness(metric, record["baseline"][part][metric]):
        return [f"by {metric}, the model does no better than a constant answer."]
    return []
