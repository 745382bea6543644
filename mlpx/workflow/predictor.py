"""A trained model: encoder, networks and task. It is the only way from raw rows to answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import Flat, changed, from_tree
from mlpx.data.encoder import Encoder
from mlpx.data.features import Oddities
from mlpx.data.rows import Rows
from mlpx.errors import UsageError
from mlpx.learn.decision import Decision
from mlpx.learn.devices import Devices, find_devices
from mlpx.learn.estimator import Estimator, chunks
from mlpx.learn.metrics import Answers
from mlpx.learn.network import Weights
from mlpx.learn.state import Program
from mlpx.runs.folder import RunFolder
from mlpx.workflow.checkpoints import load_best
from mlpx.workflow.earlier import read_encoder
from mlpx.workflow.plan import program_of
from mlpx.workflow.scoring import Judge

# How one file was saved says nothing about the next, whose form is detected afresh.
ONE_FILE_ONLY = {"header": None, "skip_rows": None, "decimal": None, "date_order": None}


@dataclass(frozen=True)
class Predictor:
    config: Config
    encoder: Encoder
    members: list[Weights]
    judge: Judge
    devices: Devices

    @classmethod
    def open(cls, folder: RunFolder) -> "Predictor":
        record = folder.record()
        if record["status"] == "diverged":
            raise UsageError(f"{folder.path} has no model: {record['error']}")
        config, encoder = from_tree(record["config"]), read_encoder(folder)
        program = program_of(config, encoder)
        judge = Judge.before_fitting(encoder.targets, program.objective, config.task)
        if record["decision"]:
            judge = replace(judge, decision=Decision(**record["decision"]))
        devices = find_devices(config.trainer.device, moved=True)
        return cls(config, encoder, load_best(folder, program.architecture), judge, devices)

    @cached_property
    def program(self) -> Program:
        return program_of(self.config, self.encoder)

    def reading(self, changes: Flat | None = None) -> DatasetConfig:
        """The settings by which new files are read."""
        forgotten: dict[str, Any] = {f"dataset.{key}": v for key, v in ONE_FILE_ONLY.items()}
        if self.config.dataset.separator in (",", ";", "|", "tab"):
            forgotten["dataset.separator"] = None
        return changed(self.config, forgotten | (changes or {})).dataset

    def estimates(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if not len(numbers):
            return np.empty((0, len(self.encoder.targets.classes or self.encoder.targets.names)))
        estimator = Estimator(self.program.architecture, self.program.objective, self.devices)
        each = [
            estimator(weights, chunks(numbers, codes), len(numbers)) for weights in self._placed
        ]
        return self.program.objective.combine(each)

    def answer(self, rows: Rows, index: np.ndarray, odd: Oddities) -> Answers:
        return self.judge.answers(self.estimates(*self.encoder.features(rows, index, odd)))

    @cached_property
    def _placed(self) -> list[Weights]:
        return self.devices.put(self.members)
