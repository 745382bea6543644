"""All of resuming: what may change, what must not, and what a run takes up from its folder."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlpx.config.schema import DEVICE_KEYS, PATH_KEYS, Config
from mlpx.config.settings import Flat, changed, own_code, to_flat, to_tree
from mlpx.config.variants import yielding_to
from mlpx.console import typed
from mlpx.data.load import fingerprint_of, origins
from mlpx.engine.devices import ON_CPU, find_devices
from mlpx.engine.state import State
from mlpx.errors import UsageError, counted, listed
from mlpx.host import LIBRARY, Host
from mlpx.inference.own_rows import OwnRows, read_learnt
from mlpx.inference.predictor import with_loss
from mlpx.plugins import check_trust
from mlpx.runs import describe as summary
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import ENDED, RunRecord
from mlpx.tracking import Tracking
from mlpx.training.cache import DataCache
from mlpx.training.checkpoints import load_last
from mlpx.training.early_stopping import Progress
from mlpx.training.finetune.experiment import starting_states
from mlpx.training.guesses import recall
from mlpx.training.plan import RESUMED_SHARE_OF_MEMORY, Trial, extended_plan
from mlpx.training.prepare import Prepared, encode_parts
from mlpx.training.record import first_record
from mlpx.training.text import with_text_scores

# What may change in a run that goes on: how long it trains, and where.
RESUMABLE = ("trainer.epochs", "trainer.max_steps", "trainer.patience", *DEVICE_KEYS, *PATH_KEYS)


class Restored(NamedTuple):
    """Where a run goes on from. A new run has no states yet."""

    record: RunRecord
    progress: Progress
    states: dict[int, list[State]]  # By kind.
    notes: list[str]


def resumed_config(
    folder: RunFolder, changes: Flat, trust_code: bool, host: Host = LIBRARY
) -> Config | None:
    """The config that `mlpx resume` goes on with; None if the run has ended, and stays so."""
    before, status = folder.trained_config(), folder.record()["status"]
    check_trust(folder.path, own_code(before), trust_code)
    config = changed(before, yielding_to(to_flat(before), changes) | changes)
    if changes.keys() & DEVICE_KEYS:
        host.will_use([config.trainer.device])
        find_devices(config.trainer.device, changes.get("trainer.devices", 1))
    new, old = config.trainer, before.trainer
    extended = any(getattr(new, n) != getattr(old, n) for n in ("epochs", "max_steps", "patience"))
    extended |= config.model.kinds != before.model.kinds
    if status == "diverged" or (status == "finished" and not extended):
        if config.dataset != before.dataset:
            _note_moved_data(folder, config)
        if config.trainer.mlflow:
            with folder.locked():
                Tracking().catch_up(folder)
        return None
    with folder.locked():  # Refuses a second resume now, before the data is loaded.
        return config


def goes_on(folder: RunFolder, config: Config) -> bool:
    """Whether `mlpx train --resume` has anything to train. Its settings must be the run's own."""
    check_same_config(folder.path, folder.trained_config(), config)
    if ended := folder.record()["status"] in ENDED:
        _note_moved_data(folder, config)
    return not ended


def check_same_config(path: Path, before: Config, now: Config) -> None:
    old, new = to_flat(before), to_flat(now)
    # The fingerprint stands in for the paths.
    differences = [f"{k} was {old[k]}" for k in old if old[k] != new[k] and k not in PATH_KEYS]
    if differences:
        raise UsageError(
            f"{path} was started with other settings: {listed(differences, 5)}.",
            f"Choose another folder, or continue it as it was: mlpx resume {typed(path)}",
        )


def _note_moved_data(folder: RunFolder, config: Config) -> None:
    """Check that `config` names an ended run's data, and write down where that now is."""
    record, (main, extra) = folder.record(), origins(config.dataset)
    folder.check_data(fingerprint_of(main, extra))
    if config.dataset != folder.trained_config().dataset:
        record |= {"config": to_tree(config), "directory": str(Path.cwd())}
        record["data"]["path"] = str(main.absolute()) if isinstance(main, Path) else None
        with folder.locked():
            if not folder.config_is_edited():
                folder.write_config(config)
            folder.write_record(record)


def stored_digest(folder: RunFolder) -> bytes:
    """Equal for the trials of a sweep that stored the same encoder and the same rows."""
    digest = hashlib.sha256()
    for file in filter(Path.exists, (folder.encoder, folder.split, folder.learnt)):
        with files.reading(file):
            digest.update(file.read_bytes())
    return digest.digest()


def load_as_stored(folder: RunFolder, config: Config, cache: DataCache) -> Prepared:
    """The rows, the split, the encoder and the task are all those that the checkpoint had."""
    own, before = OwnRows.read(folder, config, cache.load), folder.record()
    split = with_text_scores(own.split(), own.task, config, own.encoder)
    learnt = read_learnt(folder) if config.model.init_from else None
    data = encode_parts(split, own.encoder, with_loss(own.task), recall(own), config, learnt)
    now, record = data.record, before["data"].copy()
    record |= {
        "name": now["name"],
        "path": now["path"],
        "weight": now["weight"],
        "scheme": now["scheme"],
    }
    record.pop("migrated", None)
    return replace(data, record=record, guesses=before["guesses"])


def restore(trial: Trial, folder: RunFolder) -> Restored:
    """Call this with the folder locked. A finished run is copied aside before it goes on."""
    record, progress = first_record(trial), Progress.start(trial)
    states = starting_states(trial, trial.data.start) if trial.data.start else []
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
