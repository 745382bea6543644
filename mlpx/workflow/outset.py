"""Where a trial sets out from: new weights, or what an earlier command left in its folder."""

from dataclasses import dataclass, field

import numpy as np

from mlpx.errors import UsageError, counted
from mlpx.learn.state import State, first_state
from mlpx.report import summary
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import RunRecord
from mlpx.workflow.checkpoints import Progress, load_last
from mlpx.workflow.earlier import check_same_data
from mlpx.workflow.plan import RESUMED_SHARE_OF_MEMORY, Trial
from mlpx.workflow.recording import first_record

SAMPLE_ROWS = 20_000  # For the edges of a number's bins.


@dataclass
class Outset:
    record: RunRecord
    progress: Progress = field(default_factory=Progress)
    states: list[State] = field(default_factory=list)  # Restored ones, for each member.
    notes: list[str] = field(default_factory=list)


def set_out(trial: Trial, folder: RunFolder) -> Outset:
    """Call this with the folder locked. A finished run is copied aside before it goes on."""
    outset = Outset(first_record(trial))
    if folder.exists():
        earlier = folder.record()
        check_same_data(folder, earlier, trial.data.fingerprint)
        if earlier["epochs"] or folder.last.exists():
            outset.states, outset.progress = load_last(folder, trial.program)
        _carry_on(outset, earlier, trial)
        if earlier["status"] == "finished":
            copy = folder.keep_copy(f"after_epoch_{outset.progress.epoch}")
            outset.notes.append(f"the run as it had finished is kept in {copy}")
    return outset


def first_states(trial: Trial) -> list[State]:
    config, numbers = trial.config, trial.data.train.numbers
    sample = numbers[:: 1 + len(numbers) // SAMPLE_ROWS]
    if sample.dtype == np.uint8 and config.model.bins:
        sample = sample / np.float32(255)
    members = range(config.model.members)
    return [first_state(trial.program, config.seed, member, sample) for member in members]


def _carry_on(outset: Outset, earlier: RunRecord, trial: Trial) -> None:
    """The earlier plan holds as far as it can, whatever this machine would choose."""
    record, done, plan = outset.record, outset.progress.epoch, earlier["plan"].copy()
    plan["epochs"] = trial.config.trainer.epochs or plan["epochs"]
    if plan["epochs"] < done:
        raise UsageError(f"trainer.epochs must be at least the {done} that the run has done.")
    outset.notes.append(f"resuming after {counted(done, 'epoch')}")
    if plan != earlier["plan"]:
        outset.notes.append(summary.extension(record["config"]["optimizer"], plan["epochs"]))
    if earlier["ended_by"] == "patience":
        plan["patience_from"] = done
    extended = earlier["extended"] or plan != earlier["plan"]
    room = trial.devices.memory * RESUMED_SHARE_OF_MEMORY
    if not plan["block_batches"] and trial.data.train.feature_bytes > room:
        plan["block_batches"] = trial.plan["block_batches"]
        outset.notes.append(
            "the rows do not fit in this machine's memory, so they now come in blocks, and the "
            "result will differ a little from an unbroken run's"
        )
    record |= {
        "started": earlier["started"],
        "seconds": earlier["seconds"],
        "decision": earlier["decision"],
        "best_epoch": earlier["best_epoch"],
        "extended": extended,
        "epochs": done,
        "plan": plan,
    }
