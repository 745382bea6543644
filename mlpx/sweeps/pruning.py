"""Reports a search's trials to Optuna as they train, and asks it whether to prune them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mlpx.records import LogRecord, Plan, is_saved, position_of
from mlpx.runs.files import DamagedError
from mlpx.runs.folder import RunFolder
from mlpx.tasks.metrics import as_loss
from mlpx.training.writer import RunWriter

CHECKS = 10  # How many times a trial is checked for pruning.
UNPRUNED_CHECKS = 3


@dataclass
class Pruning:
    """One round's pruning. It looks only at earlier rounds, so a copy on a worker decides alike."""

    metric: str
    trials: dict[int, Any]  # Optuna's, by the number of their run.
    _followed: set[int] = field(default_factory=set)

    def __call__(self, run: RunWriter, line: LogRecord) -> bool:
        if (trial := self.trials.get(run.folder.number)) is None:
            return False
        if run.folder.number not in self._followed:  # It may have been resumed.
            self._followed.add(run.folder.number)
            replay(self.metric, trial, run.folder)
        return _report(self.metric, trial, line, run.plan) and trial.should_prune()


def replay(metric: str, trial: Any, folder: RunFolder) -> None:
    """Report what a run has saved, as far as that has not been reported."""
    with suppress(DamagedError):
        record = folder.record()
        for line in (line for line in folder.history() if is_saved(line, record)):
            _report(metric, trial, line, record["plan"])


def _report(metric: str, trial: Any, line: LogRecord, plan: Plan) -> bool:
    """Report an evaluation if it is the first in another tenth of the trial, and say if it is."""
    done, total = position_of(line, plan)
    if not (check := done * CHECKS // total):
        return False
    if str(check) not in trial.user_attrs:
        trial.set_user_attr(str(check), done)
        trial.report(as_loss(metric, line[f"validation_{metric}"]), check)
    return trial.user_attrs[str(check)] == done
