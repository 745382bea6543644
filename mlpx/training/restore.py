"""Where training starts: from a folder's checkpoint, or else from the first step."""

from typing import NamedTuple

from mlpx.engine.devices import ON_CPU
from mlpx.engine.state import State
from mlpx.errors import UsageError, counted
from mlpx.runs import describe as summary
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import RunRecord
from mlpx.training.checkpoints import load_last
from mlpx.training.early_stopping import Progress
from mlpx.training.experiment import Trial
from mlpx.training.plan import RESUMED_SHARE_OF_MEMORY, extended_plan
from mlpx.training.record import first_record


class Restored(NamedTuple):
    """Where a run goes on from. A new run has no states yet."""

    record: RunRecord
    progress: Progress
    states: dict[int, list[State]]  # By kind.
    notes: list[str]


def restore(trial: Trial, folder: RunFolder) -> Restored:
    """Call this with the folder locked. A finished run is copied aside before it goes on."""
    record, progress = first_record(trial), Progress.start(trial)
    states = trial.initial_states() if trial.initial_states else []
    record["warnings"] += _moves(trial, folder)
    if not folder.exists():
        return Restored(record, progress, dict(enumerate(states)), [])
    before = folder.record()
    folder.check_data(record["data"]["fingerprint"])
    if before["epochs"] or folder.last.exists():
        states, progress = load_last(folder, trial)
    notes = [f"resuming after {counted(progress.epoch, 'epoch')}"]
    plan = extended_plan(before, trial, progress.epoch, max(progress.steps))
    if plan["epochs"] != before["plan"]["epochs"]:
        notes.append(summary.extension(record["config"]["optimizer"], plan["epochs"]))
    record |= {
        "started": before["started"],
        "seconds": before["seconds"],
        "decision": before["decision"],
        "model": before["model"],
        "best_epoch": before["best_epoch"],
        "extended": before["extended"] or plan != before["plan"],
        "epochs": progress.epoch,
        "steps": max(progress.steps),
        "plan": plan,
    }
    room = trial.devices.memory * RESUMED_SHARE_OF_MEMORY
    if not plan["block_batches"] and trial.data.train.feature_bytes > room:
        plan["block_batches"] = trial.plan["block_batches"]
        notes.append(
            "the rows do not fit in this machine's memory, so they now come in blocks, and the "
            "result will differ a little from an unbroken run's"
        )
    if before["status"] == "finished":
        copy = folder.keep_copy(f"after_epoch_{progress.epoch}")
        notes.append(f"the run as it had finished is kept in {copy}")
    return Restored(record, progress, dict(enumerate(states)), notes)


def _moves(trial: Trial, folder: RunFolder) -> list[str]:
    """Say so if the run gets other devices than it had. A back end that is broken stops it."""
    devices, asked = trial.devices, trial.config.trainer
    if devices.failure:
        raise UsageError(devices.failure, ON_CPU)
    meant = "" if asked.device in ("auto", devices.platform) else asked.device.upper()
    if len(devices.all) < asked.devices:
        meant = counted(asked.devices, "device")
    if folder.exists() and (before := folder.record()["device"]) != devices.name:
        return [f"the run has trained on {before}, and goes on here on {devices.name}."]
    return [f"the run was meant for {meant}, and trains here on {devices.name}."] if meant else []
