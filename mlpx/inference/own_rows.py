"""Finds a run's own rows in its data, by what its folder stores. Nothing is guessed again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.config.settings import changed, own_code
from mlpx.data.dataset import Source
from mlpx.data.encoder import Encoder
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.load import load_source
from mlpx.data.rows import Rows, scorable
from mlpx.data.split.groups import Holdout, Scheme
from mlpx.data.split.split import Partition, stored_partition
from mlpx.errors import UsageError
from mlpx.inference.predictor import read_encoder
from mlpx.plugins import check_trust
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.migrate_rows import keyed_learnt, old_holdout, old_layout, old_partition
from mlpx.tasks import Task
from mlpx.warnings import Oddities


@dataclass(frozen=True)
class OwnRows:
    """A run's data as it was trained on."""

    folder: RunFolder
    config: Config
    encoder: Encoder
    task: Task
    source: Source

    @classmethod
    def read(
        cls, folder: RunFolder, config: Config, load: Callable[..., Source] = load_source
    ) -> "OwnRows":
        """`config` says where the data now is. `load` has the arguments of `load_source`."""
        encoder, task = read_encoder(folder, config)
        if encoder.layout and not encoder.layout.extents:
            encoder = replace(encoder, layout=old_layout(folder, config.dataset, encoder, task))
        source = load(config.dataset, task.target_kind, encoder.layout, folder.check_data)
        source = source.without_targets_at(folder.record()["data"]["outlier_lines"])
        return cls(folder, config, encoder, task, source)

    @classmethod
    def open(cls, folder: RunFolder, trust_code: bool) -> "OwnRows":
        config = folder.trained_config()
        check_trust(folder.path, own_code(config, ["dataset.loader"]), trust_code)
        return cls.read(folder, config)

    def holdout(self) -> Holdout:
        data = self.folder.record()["data"]
        if "migrated" in data:
            return old_holdout(self.folder, self.source)
        return Holdout.of(self.source, Scheme(**data["scheme"]))

    def split(self) -> Partition:
        given = self.source, self.holdout()
        if not self.folder.split.exists() and "migrated" in self.folder.record()["data"]:
            return old_partition(self.folder, *given, self.task, self.config)
        with files.reading(self.folder.split, KeyError, IndexError):
            arrays = files.read_arrays(self.folder.split)
            return stored_partition(arrays, *given, self.task.strata, self.config)

    def test_rows(self) -> tuple[Rows, np.ndarray]:
        """The file that has the test rows, and their places in it."""
        if self.folder.split.exists() or not self.folder.predictions.exists():
            return self.split().parts["test"]
        places = files.read_arrays(self.folder.predictions)["test/row"]
        return self.source.test or self.source.rows, places


def read_learnt(folder: RunFolder) -> Learnt:
    with files.reading(folder.learnt, KeyError):
        arrays = files.read_arrays(folder.learnt)
        return Learnt.from_arrays(arrays if "key_name" in arrays else keyed_learnt(arrays))


def learnt_rows(folder: RunFolder, trust_code: bool, other_path: str | None) -> Learnt:
    """Without hashes under this user's key, they are made from the data, if that is at hand.

    It may be where it was, or at `other_path`.
    """
    known = Learnt(unknown=folder.record()["learnt_rows"])
    if folder.learnt.exists() and not (known := read_learnt(folder)).needs_hashing:
        return known
    config = folder.trained_config()
    for path in dict.fromkeys([config.dataset.path, other_path or config.dataset.path]):
        with suppress(UsageError):
            check_trust(folder.path, own_code(config, ["dataset.loader"]), trust_code)
            own = OwnRows.read(folder, changed(config, {"dataset.path": path}))
            rows, places = own.source.rows, np.flatnonzero(known.in_file)
            if not len(places):
                places = scorable(rows, own.split().subset.index)
                known = Learnt(in_file=np.zeros(rows.count, bool))
            features = own.encoder.features(rows, places, Oddities(), own.source.store)
            return known.adding(*features, places)
    return known
