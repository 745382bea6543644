"""Scores a run's stored predictions again, under another threshold or other costs."""

from dataclasses import replace

import numpy as np

from mlpx.runs.records import HELD_OUT, RunRecord
from mlpx.tasks.decision import Classification
from mlpx.tasks.metrics import score

# These come from the probabilities alone, so no decision changes them.
UNCHANGED = ("loss", "log_loss", "roc_auc", "average_precision")


def arrays_of_part(arrays: dict[str, np.ndarray], part: str) -> dict[str, np.ndarray]:
    start = f"{part}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def rescore(record: RunRecord, arrays: dict[str, np.ndarray], task: Classification) -> None:
    """Change the record and the stored predictions, in memory, to follow the task's decision."""
    record["decision"] = task.decision
    # An interval needs the rows' groups and times, which a folder does not hold.
    record["interval"] = {k: v for k, v in record["interval"].items() if k in UNCHANGED}
    record["test_without"] = {k: v for k, v in record["test_without"].items() if k in UNCHANGED}
    record["warnings"] = [w for w in record["warnings"] if w not in record["decision_warnings"]]
    for part in (part for part in HELD_OUT if record[part]):
        scores = {name: record[part][name] for name in UNCHANGED}
        if own := arrays_of_part(arrays, part):
            answers = task.redecided(task.from_stored(own, record))
            if task.config.threshold == "auto":  # Each row by a threshold that other rows chose.
                answers = replace(answers, predicted=own.get("predicted_auto", own["predicted"]))
            arrays[f"{part}/predicted"] = answers.predicted
            scores = {"loss": None} | score(answers, task.scored_metrics) | scores
            record["baseline"][part] = task.baseline(answers)
            if by_label := task.scores_by_label(answers):
                record["labels"] = by_label
        record[part] = scores
