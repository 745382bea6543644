"""A trained model: encoder, networks and task. It is the only way from raw rows to answers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlpx.config.kinds import kind_configs
from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import Flat, changed, from_tree, own_code
from mlpx.data.encoder import Encoder
from mlpx.data.rows import Rows
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.forward import estimates_of
from mlpx.errors import UsageError
from mlpx.model.architecture import Architecture
from mlpx.model.inputs import Widths
from mlpx.model.network import Ensemble, Network
from mlpx.model.weights import Weights, named_arrays
from mlpx.storage import files
from mlpx.storage.folder import RunFolder
from mlpx.tasks import TASKS, Task
from mlpx.tasks.metrics import Answers
from mlpx.user_code import check_trust, find_part
from mlpx.warnings import Oddities

# How one file was saved says nothing about the next, whose form is detected afresh.
ONE_FILE_ONLY = {"header": None, "skip_rows": None, "decimal": None, "date_order": None}
NETWORK_CODE = ("model.block", "model.activation")  # The only parts that answers depend on.


class TrainedKind(NamedTuple):
    """The delivered networks of one kind, and how much their mean counts."""

    architecture: Architecture
    networks: list[Weights]
    share: float


@dataclass(frozen=True)
class Predictor:
    """What a run delivers."""

    config: Config
    encoder: Encoder
    task: Task
    kinds: list[TrainedKind]
    devices: Devices

    @classmethod
    def open(
        cls, folder: RunFolder, trust_code: bool = False, *, fold: int | None = None
    ) -> "Predictor":
        """With `fold`, it has only the networks that never saw that fold's rows."""
        record = folder.record()
        if record["status"] == "diverged":
            raise UsageError(f"{folder.path} has no model: {record['error']}")
        config = from_tree(record["config"])
        check_trust(folder.path, own_code(config, NETWORK_CODE), trust_code)
        encoder, task = read_encoder(folder, config)
        if not folder.best.exists():
            raise UsageError(f"{folder.best} is missing, so the run has no trained weights.")
        model, configs = record["model"], kind_configs(config)
        architectures = [architecture_of(configs[k["name"]], encoder, task) for k in model["kinds"]]
        sizes = [configs[kind["name"]].model.members for kind in model["kinds"]]
        shapes = [
            a.shapes()
            for a, n in zip(architectures, sizes, strict=True)
            for _ in range(model["folds"] * n)
        ]
        arrays = folder.read_checkpoint(folder.best, named_arrays(shapes))
        stored, kinds = iter(jax.tree.unflatten(jax.tree.structure(shapes), arrays)), []
        for kind, architecture, size in zip(model["kinds"], architectures, sizes, strict=True):
            by_fold = [list(islice(stored, size)) for _ in range(model["folds"])]
            folds = model["delivered_folds"] if fold is None else [fold]
            if kind["share"]:
                networks = [weights for each in folds for weights in by_fold[each]]
                kinds.append(TrainedKind(architecture, networks, kind["share"]))
        devices = find_devices(config.trainer.device, moved=True)
        return cls(config, encoder, task.with_decision(record["decision"]), kinds, devices)

    @property
    def shares(self) -> np.ndarray:
        """Of each network in turn."""
        return np.array([k.share / len(k.networks) for k in self.kinds for _ in k.networks])

    def network(self) -> Network | Ensemble:
        """A module of its own for each call, so that changing it changes no answer."""
        networks = [
            replace(kind.architecture, precision="float32").network(jax.device_put(weights))
            for kind in self.kinds
            for weights in kind.networks
        ]
        shares = self.shares.tolist()
        return networks[0] if len(networks) == 1 else Ensemble(networks, shares, self.task.combine)

    def reading(self, changes: Flat | None = None) -> DatasetConfig:
        """The settings by which new files are read."""
        forgotten: dict[str, Any] = {f"dataset.{key}": v for key, v in ONE_FILE_ONLY.items()}
        if self.config.dataset.separator in (",", ";", "|", "tab"):
            forgotten["dataset.separator"] = None
        return changed(self.config, forgotten | (changes or {})).dataset

    def estimates(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        each = [
            self.task.combine(estimates_of(kind.architecture, placed, numbers, codes, self.devices))
            for kind, placed in zip(self.kinds, self._placed, strict=True)
        ]
        return self.task.combine(np.stack(each), np.array([kind.share for kind in self.kinds]))

    def answer(self, rows: Rows, index: np.ndarray, odd: Oddities) -> Answers:
        return self.task.answers(self.estimates(*self.encoder.features(rows, index, odd)))

    @cached_property
    def _placed(self) -> list[list[Weights]]:
        return self.devices.put([kind.networks for kind in self.kinds])


def architecture_of(
    config: Config, encoder: Encoder, task: Task, without: Collection[str] = ()
) -> Architecture:
    """The network sees nothing of the columns in `without`."""
    inputs: Any = encoder.inputs
    groups = (inputs.numbers, inputs.categories) if without else ((), ())
    hidden = (tuple(n for n, each in enumerate(g) if each.column in without) for g in groups)
    return Architecture.of(config, Widths(*encoder.inputs.widths, task.width, *hidden), task.output)


def read_encoder(folder: RunFolder, config: Config) -> tuple[Encoder, Task]:
    """What encoder.json holds: how the features are encoded, and how the targets are."""
    stored = folder.read_encoder()
    with files.reading(folder.encoder, KeyError, TypeError):
        targets = stored["targets"]
        return Encoder.from_json(stored), TASKS[targets["task"]].from_json(targets, config.task)


@dataclass(frozen=True)
class OwnLoss:
    """A loss of the user's. It always gets JAX arrays, though scoring has NumPy's."""

    function: Callable[[Any, Any], Any]

    def __call__(self, estimates: Any, targets: Any) -> Any:
        return self.function(jnp.asarray(estimates), jnp.asarray(targets))


def with_loss(task: Task) -> Task:
    """The task, with the user's own loss imported if its settings name one."""
    if task.config.loss is None or task.config.loss in task.losses:
        return task
    return replace(task, own_loss=OwnLoss(find_part("task.loss", task.config.loss, task.losses)))
