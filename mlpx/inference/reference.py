"""What a run keeps to measure new rows against: its training columns, and its held-out errors."""

from dataclasses import dataclass
from pathlib import Path

from mlpx.console import typed
from mlpx.data.summary import Summary
from mlpx.errors import UsageError
from mlpx.inference.conformal import Errors
from mlpx.runs import files
from mlpx.runs.folder import RunFolder


@dataclass(frozen=True)
class Reference:
    """It pickles, and needs its folder no more. An old folder lacks both parts."""

    path: Path
    finished: bool
    summary: Summary | None
    errors: Errors | None

    @classmethod
    def open(cls, folder: RunFolder) -> "Reference":
        finished, errors = folder.record()["status"] == "finished", None
        if finished and folder.predictions.exists():
            errors = Errors.from_arrays(files.read_arrays(folder.predictions))
        return cls(folder.path, finished, read_summary(folder), errors)

    def needed_summary(self, purpose: str) -> Summary:
        if self.summary is None:
            raise self._too_old(f"summary of its training rows, which {purpose} needs")
        return self.summary

    def needed_errors(self) -> Errors:
        if not self.finished:
            raise UsageError(
                f"{self.path} is not finished, and intervals need its final errors.",
                f"To finish it: mlpx resume {typed(self.path)}",
            )
        if self.errors is None:
            raise self._too_old("held-out errors, which intervals need")
        return self.errors

    def _too_old(self, what: str) -> UsageError:
        return UsageError(
            f"{self.path} is too old, or incomplete: it has no {what}.",
            f"Train it again: mlpx train --from {typed(self.path)}",
        )


def read_summary(folder: RunFolder) -> Summary | None:
    if not folder.summary.exists():
        return None
    with files.reading(folder.summary, KeyError, TypeError):
        return Summary.from_json(files.read_json(folder.summary))
