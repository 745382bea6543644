"""Keeps a run's folder up to date as it trains."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from mlpx.engine.state import State
from mlpx.errors import MlpxError
from mlpx.records import Ending, LogRecord, Plan, RunRecord, Status
from mlpx.runs import describe, files
from mlpx.runs.folder import RunFolder
from mlpx.training import checkpoints
from mlpx.training.cache import DataCache
from mlpx.training.early_stopping import VariantEpoch
from mlpx.training.events import Event, EventType
from mlpx.training.experiment import Experiment
from mlpx.training.git import after_resume, git_state
from mlpx.training.restore import restore
from mlpx.training.step_log import add_steps

# The most of the training time to spend on saving, however short the epochs are.
SAVING_SHARE = 0.02
QUICKEST_SAVE = 0.01  # In seconds.


class RunWriter:
    """One run in training: its record, its progress, and the files that hold them."""

    def __init__(
        self,
        experiment: Experiment,
        folder: RunFolder,
        cache: DataCache,
        extra_metrics: Sequence[str] = (),
        stack: int = 0,
    ) -> None:
        """Restore the run from its locked folder. `extra_metrics` are scored in every epoch.

        `stack` is the number of trials that train together. All of them wait while one saves.
        """
        self.experiment, self.folder = experiment, folder
        self.record, self.progress, self._restored, self._notes = restore(experiment, folder)
        self._extra_metrics = [experiment.config.trainer.monitor, *extra_metrics]
        git = cache.last("git", None, git_state)
        self.record["git"] = (
            after_resume(folder.record().get("git"), git) if folder.exists() else git
        )
        self._clock = time.perf_counter() - self.record["seconds"]
        self._saving_share = SAVING_SHARE / max(stack, 1)
        # A single run saves its first epoch. A trial waits, as it may end before a save pays off.
        self._save_due = time.perf_counter() + stack * QUICKEST_SAVE / SAVING_SHARE
        self._saved_best: list[int] = []
        self.failure: BaseException | None = None

    @property
    def running(self) -> bool:
        return self.record["status"] == "running"

    @property
    def plan(self) -> Plan:
        """The plan in force. A resumed run keeps its stored plan, not the experiment's."""
        return self.record["plan"]

    def take_restored(self, variant: int) -> list[State]:
        """Hand over a variant's restored states, if there are any."""
        return self._restored.pop(variant, [])

    def event(self, event_type: EventType, line: LogRecord | None = None) -> Event:
        event_type = event_type if self.running else "ended"
        return Event(event_type, self.folder, self.record.copy(), line, tuple(self._notes))

    def begin(self) -> None:
        config, edited = self.experiment.config, self.folder.config_is_edited()
        folder, data = self.folder, self.experiment.data
        # The record makes a folder a run, so write it first. But an older format's record is needed
        # for migration until the split has been stored.
        if not (existed := folder.exists()):
            self._write_record()
        files.write_bytes(folder.encoder, f"{data.encoder_json}\n".encode())
        files.write_arrays(folder.split, data.split_arrays)
        if not folder.temporary:  # Hashing would create a secret key in the user's cache.
            files.write_arrays(folder.trained_rows, data.trained_rows.to_arrays())
        files.write_bytes(folder.summary, f"{data.summary_json}\n".encode())
        if not edited:  # Keep the user's edits, which are meant for `train --from`.
            folder.write_config(config)
        if existed:
            self._write_record()
        with files.writing(self.folder.last.parent):
            self.folder.last.parent.mkdir(exist_ok=True)
        self.folder.add_to_log(*describe.opening(self.record), *self._notes)
        self.folder.keep_epochs(self.record["epochs"])

    def add_epoch(self, epochs: dict[int, VariantEpoch], seconds: float) -> LogRecord | None:
        """Score and log an epoch. If training has diverged, end the run and return None."""
        started, progress = time.perf_counter(), self.progress
        # Log the steps first, as they show how an epoch diverged.
        add_steps(self.folder, self.experiment, progress.epoch + 1, epochs)
        if any(epoch.diverged for epoch in epochs.values()):
            advice = "Lower optimizer.learning_rate, or set optimizer.clip_norm=1"
            if progress.epoch:
                self._save_best()
                self._note_progress()
            self.end("diverged", f"training diverged in epoch {progress.epoch + 1}. {advice}")
            return None
        scores = progress.add(epochs, self.plan, self._extra_metrics)
        rate = next(iter(epochs.values())).networks[0].totals.learning_rate
        line = {
            "epoch": progress.epoch,
            **scores,
            "learning_rate": float(f"{rate:.7g}"),
            "seconds": round(seconds + time.perf_counter() - started, 6),
        }
        self.folder.add_epoch(line)
        self.folder.add_to_log(describe.epoch_line(line, self.plan["epochs"]))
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

    def finish(self, reason: Ending, scored: RunRecord, predictions: dict[str, np.ndarray]) -> None:
        files.write_arrays(self.folder.predictions, predictions)
        self.record = scored | {"ended_by": reason}
        self.end("finished")

    def end(self, status: Status, error: str | None = None) -> None:
        self.record |= {"status": status, "error": error}
        self._write_record()
        self.folder.add_to_log(*describe.closing(self.record))

    @contextmanager
    def isolating_errors(self) -> Iterator[None]:
        """Let an error end this run alone, so that the other runs continue."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """Record the failure if the folder can still be written, which a full disk may prevent."""
        known, self.failure = isinstance(error, MlpxError), error
        with suppress(MlpxError):
            self.folder.record()  # Without a record, a log file would only block the next attempt.
            text = str(error) if known else "".join(traceback.format_exception(error))
            self.folder.add_to_log(*text.splitlines())
        with suppress(MlpxError):
            self.end("failed", str(error) if known else f"{type(error).__name__}: {error}")

    def _save_best(self) -> None:
        if self._saved_best != (final_epochs := self.progress.final_epochs()):
            checkpoints.save_best(self.folder, self.progress)
            self._saved_best = final_epochs

    def _note_progress(self) -> None:
        final_epochs = self.progress.final_epochs()
        self.record |= {"epochs": self.progress.epoch, "best_epoch": max(final_epochs)}
        self.record["steps"] = max(self.progress.steps)
        for variant, epoch in zip(self.record["model"]["kinds"], final_epochs, strict=True):
            variant["best_epoch"] = epoch

    def _write_record(self) -> None:
        self.record["seconds"] = round(time.perf_counter() - self._clock, 3)
        self.folder.write_record(self.record)
