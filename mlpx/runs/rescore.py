"""Scores a run's stored predictions again, under another threshold or other costs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlpx.records import HELD_OUT, RunRecord
from mlpx.tasks.decision import Classification
from mlpx.tasks.metrics import is_mean_loss, score

# These depend only on the probabilities, so no decision rule changes them.
UNCHANGED = ("log_loss", "roc_auc", "average_precision")


def arrays_of_part(arrays: Mapping[str, np.ndarray], part: str) -> dict[str, np.ndarray]:
    start = f"{part}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _unchanged(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in scores.items() if name in UNCHANGED or is_mean_loss(name)}


def rescore(record: RunRecord, arrays: dict[str, np.ndarray], task: Classification) -> None:
    """Update the record and the stored predictions, in memory, to the task's decision rule."""
    record["decision"], record["gate"] = task.decision, None
    record["interval"] = _unchanged(record["interval"])
    record["test_without"] = _unchanged(record["test_without"])
    record["train"] = _unchanged(record.get("train", {}))
    record["warnings"] = [w for w in record["warnings"] if w not in record["decision_warnings"]]
    for part in (part for part in HELD_OUT if record[part]):
        scores = _unchanged(record[part])
        if part_arrays := arrays_of_part(arrays, part):
            predictions = task.repredict(task.from_stored(part_arrays, record))
            # Each row uses a threshold that was chosen on other rows.
            if task.config.threshold == "auto":
                predictions = replace(
                    predictions,
                    predicted=part_arrays.get("predicted_auto", part_arrays["predicted"]),
                )
            arrays[f"{part}/predicted"] = predictions.predicted
            scores = {"loss": None} | score(predictions, task.scored_metrics) | scores
            record["baseline"][part] = task.baseline(predictions)
            if by_label := task.scores_by_label(predictions):
                record["labels"] = by_label
        record[part] = scores
