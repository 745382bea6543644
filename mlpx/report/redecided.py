"""A run's folder as it would be with another threshold or other costs. Nothing is written."""

import copy
from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.config.settings import Flat, from_tree
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import HELD_OUT, RunRecord
from mlpx.tasks import TASKS, Task
from mlpx.tasks.metrics import Answers, score

# These come from the probabilities alone, so no decision moves them.
UNMOVED = ("loss", "log_loss", "roc_auc", "average_precision")


@dataclass(frozen=True, kw_only=True)
class Redecided(RunFolder):
    """Whatever reads it finds the new decision, and the scores and answers that follow from it."""

    changed: RunRecord = field(compare=False)
    arrays: dict[str, np.ndarray] = field(compare=False)

    def record(self) -> RunRecord:
        return copy.deepcopy(self.changed)


def stored_arrays(folder: RunFolder) -> dict[str, np.ndarray]:
    if isinstance(folder, Redecided):
        return folder.arrays
    return files.read_arrays(folder.predictions) if folder.predictions.exists() else {}


def stored_answers(record: RunRecord, arrays: dict[str, np.ndarray], part: str) -> Answers:
    return TASKS[record["task"]].answers_type(
        arrays[f"{part}/truth"],
        arrays[f"{part}/predicted"],
        arrays.get(f"{part}/probabilities"),  # type: ignore[arg-type]
        record["target"]["positive"],
        weights=arrays.get(f"{part}/weights"),
        costs=(record["decision"] or {}).get("costs"),
    )


def redecided(folder: RunFolder, changes: Flat) -> RunFolder:
    """With the `task.threshold` or the `task.costs` in `changes`, if there is one."""
    if not changes:
        return folder
    record, stored = folder.record(), folder.read_encoder()
    with files.reading(folder.encoder, KeyError, TypeError):
        task = TASKS[record["task"]].from_json(stored["targets"], from_tree(record["config"]).task)
    return decided_by(folder, task.with_decision(record["decision"]).deciding(changes))


def decided_by(folder: RunFolder, task: Task) -> RunFolder:
    """`task` is the run's own, perhaps after `Task.deciding`."""
    record = folder.record()
    before, now = record["decision"] or {}, task.decision or {}
    if all(before.get(key) == now.get(key) for key in ("threshold", "costs")):
        return folder
    record["decision"], arrays = task.decision, dict(stored_arrays(folder))
    # An interval needs the rows' groups and times, which a folder does not hold.
    record["interval"] = {k: v for k, v in record["interval"].items() if k in UNMOVED}
    record["test_without"] = {k: v for k, v in record["test_without"].items() if k in UNMOVED}
    record["warnings"] = [
        text for text in record["warnings"] if text not in record["decision_warnings"]
    ]
    for part in (part for part in HELD_OUT if record[part]):
        scores = {name: record[part][name] for name in UNMOVED}
        if f"{part}/truth" in arrays:
            old = stored_answers(record, arrays, part)
            answers = task.redecided(old)
            if task.config.threshold == "auto":  # Each row by a threshold that others chose.
                auto = arrays.get(f"{part}/predicted_auto", old.predicted)
                answers = replace(answers, predicted=auto)
            arrays[f"{part}/predicted"] = answers.predicted
            scores = {"loss": None} | score(answers, task.scored_metrics) | scores
            record["baseline"][part] = task.baseline(answers)
            if by_label := task.scores_by_label(answers):
                record["labels"] = by_label
        record[part] = scores
    return Redecided(folder.path, changed=record, arrays=arrays)
