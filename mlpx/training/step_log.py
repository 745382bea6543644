"""Which steps are logged, and their lines in steps.jsonl."""

import json
import math

import numpy as np

from mlpx.engine.diagnostics import LayerFigures
from mlpx.engine.loop import Course
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Line, Plan
from mlpx.training.early_stopping import KindEpoch, Progress
from mlpx.training.experiment import Trial


def next_course(progress: Progress, plan: Plan, kind: int) -> Course:
    """The steps of a kind's next epoch."""
    trial, done = progress.trial, progress.steps[kind]
    trainer, end = trial.config.trainer, done + trial.epoch_steps(plan)
    steps = range(done + 1, min(end, plan.get("max_steps") or end) + 1)
    logged = steps[:0]
    if every := trainer.log_every:
        logged = steps[-steps.start % every :: every]
    elif trainer.diagnostics:  # Once an epoch, and not on a short batch, whose gradient is longer.
        short = trial.data.split.epoch_rows % plan["batch_size"] and end in steps[1:]
        logged = steps[-2:-1] if short else steps[-1:]
    return Course(steps, np.array(logged, int))


def add_steps(folder: RunFolder, trial: Trial, epoch: int, kinds: dict[int, KindEpoch]) -> None:
    """A figure is the mean over the networks. The rate is the first kind's."""
    lines: dict[int, Line] = {}
    for place, own in kinds.items():
        logs = [network.totals.log for network in own.networks if network.totals.log]
        if not logs or trial.kinds[place].without:
            continue
        with np.errstate(all="ignore"):
            losses = np.mean([log.loss for log in logs], 0)
            layers = np.array([log.layers or () for log in logs]).mean(0)
        for n, step in enumerate(own.networks[0].course.logged.tolist()):
            rate = _number(logs[0].learning_rate[n])
            new = {"step": step, "epoch": epoch, "loss": [], "learning_rate": rate}
            line = lines.setdefault(step, new)
            line["loss"].append(losses[n])
            if layers.size:
                line.setdefault("layers", []).extend(_layers(trial.kinds[place].name, layers[:, n]))
    for line in lines.values():
        line["loss"] = _number(sum(line["loss"]) / len(line["loss"]))
    if lines:
        files.append_line(folder.steps, "\n".join(json.dumps(lines[n]) for n in sorted(lines)))


def _layers(kind: str, figures: np.ndarray) -> list[Line]:
    return [
        ({"kind": kind} if kind else {})
        | {"layer": number, **dict(zip(LayerFigures._fields, map(_number, own), strict=True))}
        for number, own in enumerate(figures.T.tolist(), start=1)
    ]


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
