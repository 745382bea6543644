"""Refuses, before anything is allocated or written, a run that could not end well."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.config.variants import kind_configs
from mlpx.data.dataset import Source
from mlpx.data.leakage.overlap import check_overlap
from mlpx.engine.check_plugins import try_own_parts
from mlpx.engine.optimizers import Optimizer
from mlpx.errors import UsageError
from mlpx.nn.architecture import Architecture
from mlpx.nn.inputs import Widths
from mlpx.tasks.metrics import check_metric, score
from mlpx.tasks.requirements import Requirement
from mlpx.tracking import check_trackers
from mlpx.training.plan import Trial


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


def check_source(source: Source, config: Config) -> None:
    """Refuse rows that are too few for their folds, or whose scores would flatter."""
    if (folds := config.dataset.folds or 0) > source.rows.count:
        raise UsageError(
            f"dataset.folds={folds} needs as many rows, and there are {source.rows.count:,}."
        )
    check_overlap(source)


def check_trial(trial: Trial) -> None:
    config, data = trial.config, trial.data
    for metric in _metrics(config):
        data.task.check_scored(metric)
    if config.trainer.require and not data.rows["test"]:
        raise UsageError("trainer.require is checked on test rows, and there are none.")
    calibrate = config.task.calibrate and "task.calibrate" in config.typed
    if not data.rows["validation"] and (config.task.threshold == "auto" or calibrate):
        raise UsageError("task.threshold=auto and task.calibrate need validation rows.")
    check_trackers(config)
    for kind in trial.kinds:
        try_own_parts(kind.program, data.train.targets[:3])


def _metrics(config: Config) -> list[str]:
    required = (Requirement.parse(text).metric for text in config.trainer.require)
    return [config.trainer.monitor, *required]


def check_new_trial(trial: Trial) -> None:
    """Refuse settings that would be passed over in silence."""
    for optimizer in (kind.config.optimizer for kind in trial.kinds):
        if optimizer.name == "rprop" and (optimizer.schedule != "constant" or optimizer.warmup):
            raise UsageError(
                "optimizer.name=rprop sets its own steps, and follows no schedule.",
                "Leave out optimizer.schedule and optimizer.warmup.",
            )
    task, metric = trial.data.task, trial.config.trainer.monitor
    rows = trial.data.validation.take(trial.data.folds.ranked)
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
