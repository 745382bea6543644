"""Reads a run with other weights than those that it scored: a snapshot's, or edited ones."""

from dataclasses import dataclass

from mlpx.records import LogRecord, RunRecord
from mlpx.runs.folder import RunFolder


@dataclass(frozen=True)
class SnapshotFolder(RunFolder):
    """RUN@STEP: a run's folder, read as if the weights at one step were its final ones."""

    step: int = 0

    best = property(lambda self: self.snapshot(self.step))
    report = property(lambda self: self.path / f"report@{self.step}.html")

    @property
    def name(self) -> str:
        return f"{self.path}@{self.step}"

    def record(self) -> RunRecord:
        record = without_scores(super().record(), f"the snapshot at step {self.step:,}")
        record["decision"] = None  # The calibration was fitted to other weights.
        for line in (line for line in self.history() if line.get("step") == self.step):
            scores = (item for item in line.items() if item[0].startswith("validation_"))
            record["validation"] = {
                k.removeprefix("validation_"): v for k, v in scores if v is not None
            }
        return record

    def history(self) -> list[LogRecord]:
        return [line for line in super().history() if line.get("step", 0) <= self.step]


def without_scores(record: RunRecord, weights: str) -> RunRecord:
    """Return a run's record for other weights than those that it scored. `weights` says which."""
    unscored = record | {
        "status": "finished",
        "error": None,
        "weights": weights,
        "best_epoch": None,
    }
    unscored |= {"train": {}, "validation": {}, "test": {}, "test_without": {}, "gate": None}
    unscored |= {"interval": {}, "baseline": {}, "labels": {}, "decision_warnings": []}
    unscored.pop("best_step", None)
    return unscored
