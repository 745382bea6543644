"""Writes the records of the logged steps to steps.jsonl."""

import json
import math
from collections.abc import Callable

import numpy as np

from mlpx.engine.diagnostics import LayerStatistics
from mlpx.records import LogRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.training.early_stopping import VariantResult
from mlpx.training.experiment import Experiment


def add_steps(
    folder: RunFolder,
    experiment: Experiment,
    variants: dict[int, VariantResult],
    epoch_at: Callable[[int], int],
) -> None:
    """Log the latest steps. Values are means over networks; the rate is the first variant's."""
    lines: dict[int, LogRecord] = {}
    for position, results in variants.items():
        logs = [network.totals.log for network in results.networks if network.totals.log]
        if not logs or experiment.variants[position].without:
            continue
        with np.errstate(all="ignore"):
            losses = np.mean([log.loss for log in logs], 0)
            layers = np.array([log.layers or () for log in logs]).mean(0)
        for n, step in enumerate(results.logged):
            rate = _number(logs[0].learning_rate[n])
            new = {"step": step, "epoch": epoch_at(step), "loss": [], "learning_rate": rate}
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
