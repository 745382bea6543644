"""Refuses, before anything is allocated or written, a run that could not end well."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.config.variants import kind_configs
from mlpx.engine.check_plugins import try_own_parts
from mlpx.engine.optimizers import Optimizer
from mlpx.errors import UsageError
from mlpx.machine import memory_bytes
from mlpx.nn.architecture import Architecture
from mlpx.nn.inputs import Widths
from mlpx.tasks.metrics import check_metric, score
from mlpx.tasks.requirements import Requirement
from mlpx.training.experiment import Trial


def check_config(config: Config) -> None:
    """All that the settings show without the data. Finding a part checks its name."""
    if config.dataset.folds and config.dataset.fold is None:
        raise UsageError(
            "dataset.folds is a sweep over the folds.", "Add -m, or choose one: dataset.fold=0"
        )
    check_names(config)


def check_names(config: Config) -> None:
    for own in kind_configs(config).values():
        Architecture.of(own, Widths(0, 0, (), 0), "")
        Optimizer.of(own)
    for metric in _metrics(config):
        check_metric(metric)


def check_trial(trial: Trial, *, resumed: bool) -> None:
    config, data = trial.config, trial.data
    for metric in _metrics(config):
        data.task.check_scored(metric)
    if config.trainer.require and not data.rows["test"]:
        raise UsageError("trainer.require is checked on test rows, and there are none.")
    calibrate = config.task.calibrate and "task.calibrate" in config.typed
    if not data.rows["validation"] and (config.task.threshold == "auto" or calibrate):
        raise UsageError("task.threshold=auto and task.calibrate need validation rows.")

    for kind in trial.kinds:
        try_own_parts(kind.program, data.train.targets[:3])
    if not resumed:
        _check_new_trial(trial)


def _metrics(config: Config) -> list[str]:
    required = (Requirement.parse(text).metric for text in config.trainer.require)
    return [config.trainer.monitor, *required]


def _check_new_trial(trial: Trial) -> None:
    """Refuse settings that would be passed over in silence."""
    for optimizer in (kind.config.optimizer for kind in trial.kinds):
        if optimizer.name == "rprop" and (optimizer.schedule != "constant" or optimizer.warmup):
            raise UsageError(
                "optimizer.name=rprop sets its own steps, and follows no schedule.",
                "Leave out optimizer.schedule and optimizer.warmup.",
            )
    task, metric = trial.data.task, trial.config.trainer.monitor
    rows = trial.data.validation.take(trial.data.split.ranked)
    if metric == "loss" or not len(rows.truth):
        return
    any_answers = task.answers_for(np.full((len(rows.truth), task.estimate_width), -1.0), rows)
    right = rows.truth if task.target_kind == "numbers" else rows.truth.clip(min=0)
    if score(replace(any_answers, predicted=right), [metric])[metric] is None:
        raise UsageError(
            f"trainer.monitor={metric} is undefined on the validation rows, as they lack a class "
            "or all have the same target. So it cannot pick the best epoch.",
            "Use trainer.monitor=loss, or hold out other rows.",
        )


def check_memory(trial: Trial) -> None:
    needed, devices = trial.bytes_needed, trial.devices
    if (outputs := trial.held_out_bytes) > memory_bytes() or 2 * outputs > needed > devices.memory:
        raise UsageError(
            f"scoring {trial.data.task.estimate_width:,} outputs for each held-out row takes about "
            f"{outputs / 2**30:,.1f} GiB, which is more than is free here.",
            "Hold out fewer rows with dataset.validation_fraction and dataset.test_fraction, or "
            "choose a single network: model=mlp",
        )
    if needed > devices.memory:
        raise UsageError(
            f"the model has {trial.parameters:,} parameters, and training "
            f"it in batches of {trial.plan['batch_size']:,} takes about {needed / 2**30:,.1f} GiB. "
            f"The {devices.name} has {devices.memory / 2**30:,.1f} GiB.",
            "Lower model.hidden, model.members or trainer.batch_size.",
        )
