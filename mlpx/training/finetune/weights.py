"""The run that `model.init_from` names: what it holds, and which settings fit its weights."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from mlpx.compare.ranking import named_run
from mlpx.config.schema import Config, ModelConfig
from mlpx.config.settings import from_tree
from mlpx.config.variants import kind_configs
from mlpx.data.encoder import Encoder
from mlpx.errors import UsageError, listed
from mlpx.inference.predictor import read_encoder
from mlpx.runs import files, migrations
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import HELD_OUT, RunRecord
from mlpx.tasks import Task

# The model's settings that decide what its weights mean. The others only steer training.
SHAPING = (
    "hidden", "block", "activation", "norm", "bias", "standardise", "smooth_clip", "input_scale",
    "bins", "number_embedding", "one_hot_limit", "category_embedding",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Earlier:
    """A run to start from. Opening it imports no code that it names."""

    folder: RunFolder
    record: RunRecord
    config: Config
    encoder: Encoder
    task: Task
    arrays: dict[str, np.ndarray]  # Its delivered weights, as in 0/params/output.bias.

    @classmethod
    def open(cls, name: str) -> "Earlier":
        with blaming(name):
            folder = named_run(name)
            record = folder.record()
            if not folder.best.exists():
                raise UsageError(f"the run has no trained weights: it is {record['status']}.")
            config = from_tree(record["config"])
            arrays = migrations.checkpoint(files.read_arrays(folder.best))
            return cls(folder, record, config, *read_encoder(folder, config), arrays)

    @functools.cached_property
    def kinds(self) -> dict[str, Config]:
        """Those that it trained, which depends on how many rows it had."""
        configs = kind_configs(self.config)
        return {kind["name"]: configs[kind["name"]] for kind in self.record["model"]["kinds"]}

    def network(
        self, name: str, without: tuple[str, ...], fold: int, member: int
    ) -> dict[str, np.ndarray]:
        """A network's arrays, as in params/output.bias. Its members are used in turn."""
        model, first, starts = self.record["model"], 0, {}
        for kind in model["kinds"]:
            starts[kind["name"], tuple(kind["without"])] = first
            first += model["folds"] * self.kinds[kind["name"]].model.members
        members = self.kinds[name].model.members
        number = starts.get((name, without), starts[name, ()]) + fold * members + member % members
        prefix = f"{number}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def holding_folds(self, rows: int) -> np.ndarray:
        """For each row of its main file, the fold whose networks never learnt it, or else -1."""
        folds = np.full(rows, -1)
        if self.record["status"] == "finished" and self.folder.predictions.exists():
            arrays = files.read_arrays(self.folder.predictions)
            for part in (part for part in HELD_OUT if f"{part}/fold" in arrays):
                folds[arrays[f"{part}/row"]] = arrays[f"{part}/fold"]
        return folds

    def check_fit(self, config: Config) -> None:
        """Refuse, by name, a setting under which the weights would mean something else."""
        configs, before = kind_configs(config), self.config
        shared = [name for name in configs if name in self.kinds]
        with blaming(config.model.init_from):
            if not shared or configs.keys() - kind_configs(before).keys():
                had = f"the kinds {listed(self.kinds)}" if before.model.kinds else "no kinds"
                raise UsageError(
                    f"model.kinds does not fit its weights: the run has {had}.",
                    "Leave model= and model.kinds out, and the run's own are taken.",
                )
            for name in shared:
                _check_shape(configs[name].model, self.kinds[name].model)
            if config.dataset.scaling not in ("auto", before.dataset.scaling):
                raise _misfit("dataset.scaling", config.dataset.scaling, before.dataset.scaling)


@dataclass(frozen=True)
class Start:
    """Which of an earlier run's weights a new run's networks begin with."""

    earlier: Earlier
    folds: list[int]  # For each of the new run's folds, the earlier one that it starts from.
    keeps_head: bool


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Name the setting in a refusal. A plain UsageError also tells a sweep to start no trial."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"model.init_from={name}: {error}") from None


def _check_shape(now: ModelConfig, before: ModelConfig) -> None:
    for key in SHAPING:
        new, old = getattr(now, key), getattr(before, key)
        if now.per_layer(new) != before.per_layer(old) if key == "activation" else new != old:
            raise _misfit(f"model.{key}", new, old)


def _misfit(key: str, new: object, old: object) -> UsageError:
    now, then = (json.dumps(value, separators=(",", ":")).replace('"', "") for value in (new, old))
    return UsageError(
        f"{key}={now} does not fit its weights, which were learnt with {key}={then}.",
        f"Leave {key} out, or start afresh without model.init_from.",
    )
