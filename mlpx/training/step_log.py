"""Chooses which steps are logged, and writes their records to steps.jsonl."""

import json
import math

import numpy as np

from mlpx.engine.diagnostics import LayerStatistics
from mlpx.engine.loop import EpochSteps
from mlpx.records import LogRecord, Plan
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.training.early_stopping import Progress, VariantEpoch
from mlpx.training.experiment import Experiment


def next_steps(progress: Progress, plan: Plan, variant: int) -> EpochSteps:
    """Return the steps of a variant's next epoch."""
    experiment, done = progress.experiment, progress.steps[variant]
    trainer, end = experiment.config.trainer, done + experiment.epoch_steps(plan)
    steps = range(done + 1, min(end, plan.get("max_steps") or end) + 1)
    logged = steps[:0]
    if every := trainer.log_every:
        logged = steps[-steps.start % every :: every]
    # Once an epoch. Avoid a short last batch, whose gradient has a larger norm.
    elif trainer.diagnostics:
        short = experiment.data.split.epoch_rows % plan["batch_size"] and end in steps[1:]
        logged = steps[-2:-1] if short else steps[-1:]
    return EpochSteps(steps, np.array(logged, int))


def add_steps(
    folder: RunFolder, experiment: Experiment, epoch: int, variants: dict[int, VariantEpoch]
) -> None:
    """Log an epoch's steps. Values are means over networks; the rate is the first variant's."""
    lines: dict[int, LogRecord] = {}
    for position, results in variants.items():
        logs = [network.totals.log for network in results.networks if network.totals.log]
        if not logs or experiment.variants[position].without:
            continue
        with np.errstate(all="ignore"):
            losses = np.mean([log.loss for log in logs], 0)
            layers = np.array([log.layers or () for log in logs]).mean(0)
        for n, step in enumerate(results.networks[0].epoch_steps.logged.tolist()):
            rate = _number(logs[0].learning_rate[n])
            new = {"step": step, "epoch": epoch, "loss": [], "learning_rate": rate}
            line = lines.setdefault(step, new)
            line["loss"].append(losses[n])
            if layers.size:
                line.setdefault("layers", []).extend(
                    _layers(experiment.variants[position].name, layers[:, n])
                )
    for line in lines.values():
        line["loss"] = _number(sum(line["loss"]) / len(line["loss"]))
    if lines:
        files.append_line(folder.steps, "\n".join(json.dumps(lines[n]) for n in sorted(lines)))


def _layers(variant: str, figures: np.ndarray) -> list[LogRecord]:
    return [
        ({"kind": variant} if variant else {})
        | {"layer": number, **dict(zip(LayerStatistics._fields, map(_number, values), strict=True))}
        for number, values in enumerate(figures.T.tolist(), start=1)
    ]


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
