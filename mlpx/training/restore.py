"""Finds where training starts: at a folder's checkpoint, or else at the first step."""

from typing import NamedTuple, cast

from mlpx.engine.devices import ON_CPU
from mlpx.engine.state import State
from mlpx.errors import UsageError, counted
from mlpx.records import RunRecord
from mlpx.runs import describe
from mlpx.runs.folder import RunFolder
from mlpx.training.cache import DataCache
from mlpx.training.checkpoints import load_last
from mlpx.training.early_stopping import Progress
from mlpx.training.experiment import Experiment
from mlpx.training.plan import RESUMED_SHARE_OF_MEMORY, extended_plan
from mlpx.training.provenance import against_parent, origin_of
from mlpx.training.record import first_record


class Restored(NamedTuple):
    """The point from which a run trains. A run from scratch has no states yet."""

    record: RunRecord
    progress: Progress
    states: dict[int, list[State]]  # Grouped by variant.
    notes: list[str]


def restore(experiment: Experiment, folder: RunFolder, cache: DataCache) -> Restored:
    """Restore a run from its locked folder. A finished run is copied before it is extended."""
    record, progress = first_record(experiment), Progress.start(experiment)
    states = experiment.initial_states() if experiment.initial_states else []
    record["warnings"] += _device_warnings(experiment, folder)
    before = folder.record() if folder.exists() else None
    record |= cast(RunRecord, origin_of(experiment.config, cache, before))
    if before is None:
        parent = experiment.config.parent
        notes, warnings = against_parent(parent, record) if parent else ([], [])
        record["warnings"] += warnings
        return Restored(record, progress, dict(enumerate(states)), notes)
    folder.check_data(record["data"]["fingerprint"])
    if before["epochs"] or folder.last.exists():
        states, progress = load_last(folder, experiment)
    epochs, by_steps = progress.epoch(before["plan"]), "epoch_steps" in before["plan"]
    notes = [
        f"resuming after {counted(progress.step, 'step') if by_steps else counted(epochs, 'epoch')}"
    ]
    plan = extended_plan(before, experiment, progress.evaluations, progress.step)
    if plan["epochs"] != before["plan"]["epochs"]:
        notes.append(describe.extension(record["config"]["optimizer"], plan["epochs"]))
    record |= {
        "started": before["started"],
        "starting_weights": before.get("starting_weights"),
        "seconds": before["seconds"],
        "decision": before["decision"],
        "model": before["model"],
        "best_epoch": before["best_epoch"],
        "extended": before["extended"] or plan != before["plan"],
        "epochs": epochs,
        "steps": progress.step,
        "plan": plan,
    }
    room = experiment.devices.memory * RESUMED_SHARE_OF_MEMORY
    if not plan["block_batches"] and experiment.data.train.feature_bytes > room:
        plan["block_batches"] = experiment.plan["block_batches"]
        notes.append(
            "the rows do not fit in this machine's memory, so they now come in blocks, and the "
            "result will differ a little from an unbroken run's"
        )
    if before["status"] == "finished":
        copy = folder.keep_copy(f"after_epoch_{epochs}")
        notes.append(f"the run as it had finished is kept in {copy}")
    return Restored(record, progress, dict(enumerate(states)), notes)


def _device_warnings(experiment: Experiment, folder: RunFolder) -> list[str]:
    """Warn if the run's devices have changed, and stop if a JAX back end has failed."""
    devices, asked = experiment.devices, experiment.config.trainer
    if devices.failure:
        raise UsageError(devices.failure, ON_CPU)
    meant = "" if asked.device in ("auto", devices.platform) else asked.device.upper()
    if len(devices.all) < asked.devices:
        meant = counted(asked.devices, "device")
    if folder.exists() and (before := folder.record()["device"]) != devices.name:
        return [f"the run has trained on {before}, and goes on here on {devices.name}."]
    return [f"the run was meant for {meant}, and trains here on {devices.name}."] if meant else []
