"""Takes up what an earlier command left: its config, its encoder, and the data that it names."""

from pathlib import Path

import numpy as np

from mlpx.config.schema import DEVICE_KEYS, PATH_KEYS, Config
from mlpx.config.settings import changed, from_tree, to_flat, to_tree
from mlpx.data.encoder import Encoder
from mlpx.data.prepare import divide
from mlpx.data.rows import Rows, Source
from mlpx.data.sources import load_source
from mlpx.errors import UsageError, listed
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import RunRecord

# What may change in a run that goes on: how long it trains, and where.
RESUMABLE = ("trainer.epochs", "trainer.patience", *DEVICE_KEYS, *PATH_KEYS)


def anchored(config: Config, directory: str | Path) -> Config:
    """Make paths that were typed in `directory` work from here."""
    if Path(directory) == Path.cwd():
        return config
    flat = to_flat(config)
    there = {key: Path(directory, flat[key]) for key in PATH_KEYS if flat[key]}
    return changed(config, {key: str(path) for key, path in there.items() if path.exists()})


def earlier_config(folder: RunFolder, *, as_edited: bool = False) -> Config:
    record = folder.record()
    config = folder.read_config() if as_edited else from_tree(record["config"])
    config = anchored(config, record["directory"])
    # Data that came from Python lies in the run's folder, and moves with it.
    path = Path(config.dataset.path or ".")
    if not path.exists() and (folder.path / path.name).is_file():
        return changed(config, {"dataset.path": str(folder.path / path.name)})
    return config


def read_encoder(folder: RunFolder) -> Encoder:
    with files.reading(folder.encoder, KeyError, TypeError):
        return Encoder.from_json(files.read_json(folder.encoder))


def earlier_encoder(folder: RunFolder, source: Source) -> Encoder:
    """The one that a checkpoint was trained with. Another version of mlpx might fit another."""
    check_same_data(folder, folder.record(), source.fingerprint)
    return read_encoder(folder)


def find_data_again(folder: RunFolder, config: Config) -> None:
    """Check that `config` names a finished run's data, and note where that now is."""
    record, source = folder.record(), load_source(config.dataset, config.task.name)
    check_same_data(folder, record, source.fingerprint)
    if config.dataset != earlier_config(folder).dataset:
        record |= {"config": to_tree(config), "directory": str(Path.cwd())}
        record["data"]["path"] = source.path
        with folder.locked():
            folder.write_record(record)
            folder.write_config(config)


def check_same_data(folder: RunFolder, record: RunRecord, fingerprint: str) -> None:
    data = record["data"]
    if fingerprint != data["fingerprint"]:
        raise UsageError(
            f"the data has changed since {folder.path} was trained on "
            f"{data['path'] or data['name']}.",
            f"Put the old data back, or train on the new: mlpx train --from {folder.path}",
        )


def check_same_config(path: Path, before: Config, now: Config) -> None:
    old, new = to_flat(before), to_flat(now)
    # The fingerprint stands in for the paths.
    differences = [f"{k} was {old[k]}" for k in old if old[k] != new[k] and k not in PATH_KEYS]
    if differences:
        raise UsageError(
            f"{path} was started with other settings: {listed(differences, 5)}.",
            f"Choose another folder, or continue it as it was: mlpx resume {path}",
        )


def own_rows(folder: RunFolder) -> dict[str, tuple[Rows, np.ndarray]]:
    """Load a run's data again, and find each part's rows in it."""
    record = folder.record()
    config = earlier_config(folder)
    source = load_source(config.dataset, config.task.name)
    check_same_data(folder, record, source.fingerprint)
    return divide(source, config)[2]
