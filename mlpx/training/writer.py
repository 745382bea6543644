"""Keeps a run's folder up to date as it trains."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from mlpx.engine.state import State
from mlpx.errors import MlpxError
from mlpx.runs import describe as summary
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Ending, Line, Plan, RunRecord, Status
from mlpx.training import checkpoints
from mlpx.training.cache import DataCache
from mlpx.training.early_stopping import KindEpoch
from mlpx.training.events import Event, Kind
from mlpx.training.experiment import Trial
from mlpx.training.git import after_resume, git_state
from mlpx.training.restore import restore
from mlpx.training.step_log import add_steps

SAVING_SHARE = 0.02  # Of the training time, however short the epochs are.
QUICKEST_SAVE = 0.01  # Seconds.


class RunWriter:
    """One run in training: its record, its progress, and the files that hold them."""

    def __init__(
        self,
        trial: Trial,
        folder: RunFolder,
        cache: DataCache,
        watch: Sequence[str] = (),
        stack: int = 0,
    ) -> None:
        """Take up what the locked folder holds. `watch` names more metrics for every epoch.

        A sweep's trial is one of a `stack` of so many, which all wait while any of them saves.
        """
        self.trial, self.folder = trial, folder
        self.record, self.progress, self._restored, self._notes = restore(trial, folder)
        self._watched = [trial.config.trainer.monitor, *watch]
        git = cache.last("git", None, git_state)
        self.record["git"] = (
            after_resume(folder.record().get("git"), git) if folder.exists() else git
        )
        self._clock = time.perf_counter() - self.record["seconds"]
        self._saving_share = SAVING_SHARE / max(stack, 1)
        # A lone run saves its first epoch. Many a trial is over before a save is worth its time.
        self._save_due = time.perf_counter() + stack * QUICKEST_SAVE / SAVING_SHARE
        self._saved_best: list[int] = []
        self.failure: BaseException | None = None

    @property
    def running(self) -> bool:
        return self.record["status"] == "running"

    @property
    def plan(self) -> Plan:
        """The one in force, which for a resumed run is not the trial's."""
        return self.record["plan"]

    def take_restored(self, kind: int) -> list[State]:
        """Hand over a kind's states from the checkpoint, if there was one."""
        return self._restored.pop(kind, [])

    def event(self, kind: Kind, line: Line | None = None) -> Event:
        kind = kind if self.running else "ended"
        return Event(kind, self.folder, self.record.copy(), line, tuple(self._notes))

    def begin(self) -> None:
        config, edited = self.trial.config, self.folder.config_is_edited()
        folder, data = self.folder, self.trial.data
        # A record makes the folder a run. One of an earlier format is needed until the split is in.
        if not (existed := folder.exists()):
            self._write_record()
        files.write_bytes(folder.encoder, f"{data.encoder_json}\n".encode())
        files.write_arrays(folder.split, data.split_arrays)
        if not folder.temporary:  # Hashing the rows would leave a key in the user's cache.
            files.write_arrays(folder.learnt, data.learnt.to_arrays())
        files.write_bytes(folder.summary, f"{data.summary_json}\n".encode())
        if not edited:  # The user's edits are for `train --from`.
            folder.write_config(config)
        if existed:
            self._write_record()
        with files.writing(self.folder.last.parent):
            self.folder.last.parent.mkdir(exist_ok=True)
        self.folder.add_to_log(*summary.opening(self.record), *self._notes)
        self.folder.keep_epochs(self.record["epochs"])

    def add_epoch(self, epochs: dict[int, KindEpoch], seconds: float) -> Line | None:
        """Score an epoch and note it. A run that has diverged ends here, with no line for it."""
        started, progress = time.perf_counter(), self.progress
        # First, since the steps of an epoch that diverged show how it did.
        add_steps(self.folder, self.trial, progress.epoch + 1, epochs)
        if any(epoch.diverged for epoch in epochs.values()):
            advice = "Lower optimizer.learning_rate, or set optimizer.clip_norm=1"
            if progress.epoch:
                self._save_best()
                self._note_progress()
            self.end("diverged", f"training diverged in epoch {progress.epoch + 1}. {advice}")
            return None
        scores = progress.add(epochs, self.plan, self._watched)
        rate = next(iter(epochs.values())).networks[0].totals.learning_rate
        line = {
            "epoch": progress.epoch,
            **scores,
            "learning_rate": float(f"{rate:.7g}"),
            "seconds": round(seconds + time.perf_counter() - started, 6),
        }
        self.folder.add_epoch(line)
        self.folder.add_to_log(summary.epoch_line(line, self.plan["epochs"]))
        return line

    def reason_to_end(self) -> Ending | None:
        return self.progress.reason_to_end(self.plan)

    @property
    def save_is_due(self) -> bool:
        return self.progress.epoch > self.record["epochs"] and time.perf_counter() >= self._save_due

    def save(self, states: list[list[State]]) -> None:
        if not self.progress.epoch:
            return
        started = time.perf_counter()
        self._save_best()
        checkpoints.save_last(self.folder, states, self.progress)
        self._note_progress()
        self._write_record()
        self._save_due = started + (time.perf_counter() - started) / self._saving_share

    def finish(self, reason: Ending, scored: RunRecord, answers: dict[str, np.ndarray]) -> None:
        files.write_arrays(self.folder.predictions, answers)
        self.record = scored | {"ended_by": reason}
        self.end("finished")

    def end(self, status: Status, error: str | None = None) -> None:
        self.record |= {"status": status, "error": error}
        self._write_record()
        self.folder.add_to_log(*summary.closing(self.record))

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """An error ends this run, and the others beside it go on."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """Note the failure if the folder can still be written; on a full disk it may not."""
        known, self.failure = isinstance(error, MlpxError), error
        with suppress(MlpxError):
            self.folder.record()  # Without one, a log would only be in the next attempt's way.
            text = str(error) if known else "".join(traceback.format_exception(error))
            self.folder.add_to_log(*text.splitlines())
        with suppress(MlpxError):
            self.end("failed", str(error) if known else f"{type(error).__name__}: {error}")

    def _save_best(self) -> None:
        if self._saved_best != (delivered := self.progress.delivered_epochs()):
            checkpoints.save_best(self.folder, self.progress)
            self._saved_best = delivered

    def _note_progress(self) -> None:
        delivered = self.progress.delivered_epochs()
        self.record |= {"epochs": self.progress.epoch, "best_epoch": max(delivered)}
        self.record["steps"] = max(self.progress.steps)
        for kind, epoch in zip(self.record["model"]["kinds"], delivered, strict=True):
            kind["best_epoch"] = epoch

    def _write_record(self) -> None:
        self.record["seconds"] = round(time.perf_counter() - self._clock, 3)
        self.folder.write_record(self.record)
