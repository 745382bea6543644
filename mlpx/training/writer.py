"""Keeps a run's folder up to date as it trains."""

import functools
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from mlpx.engine.loop import Leg
from mlpx.engine.state import State
from mlpx.errors import MlpxError
from mlpx.nn.weights import Weights
from mlpx.records import Ending, LogRecord, Plan, RunRecord, Status, epoch_at
from mlpx.runs import describe, files
from mlpx.runs.folder import RunFolder
from mlpx.training import checkpoints
from mlpx.training.cache import DataCache
from mlpx.training.early_stopping import VariantResult
from mlpx.training.events import Event, EventType
from mlpx.training.experiment import Experiment
from mlpx.training.legs import next_legs, next_mark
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
        self.record, self.progress, self._restored, self._notes = restore(experiment, folder, cache)
        self._extra_metrics = [
            experiment.config.trainer.monitor,
            *extra_metrics,
            *experiment.data.task.user_metrics,
        ]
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
            files.write_arrays(folder.trained_rows, data.trained_row_arrays)
        files.write_bytes(folder.summary, f"{data.summary_json}\n".encode())
        if not edited:  # Keep the user's edits, which are meant for `train --from`.
            folder.write_config(config)
        if existed:
            self._write_record()
        with files.writing(self.folder.last.parent):
            self.folder.last.parent.mkdir(exist_ok=True)
        self.folder.add_to_log(*describe.opening(self.record), *self._notes)
        self.folder.drop_unsaved(self.record)

    def next_legs(self, variant: int) -> Iterator[Leg]:
        done = self.progress.steps[variant], self.progress.evaluations
        return next_legs(self.experiment, self.plan, variant, *done)

    def add_evaluation(self, results: dict[int, VariantResult], seconds: float) -> LogRecord | None:
        """Score and log the steps since the last one. If they diverged, end the run instead."""
        started, progress = time.perf_counter(), self.progress
        epoch = functools.partial(epoch_at, self.plan, evaluations=progress.evaluations + 1)
        # Log the steps first, as they show how training diverged.
        add_steps(self.folder, self.experiment, results, epoch)
        if diverged := [result.step for result in results.values() if result.diverged]:
            advice = "Lower optimizer.learning_rate, or set optimizer.clip_norm=1"
            if progress.step:
                self._save_best()
                self._note_progress()
            when = (
                f"by step {diverged[0]:,}" if "epoch_steps" in self.plan else f"in epoch {epoch(0)}"
            )
            self.end("diverged", f"training diverged {when}. {advice}")
            return None
        scores = progress.add(results, self.plan, self._extra_metrics)
        rate = next(iter(results.values())).networks[0].totals.learning_rate
        line = {
            "epoch": progress.epoch(self.plan),
            "step": progress.step,
            **scores,
            "learning_rate": float(f"{rate:.7g}") if progress.step else None,
            "seconds": round(seconds + time.perf_counter() - started, 6),
        }
        self.folder.add_epoch(line)
        self.folder.add_to_log(describe.epoch_line(line, self.plan))
        return line

    @property
    def takes_snapshots(self) -> bool:
        return bool(self.experiment.config.trainer.snapshot_every)

    def snapshot_is_due(self, step: int) -> bool:
        return (
            step > 0 and next_mark(self.experiment.config.trainer.snapshot_every, step - 1) == step
        )

    def save_snapshot(self, step: int, networks: list[Weights]) -> None:
        checkpoints.save_snapshot(self.folder, step, networks)

    def reason_to_end(self) -> Ending | None:
        return self.progress.reason_to_end(self.plan)

    @property
    def save_is_due(self) -> bool:
        return (
            self.progress.step > self.record.get("steps", 0)
            and time.perf_counter() >= self._save_due
        )

    def save(self, states: list[list[State]]) -> None:
        if not self.progress.step:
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
        if self._saved_best != (evaluations := self.progress.final_evaluations()):
            checkpoints.save_best(self.folder, self.progress)
            self._saved_best = evaluations

    def _note_progress(self) -> None:
        progress, plan = self.progress, self.plan
        finals = zip(progress.final_steps(), progress.final_evaluations(), strict=True)
        epochs = [epoch_at(plan, *final) for final in finals]
        self.record |= {
            "epochs": progress.epoch(plan),
            "steps": progress.step,
            "best_epoch": max(epochs),
        }
        if "epoch_steps" in plan:
            self.record["best_step"] = max(progress.final_steps())
        for variant, epoch in zip(self.record["model"]["kinds"], epochs, strict=True):
            variant["best_epoch"] = epoch

    def _write_record(self) -> None:
        self.record["seconds"] = round(time.perf_counter() - self._clock, 3)
        self.folder.write_record(self.record)
