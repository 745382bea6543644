"""Follows one trial as it trains: what it has reached, and when that goes to its folder."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from mlpx.config.metrics import badness
from mlpx.errors import MlpxError
from mlpx.learn.loop import Epoch
from mlpx.learn.network import Weights
from mlpx.learn.state import State
from mlpx.report import summary
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Ending, Line, Plan, Status
from mlpx.workflow import checkpoints
from mlpx.workflow.journal import Journal
from mlpx.workflow.outset import first_states, set_out
from mlpx.workflow.plan import Trial
from mlpx.workflow.predictor import Predictor
from mlpx.workflow.recording import final_record
from mlpx.workflow.scoring import Judge

SAVING_SHARE = 0.02  # Of the training time, however short the epochs are.
DIVERGED_SIZE = 1e7  # Inputs and targets are scaled, so no useful weights are this long.


class Tracker:
    def __init__(self, trial: Trial, folder: RunFolder, watch: Sequence[str] = ()) -> None:
        """Take up what the locked folder holds. `watch` names more metrics for every epoch."""
        config, outset = trial.config, set_out(trial, folder)
        self.trial, self.folder = trial, folder
        self.record, self.progress, self.notes = outset.record, outset.progress, outset.notes
        self._restored = outset.states
        targets, objective = trial.data.encoder.targets, trial.program.objective
        self._judge = Judge.before_fitting(targets, objective, config.task)
        self._trainer, self._watched = config.trainer, [config.trainer.monitor, *watch]
        self._journal = Journal(folder, config.trainer.tensorboard)
        self._clock = time.perf_counter() - self.record["seconds"]
        self._save_due, self._saved_best = 0.0, 0

    @property
    def running(self) -> bool:
        return self.record["status"] == "running"

    @property
    def plan(self) -> Plan:
        """The one in force, which for a resumed run is not the trial's."""
        return self.record["plan"]

    def take_states(self) -> list[State]:
        """Hand over a state for each member: the restored ones, or new ones."""
        restored, self._restored = self._restored, []
        return restored or first_states(self.trial)

    def begin(self) -> None:
        self._write_record()  # First, for it is what makes the folder a run.
        self.folder.write_config(self.trial.config)
        files.write_bytes(self.folder.encoder, f"{self.trial.data.encoder_text}\n".encode())
        with files.writing(self.folder.last.parent):
            self.folder.last.parent.mkdir(exist_ok=True)
        self._journal.open(self.progress.epoch, *summary.opening(self.record), *self.notes)

    def add_epoch(
        self, members: list[Epoch], seconds: float, weights: Callable[[], list[Weights]]
    ) -> Line | None:
        """Score an epoch and note it. A trial that has diverged ends here, with no line for it."""
        started, progress, trainer = time.perf_counter(), self.progress, self._trainer
        if not all(m.totals.size < DIVERGED_SIZE and np.isfinite(m.totals.loss) for m in members):
            advice = "Lower optimizer.learning_rate, or set optimizer.clip_norm=1"
            self.end("diverged", f"training diverged in epoch {progress.epoch + 1}. {advice}")
            return None
        progress.epoch += 1
        scores = self._judge.epoch_scores(members, self.trial.data, self._watched)
        score = badness(trainer.monitor, scores.get(f"validation_{trainer.monitor}"))
        # While no score has been defined, the newest weights are the best that is known.
        improved = score < progress.best_badness or progress.best_badness == np.inf
        if improved:
            progress.best_epoch, progress.best_badness = progress.epoch, score
        if improved or trainer.keep == "last":
            progress.best = weights()
        line = {
            "epoch": progress.epoch,
            **scores,
            "learning_rate": float(f"{members[0].totals.learning_rate:.7g}"),
            "seconds": round(seconds + time.perf_counter() - started, 6),
        }
        self._journal.add_epoch(line, self.plan["epochs"])
        return line

    def reason_to_end(self) -> Ending | None:
        progress, patience = self.progress, self._trainer.patience
        if progress.epoch >= self.plan["epochs"]:
            return "epochs"
        waited = progress.epoch - max(progress.best_epoch, self.plan["patience_from"])
        return "patience" if patience is not None and waited >= max(patience, 1) else None

    @property
    def save_is_due(self) -> bool:
        return time.perf_counter() >= self._save_due

    def save(self, states: Callable[[], list[State]]) -> None:
        started = time.perf_counter()
        if self._saved_best != self._delivered_epoch:
            checkpoints.save_best(self.folder, self.progress.best)
            self._saved_best = self._delivered_epoch
        checkpoints.save_last(self.folder, states(), self.progress)
        self.record |= {"epochs": self.progress.epoch, "best_epoch": self._delivered_epoch}
        self._write_record()
        self._save_due = started + (time.perf_counter() - started) / SAVING_SHARE

    def finish(self, reason: Ending) -> None:
        trial, members = self.trial, self.progress.best
        config, encoder, devices = trial.config, trial.data.encoder, trial.devices.first
        predictor = Predictor(config, encoder, members, self._judge, devices)
        record, answers = final_record(self.record, predictor, trial.data)
        files.write_arrays(self.folder.predictions, answers)
        self.record = record
        self.record["ended_by"] = reason
        self.end("finished")

    def fail(self, error: BaseException) -> None:
        """Note the failure if the folder can still be written; on a full disk it may not."""
        known = isinstance(error, MlpxError)
        with suppress(MlpxError):
            self._journal.log(str(error) if known else "".join(traceback.format_exception(error)))
        with suppress(MlpxError):
            self.end("failed", str(error) if known else f"{type(error).__name__}: {error}")

    def end(self, status: Status, error: str | None = None) -> None:
        self.record |= {"status": status, "error": error}
        if status == "diverged":
            self.record["epochs"] = self.progress.epoch
        self._journal.close()
        self._write_record()
        self._journal.log(*summary.closing(self.record))

    @property
    def _delivered_epoch(self) -> int:
        last = self._trainer.keep == "last"
        return self.progress.epoch if last else self.progress.best_epoch

    def _write_record(self) -> None:
        self.record["seconds"] = round(time.perf_counter() - self._clock, 3)
        self.folder.write_record(self.record)
