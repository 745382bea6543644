"""Refuses a run that cannot succeed, before anything is allocated or written."""

from dataclasses import replace

import numpy as np

from mlpx.comparison.gate import baseline_samples, check_paired
from mlpx.comparison.paired import Sample
from mlpx.config.rules import check_hosts
from mlpx.config.schema import Config
from mlpx.config.variants import variant_configs
from mlpx.engine.check_plugins import check_user_parts
from mlpx.engine.hooks import Batch
from mlpx.engine.optimizers import Optimizer
from mlpx.errors import UsageError
from mlpx.machine import memory_bytes
from mlpx.nn.architecture import Architecture
from mlpx.nn.inputs import Widths
from mlpx.plugins import metric_name
from mlpx.tasks.metrics import Predictions, check_metric, is_mean_loss, score
from mlpx.tasks.requirements import Requirement
from mlpx.training.experiment import Experiment
from mlpx.training.record import first_record


def check_config(config: Config) -> None:
    """Check what can be checked without the data, including the names of all parts."""
    if config.dataset.folds and config.dataset.fold is None:
        raise UsageError(
            "dataset.folds is a sweep over the folds.", "Add -m, or choose one: dataset.fold=0"
        )
    check_hosts(config.trainer.hosts, config.trainer.host, config.trainer.coordinator)
    check_names(config)


def check_names(config: Config) -> None:
    for variant_config in variant_configs(config).values():
        Architecture.of(variant_config, Widths(0, 0, (), 0), "")
        Optimizer.of(variant_config)
    names = list(map(metric_name, config.task.metrics))
    if twice := [n for n in names if names.count(n) > 1 or n == "loss" or not is_mean_loss(n)]:
        raise UsageError(f"task.metrics would give two metrics named {twice[0]}.", "Rename yours.")
    for metric in _metrics(config):
        check_metric(metric, config.task.metrics)


def check_experiment(experiment: Experiment, *, resumed: bool) -> None:
    config, data = experiment.config, experiment.data
    for metric in _metrics(config):
        data.task.check_scored(metric)
    for key in ("require", "baseline"):
        if getattr(config.trainer, key) and not data.rows["test"]:
            raise UsageError(f"trainer.{key} is checked on test rows, and there are none.")
    calibrate = config.task.calibrate and "task.calibrate" in config.typed
    if not data.rows["validation"] and (config.task.threshold == "auto" or calibrate):
        raise UsageError("task.threshold=auto and task.calibrate need validation rows.")

    if experiment.networks > 1 and not data.task.averages:
        raise UsageError(
            "with task.outputs, mlpx cannot average networks, and this model has several.",
            "Choose a single network, such as model=mlp. To cross-validate: -m dataset.folds=5",
        )
    for variant in experiment.variants:
        check_user_parts(variant.program, variant.config, Batch(*data.train.take(slice(5))[:3]))
    if not resumed:
        _check_new_run(experiment)
        if baseline := config.trainer.baseline:
            _check_baseline(experiment, baseline)


def _check_baseline(experiment: Experiment, baseline: str) -> None:
    test = experiment.data.test
    to_come = Predictions(test.truth, test.truth), test.positions, experiment.data.test_blocks
    try:
        check_paired([Sample(first_record(experiment), {}, *to_come)], baseline_samples(baseline))
    except UsageError as error:
        raise UsageError(f"trainer.baseline={baseline}: {error}") from None


def _metrics(config: Config) -> list[str]:
    required = (Requirement.parse(text).metric for text in config.trainer.require)
    return [config.trainer.monitor, *required]


def _check_new_run(experiment: Experiment) -> None:
    """Refuse a schedule or a monitor that would silently have no effect."""
    for optimizer in (variant.config.optimizer for variant in experiment.variants):
        if optimizer.name == "rprop" and (optimizer.schedule != "constant" or optimizer.warmup):
            raise UsageError(
                "optimizer.name=rprop sets its own steps, and follows no schedule.",
                "Leave out optimizer.schedule and optimizer.warmup.",
            )
    task, metric = experiment.data.task, experiment.config.trainer.monitor
    rows = experiment.data.validation.take(experiment.data.split.ranked)
    if is_mean_loss(metric) or not len(rows.truth):
        return
    any_predictions = task.predictions_for(
        np.full((len(rows.truth), task.output_width), -1.0), rows
    )
    right = rows.truth.clip(min=0) if task.classifies else rows.truth
    right = np.broadcast_to(right, any_predictions.predicted.shape)
    if score(replace(any_predictions, predicted=right), [metric])[metric] is None:
        raise UsageError(
            f"trainer.monitor={metric} is undefined on the validation rows, as they lack a class "
            "or all have the same target. So it cannot pick the best epoch.",
            "Use trainer.monitor=loss, or hold out other rows.",
        )


def check_memory(experiment: Experiment) -> None:
    needed, outputs, devices = (
        experiment.bytes_needed,
        experiment.held_out_bytes,
        experiment.devices,
    )
    if outputs > memory_bytes() or 2 * outputs > needed > devices.memory:
        raise UsageError(
            f"scoring {experiment.data.task.output_width:,} outputs for each held-out row takes "
            f"about {outputs / 2**30:,.1f} GiB, which is more than is free here.",
            "Hold out fewer rows with dataset.validation_fraction and dataset.test_fraction, or "
            "choose a single network: model=mlp",
        )
    if needed > devices.memory:
        raise UsageError(
            f"the model has {experiment.parameters:,} parameters, and training it in batches of "
            f"{experiment.plan['batch_size']:,} takes about {needed / 2**30:,.1f} GiB. "
            f"The {devices.name} has {devices.memory / 2**30:,.1f} GiB.",
            "Lower model.hidden, model.members or trainer.batch_size.",
        )
