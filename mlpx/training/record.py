"""A run's record as it stands before the first epoch."""

import functools
import platform
from pathlib import Path

import flax
import jax
import numpy as np
import optax

from mlpx.config.schema import Config
from mlpx.config.settings import to_tree
from mlpx.errors import RunError, counted
from mlpx.runs.folder import RunFolder, now
from mlpx.runs.records import KindRecord, ModelRecord, RunRecord
from mlpx.training.experiment import Trial
from mlpx.training.training_data import Prepared
from mlpx.version import __version__
from mlpx.warnings import MlpxWarning, ScoreWarning

FEW_VALIDATION_ROWS = 20


@functools.cache
def versions() -> dict[str, str]:
    libraries = {module.__name__: module.__version__ for module in (jax, flax, optax, np)}
    return {"mlpx": __version__, "python": platform.python_version(), **libraries}


def first_record(trial: Trial) -> RunRecord:
    data = trial.data

    return {
        "status": "running",
        "error": None,
        "task": data.task.name,
        "epochs": 0,
        "best_epoch": None,
        "ended_by": None,
        "seconds": 0.0,
        "rows": data.rows,
        "learnt_rows": data.learnt_rows,
        "columns": data.encoder.column_types,
        "validation": {},
        "test": {},
        "interval": {},
        "test_without": {},
        "baseline": {},
        "decision": None,
        "guesses": data.guesses,
        "warnings": [*data.record["warnings"], *map(str, _warnings(trial.config, data))],
        "decision_warnings": [],
        "extended": False,
        "devices": len(trial.devices.all),
        "device": trial.devices.name,
        "started": now(),
        "directory": str(Path.cwd()),
        "versions": versions(),
        "data": data.record,
        "target": data.task.record,
        "model": _model(trial),
        "plan": trial.plan,
        "config": to_tree(trial.config),
    }


def check_finished(folder: RunFolder, record: RunRecord) -> None:
    if record["status"] != "finished":
        raise RunError(record["error"], f"The log: {folder.log}")


def _model(trial: Trial) -> ModelRecord:
    blended = sum(not kind.without for kind in trial.kinds)
    kinds = [
        KindRecord(
            name=kind.name,
            widths=kind.program.architecture.layer_widths(),
            share=0.0 if kind.without else 1 / blended,
            best_epoch=None,
            without=list(kind.without),
        )
        for kind in trial.kinds
    ]
    folds = trial.data.split
    return ModelRecord(
        widths=kinds[0]["widths"],
        parameters=trial.parameters,
        kinds=kinds,
        folds=len(folds.folds),
        delivered_folds=folds.delivered,
    )


def _warnings(config: Config, data: Prepared) -> list[MlpxWarning]:
    held = data.rows["validation"]
    warnings = data.task.setting_warnings(held)
    if 0 < held < FEW_VALIDATION_ROWS and not (config.dataset.folds or data.split.validates):
        warnings.append(
            ScoreWarning(
                f"with {counted(held, 'validation row')}, the best epoch and the scores owe much "
                "to chance. For steadier scores, add: -m dataset.folds=5"
            )
        )
    return warnings
