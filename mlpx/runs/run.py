"""A run as its folder holds it. Everything that reads a run opens it here."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import SETTINGS, Flat, changed, from_tree, keys_of, user_code
from mlpx.config.stages import Stage
from mlpx.config.variants import variant_configs
from mlpx.data.dataset import Dataset, Scheme
from mlpx.data.encoder.arrays import ArrayEncoder
from mlpx.data.encoder.base import Encoder
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import load_dataset
from mlpx.data.rows import Rows
from mlpx.data.split.split import Split
from mlpx.data.summary import Summary
from mlpx.plugins import check_trust
from mlpx.records import Part
from mlpx.runs import files, migrations
from mlpx.runs.folder import RunFolder
from mlpx.runs.rescore import arrays_of_part, rescore
from mlpx.tasks import TASKS, Task
from mlpx.tasks.base import decision_settings
from mlpx.tasks.decision import Classification
from mlpx.tasks.metrics import Predictions


class HeldOut(NamedTuple):
    """The predictions that a run stored for its test rows or its validation rows."""

    part: Part
    rows: np.ndarray  # Their numbers in their file.
    predictions: Predictions
    folds: np.ndarray | None  # If they are training rows, the fold that held out each.


class Run:
    """A stored run. Files but the record are read when needed. No user's code is imported."""

    def __init__(self, folder: RunFolder, overrides: Flat) -> None:
        self.folder, self.record, self._overrides = folder, folder.record(), overrides

    @classmethod
    def open(cls, folder: RunFolder, overrides: Flat | None = None) -> "Run":
        """Open a run. `overrides` may say how to read new files, or give a threshold or costs.

        The record and the stored predictions then follow the new decision rule. Nothing is written.
        """
        run = cls(folder, overrides or {})
        if decision_settings(overrides or {}):
            before, run.task = run.task.decision, run.task.with_decision_overrides(overrides or {})
            if isinstance(run.task, Classification) and run.task.decision != before:
                rescore(run.record, run.predictions, run.task)
        return run

    @cached_property
    def config(self) -> Config:
        return from_tree(self.record["config"])

    @cached_property
    def encoder(self) -> Encoder:
        stored = self._encoder_json
        with files.reading(self.folder.encoder, KeyError, TypeError):
            return (TableEncoder if stored["layout"] else ArrayEncoder).from_json(stored)

    @cached_property
    def training_task(self) -> Task:
        """The task as it was fitted to the training targets, before any calibration."""
        with files.reading(self.folder.encoder, KeyError, TypeError):
            stored = self._encoder_json["targets"]
            return TASKS[stored["task"]].from_json(stored, self.config.task)

    @cached_property
    def task(self) -> Task:
        return self.training_task.with_decision(self.record["decision"])

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """Every network's kept weights, by names such as 0/params/output.bias."""
        return migrations.checkpoint(files.read_arrays(self.folder.best))

    @cached_property
    def hidden_widths(self) -> dict[str, list[int]]:
        """The widths of each variant's hidden layers, which may have followed the row count."""
        return {each["name"]: each["widths"][1:-1] for each in self.record["model"]["kinds"]}

    @cached_property
    def network_numbers(self) -> list[list[range]]:
        """For each variant and each fold, the numbers of its networks in a checkpoint."""
        model, configs = self.record["model"], variant_configs(self.config)
        numbers, end = [], 0
        for variant in model["kinds"]:
            members = configs[variant["name"]].model.members
            start, end = end, end + model["folds"] * members
            numbers.append([range(first, first + members) for first in range(start, end, members)])
        return numbers

    @cached_property
    def predictions(self) -> dict[str, np.ndarray]:
        return self.folder.stored_predictions(self.record)

    @cached_property
    def summary(self) -> Summary | None:
        if not self.folder.summary.exists():
            return None
        with files.reading(self.folder.summary, KeyError, TypeError):
            return Summary.from_json(files.read_json(self.folder.summary))

    @property
    def reading(self) -> DatasetConfig:
        """The settings for reading a new file. Those that can be detected are detected again."""
        forgotten: Flat = {
            key: None for key, setting in SETTINGS.items() if setting.marks.get("detected")
        }
        if self.config.dataset.separator in (",", ";", "|", "tab"):
            forgotten["dataset.separator"] = None
        given = {
            key: value
            for key, value in self._overrides.items()
            if key not in keys_of(Stage.DECISION)
        }
        return changed(self.config, forgotten | given).dataset

    def held_out(self) -> HeldOut | None:
        """Return a finished run's predictions for its test rows, or else its validation rows."""
        record = self.record
        part: Part = "test" if record["test"] else "validation"
        if record["status"] != "finished" or not record[part] or not self.predictions:
            return None
        arrays = arrays_of_part(self.predictions, part)
        predictions = TASKS[record["task"]].from_stored(arrays, record)
        return HeldOut(part, arrays["row"], predictions, arrays.get("fold"))

    def load_data(self, config: Config, load: Callable[..., Dataset] = load_dataset) -> Dataset:
        """Read the run's own data as it was read for training. Nothing is guessed again.

        `config` says where the data is now. `load` has the arguments of `load_dataset`.
        """
        # Predicting never needs these, and starts sooner without them.
        from mlpx.data.split.groups import with_scheme
        from mlpx.runs.migrate_rows import old_schema, old_scheme

        data, encoder, task, schema = self.record["data"], self.encoder, self.training_task, None
        if isinstance(encoder, TableEncoder) and not (schema := encoder.schema).extents:
            schema = old_schema(self.folder, config.dataset, encoder, task)
            self.encoder = replace(encoder, schema=schema)
        dataset = load(config.dataset, task.target_type, schema, self.folder.check_data)
        dataset, scheme = dataset.without_outliers(data["outlier_lines"]), Scheme(**data["scheme"])
        return with_scheme(dataset, old_scheme(dataset, scheme) if "migrated" in data else scheme)

    def load_trusted_data(self, trust_code: bool) -> Dataset:
        config = self.folder.trained_config()
        check_trust(self.folder.path, user_code(config, ["dataset.loader"]), trust_code)
        return self.load_data(config)

    def split(self, dataset: Dataset) -> Split:
        """Return the stored split. `dataset` is the result of `load_data`."""
        if not self.folder.split.exists() and "migrated" in self.record["data"]:
            from mlpx.runs.migrate_rows import old_split

            return old_split(self.folder, dataset, self.training_task, self.config)
        with files.reading(self.folder.split, KeyError, IndexError):
            return Split.from_arrays(files.read_arrays(self.folder.split))

    def rows_of(self, dataset: Dataset, part: str) -> tuple[Rows, np.ndarray]:
        """Return a part's file, and its rows there. Training rows have the labels that they had."""
        from mlpx.data.split.subsets import with_label_noise

        split = self.split(dataset)
        if part != "train":
            return dataset.rows_of(part), getattr(split, part)
        noisy = with_label_noise(dataset, split, self.task.strata, self.config.dataset)
        return noisy.training_rows, split.subset

    @cached_property
    def _encoder_json(self) -> dict[str, Any]:
        with files.reading(self.folder.encoder, KeyError, TypeError):
            return migrations.encoder(files.read_json(self.folder.encoder), self.record)
