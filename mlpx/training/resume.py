"""Resuming a run: which settings may change, and how its experiment is rebuilt from its folder."""

import hashlib
from dataclasses import replace
from pathlib import Path

from mlpx.config.schema import Config
from mlpx.config.settings import (
    ONE_HOST,
    Flat,
    changed,
    keys_of,
    to_flat,
    to_tree,
    user_code,
    values_of,
)
from mlpx.config.stages import Stage
from mlpx.config.variants import overriding_variants
from mlpx.console import for_shell, typed
from mlpx.data.load import fingerprint_of, origins
from mlpx.data.split.subsets import with_label_noise
from mlpx.engine.devices import find_devices
from mlpx.errors import UsageError, listed
from mlpx.host import LIBRARY, Host
from mlpx.plugins import check_trust
from mlpx.records import ENDED
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run
from mlpx.runs.trained_rows import read_trained_rows
from mlpx.runs.user_modules import check_same_code
from mlpx.training.cache import DataCache
from mlpx.training.experiment import Experiment
from mlpx.training.guesses import Guesses
from mlpx.training.plan import plan
from mlpx.training.prepare import encode_parts
from mlpx.training.text import with_text_scores
from mlpx.training.training_data import TrainingData


def resumed_config(
    folder: RunFolder, changes: Flat, trust_code: bool, host: Host = LIBRARY
) -> Config | None:
    """Return the config with which to resume, or None if there is nothing left to train."""
    if weights := folder.record().get("weights"):
        raise UsageError(
            f"{folder.name} holds {weights}, and no optimizer state to resume.",
            f"To train on from there: mlpx train {for_shell(f'model.init_from={folder.name}')}",
        )
    before, status = folder.trained_config(), folder.record()["status"]
    check_trust(folder.path, user_code(before), trust_code)
    config = changed(before, ONE_HOST | overriding_variants(to_flat(before), changes) | changes)
    if changes.keys() & keys_of(Stage.DEVICE):
        host.will_use([config.trainer.device])
        find_devices(config.trainer.device, changes.get("trainer.devices", 1))
    extended = values_of(config, Stage.LENGTH) != values_of(before, Stage.LENGTH)
    extended |= config.model.kinds != before.model.kinds
    if status == "diverged" or (status == "finished" and not extended):
        if config.dataset != before.dataset:
            _note_moved_data(folder, config)

        return None
    check_same_code(folder.path, folder.record().get("code", {}), config, sweep=False)
    with folder.locked():  # Refuses a second resume now, before the data is loaded.
        return config


def has_more_to_train(folder: RunFolder, config: Config) -> bool:
    """Return whether `mlpx train --resume` has anything to train. The settings must match."""
    check_same_config(folder.path, folder.trained_config(), config)
    check_same_code(folder.path, folder.record().get("code", {}), config, sweep=False)
    if ended := folder.record()["status"] in ENDED:
        _note_moved_data(folder, config)
    return not ended


def check_same_config(path: Path, before: Config, now: Config) -> None:
    old, new = to_flat(before), to_flat(now)
    # Paths may differ, because the data is checked by its fingerprint.
    differences = [
        f"{k} was {old[k]}"
        for k in old
        if old[k] != new[k] and k not in (*keys_of(Stage.PATH), *ONE_HOST)
    ]
    if differences:
        raise UsageError(
            f"{path} was started with other settings: {listed(differences, 5)}.",
            f"Choose another folder, or continue it as it was: mlpx resume {typed(path)}",
        )


def _note_moved_data(folder: RunFolder, config: Config) -> None:
    """Check that `config` names the same data as an ended run, and record its new path."""
    record, (main, extra) = folder.record(), origins(config.dataset)
    folder.check_data(fingerprint_of(main, extra))
    if config.dataset != folder.trained_config().dataset:
        record |= {"config": to_tree(config), "directory": str(Path.cwd())}
        record["data"]["path"] = str(main.absolute()) if isinstance(main, Path) else None
        with folder.locked():
            if not folder.config_is_edited():
                folder.write_config(config)
            folder.write_record(record)


def _stored_digest(folder: RunFolder) -> bytes:
    """Hash the stored encoder and split, so that a sweep's trials can share their encoded rows."""
    digest = hashlib.sha256()
    for file in filter(Path.exists, (folder.encoder, folder.split, folder.trained_rows)):
        with files.reading(file):
            digest.update(file.read_bytes())
    return digest.digest()


def resumed_experiment(
    run: Run, config: Config, cache: DataCache, allow_other_devices: bool
) -> Experiment:
    """Rebuild an experiment from the split, the encoder and the task that its folder stores."""
    data = cache.prepared(
        config, _stored_digest(run.folder), lambda: _stored_data(run, config, cache)
    )
    return plan(config, data, allow_other_devices, run.hidden_widths, resumed=True)


def _stored_data(run: Run, config: Config, cache: DataCache) -> TrainingData:
    dataset, task = run.load_data(config, cache.load), run.training_task
    split = run.split(dataset)
    dataset = with_label_noise(dataset, split, task.strata, config.dataset)
    dataset = with_text_scores(dataset, split, task, config, run.encoder)
    data = encode_parts(dataset, split, run.encoder, task, Guesses.of(run), config)
    if config.model.init_from:
        data = replace(data, trained_before=read_trained_rows(run.folder))
    now, record = data.record, run.record["data"].copy()
    record |= {"name": now["name"], "path": now["path"]}
    record |= {"weight": now["weight"], "scheme": now["scheme"]}
    record.pop("migrated", None)
    return replace(data, record=record, guesses=run.record["guesses"])
