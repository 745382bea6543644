"""Follows one trial as it trains: what it has reached, and when that goes to its folder."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from mlpx.config.metrics import badness
from mlpx.config.schema import Config
from mlpx.config.settings import to_tree
from mlpx.data.prepare import Prepared
from mlpx.errors import MlpxError, UsageError, counted
from mlpx.learn.devices import find_devices
from mlpx.learn.loop import Epoch
from mlpx.learn.network import Weights
from mlpx.learn.state import State, first_state
from mlpx.report import summary
from mlpx.runs import files
from mlpx.runs.folder import Record, RunFolder
from mlpx.workflow import checkpoints
from mlpx.workflow.earlier import check_same_data
from mlpx.workflow.journal import Journal
from mlpx.workflow.plan import Plan, make_plan, program_of
from mlpx.workflow.predictor import Predictor
from mlpx.workflow.records import final_scores, first_record
from mlpx.workflow.scoring import Judge

SAVING_SHARE = 0.02  # Of the training time, however short the epochs are.
DIVERGED_SIZE = 1e7  # Inputs and targets are scaled, so no useful weights are this long.
SAMPLE_ROWS = 20_000


class Tracker:
    def __init__(
        self,
        config: Config,
        data: Prepared,
        folder: RunFolder,
        *,
        settle: bool = False,
        watch: Sequence[str] = (),
    ) -> None:
        """Plan the trial, and check all that can be checked. Nothing is written.

        With `settle`, it takes the devices that there are in place of those that are absent.
        """
        self.config, self.data, self.folder = config, data, folder
        self.devices = find_devices(config.trainer.device, config.trainer.devices, settle=settle)
        self.plan = make_plan(config, data, self.devices)
        self.program = program_of(config, data.encoder)
        self.judge = Judge.before_fitting(data.encoder.targets, self.program.objective, config.task)
        self.record = first_record(config, data, self.plan, self.devices)
        self.progress = checkpoints.Progress()
        self.notes: list[str] = []
        self.watched = [config.trainer.monitor, *watch]  # Scored on validation rows every epoch.
        self._clock = 0.0
        self._restored: list[State] = []
        self._journal = Journal(folder, config.trainer.tensorboard)
        self._save_due, self._saved_best = 0.0, 0

    @property
    def running(self) -> bool:
        return self.record["status"] == "running"

    def restore(self) -> None:
        """Take up what the folder holds, if anything. Call this with the folder locked."""
        if self.folder.exists():
            earlier = self.folder.record()
            check_same_data(self.folder, earlier, self.record["data"]["fingerprint"])
            if earlier["epochs"] or self.folder.last.exists():
                self._restored, self.progress = checkpoints.load_last(self.folder, self.program)
            self._continue(earlier)

    def take_states(self) -> list[State]:
        """Hand over a state for each member: the restored ones, or new ones."""
        restored, self._restored = self._restored, []
        if restored:
            return restored
        numbers = self.data.train.numbers
        sample = numbers[:: 1 + len(numbers) // SAMPLE_ROWS]
        sample = (
            sample / np.float32(255)
            if sample.dtype == np.uint8 and self.config.model.bins
            else sample
        )
        members = range(self.config.model.members)
        return [first_state(self.program, self.config.seed, member, sample) for member in members]

    def _continue(self, earlier: Record) -> None:
        before, done = Plan(**earlier["plan"]), self.progress.epoch
        self.plan = replace(before, epochs=self.config.trainer.epochs or before.epochs)
        if self.plan.epochs < done:
            raise UsageError(f"trainer.epochs must be at least the {done} that the run has done.")
        self.notes.append(f"resuming after {counted(done, 'epoch')}")
        if self.plan.epochs != before.epochs:
            self.notes.append(
                summary.extension(self.record["config"]["optimizer"], self.plan.epochs)
            )
        if earlier["ended_by"] == "patience":
            self.plan = replace(self.plan, patience_from=done)
        self.record |= {key: earlier[key] for key in ("started", "seconds", "decision", "extended")}
        self.record["extended"] |= self.plan != before
        if earlier["status"] == "finished":
            copy = self.folder.keep_copy(f"after_epoch_{done}")
            self.notes.append(f"the run as it had finished is kept in {copy}")
        self.record |= {"epochs": done, "best_epoch": earlier["best_epoch"]}
        self.record |= {"plan": asdict(self.plan), "config": to_tree(self.config)}

    def begin(self) -> None:
        self._clock = time.perf_counter() - self.record["seconds"]
        self._write_record()  # First, for it is what makes the folder a run.
        self.folder.write_config(self.config)
        files.write_json(self.folder.encoder, self.data.stored_encoder, indent=None)
        with files.writing(self.folder.last.parent):
            self.folder.last.parent.mkdir(exist_ok=True)
        self._journal.open(self.progress.epoch, *summary.opening(self.record), *self.notes)

    def add_epoch(
        self, members: list[Epoch], seconds: float, weights: Callable[[], list[Weights]]
    ) -> Record | None:
        """Score an epoch and note it. A trial that has diverged ends here, with no line for it."""
        started, progress, trainer = time.perf_counter(), self.progress, self.config.trainer
        if not all(m.totals.size < DIVERGED_SIZE and np.isfinite(m.totals.loss) for m in members):
            advice = "Lower optimizer.learning_rate, or set optimizer.clip_norm=1"
            self.end("diverged", f"training diverged in epoch {progress.epoch + 1}. {advice}")
            return None
        progress.epoch += 1
        scores = self.judge.epoch_scores(members, self.data, self.watched)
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
        self._journal.add_epoch(line, self.plan.epochs)
        return line

    def reason_to_end(self) -> str | None:
        progress, patience = self.progress, self.config.trainer.patience
        if progress.epoch >= self.plan.epochs:
            return "epochs"
        waited = progress.epoch - max(progress.best_epoch, self.plan.patience_from)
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

    def finish(self, reason: str) -> None:
        encoder, devices = self.data.encoder, self.devices.first
        predictor = Predictor(self.config, encoder, self.progress.best, self.judge, devices)
        scores, predictions = final_scores(predictor, self.data)
        files.write_arrays(self.folder.predictions, predictions)
        self.record |= scores | {"ended_by": reason}
        self.end("finished")

    def fail(self, error: BaseException) -> None:
        """Note the failure if the folder can still be written; on a full disk it may not."""
        known = isinstance(error, MlpxError)
        with suppress(MlpxError):
            self._journal.log(str(error) if known else "".join(traceback.format_exception(error)))
        with suppress(MlpxError):
            self.end("failed", str(error) if known else f"{type(error).__name__}: {error}")

    def end(self, status: str, error: str | None = None) -> None:
        self.record |= {"status": status, "error": error}
        if status == "diverged":
            self.record["epochs"] = self.progress.epoch
        self._journal.close()
        self._write_record()
        self._journal.log(*summary.closing(self.record))

    @property
    def _delivered_epoch(self) -> int:
        last = self.config.trainer.keep == "last"
        return self.progress.epoch if last else self.progress.best_epoch

    def _write_record(self) -> None:
        self.record["seconds"] = round(time.perf_counter() - self._clock, 3)
        self.folder.write_record(self.record)
