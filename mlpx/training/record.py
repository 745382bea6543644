"""Builds a run's record, the content of result.json, before the first epoch."""

from pathlib import Path

from mlpx.comparison.gate import configured_checks, gate_of
from mlpx.comparison.paired import Sample
from mlpx.config.schema import Config
from mlpx.config.settings import flatten, to_tree
from mlpx.errors import RunError, counted
from mlpx.machine import versions
from mlpx.records import Gate, ModelRecord, RunRecord, VariantRecord
from mlpx.runs.folder import RunFolder, now
from mlpx.training.experiment import Experiment
from mlpx.training.training_data import TrainingData
from mlpx.warnings import MlpxWarning, ScoreWarning

FEW_VALIDATION_ROWS = 20


def first_record(experiment: Experiment) -> RunRecord:
    data, config = experiment.data, experiment.config
    return {
        "status": "running",
        "error": None,
        "task": data.task.name,
        "epochs": 0,
        "best_epoch": None,
        "ended_by": None,
        "seconds": 0.0,
        "rows": data.rows,
        "learnt_rows": data.trained_row_count,
        "columns": data.encoder.column_types,
        "validation": {},
        "test": {},
        "interval": {},
        "test_without": {},
        "baseline": {},
        "decision": None,
        "gate": None,
        "guesses": data.guesses,
        "warnings": [*data.record["warnings"], *map(str, _warnings(config, data))],
        "decision_warnings": [],
        "extended": False,
        "devices": len(experiment.devices.all),
        "device_ids": [each.id for each in experiment.devices.all],
        "device": experiment.devices.name,
        "started": now(),
        "directory": str(Path.cwd()),
        "versions": versions(),
        "starting_weights": data.starting_weights,
        "data": data.record,
        "target": data.task.record,
        "model": _model(experiment),
        "plan": experiment.plan,
        "config": to_tree(config),
    }


def recorded_gate(record: RunRecord) -> Gate | None:
    """Return a finished run's verdict. Earlier formats stored none, and had no baseline."""
    if "gate" in record:
        return record["gate"]
    return gate_of(configured_checks([Sample(record, record["test"])], flatten(record["config"])))


def check_finished(folder: RunFolder, record: RunRecord) -> None:
    if record["status"] != "finished":
        raise RunError(record["error"], f"The log: {folder.log}")


def _model(experiment: Experiment) -> ModelRecord:
    blended = sum(not variant.without for variant in experiment.variants)
    variants = [
        VariantRecord(
            name=variant.name,
            widths=variant.program.architecture.layer_widths(),
            share=0.0 if variant.without else 1 / blended,
            best_epoch=None,
            without=list(variant.without),
        )
        for variant in experiment.variants
    ]
    split = experiment.data.split
    return ModelRecord(
        widths=variants[0]["widths"],
        parameters=experiment.parameters,
        kinds=variants,
        folds=len(split.folds),
        delivered_folds=split.final_folds,
    )


def _warnings(config: Config, data: TrainingData) -> list[MlpxWarning]:
    held = data.rows["validation"]
    warnings = data.task.setting_warnings(held)
    if 0 < held < FEW_VALIDATION_ROWS and not (config.dataset.folds or data.split.validates):
        warnings.append(
            ScoreWarning(
                f"with {counted(held, 'validation row')}, the best epoch and the scores depend "
                "much on chance. For steadier scores, add: -m dataset.folds=5"
            )
        )
    return warnings
