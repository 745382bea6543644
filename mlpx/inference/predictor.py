"""A trained model: encoder, networks and task. It is the only way from raw rows to answers."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import Flat, changed, from_tree, own_code
from mlpx.config.variants import kind_configs
from mlpx.data.encoder import Encoder
from mlpx.errors import UsageError, counted
from mlpx.inference.variants import NETWORK_CODE, ByNetwork, TrainedKind
from mlpx.machine import cores
from mlpx.plugins import check_trust, find_part
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.tasks import TASKS, Task
from mlpx.tasks.base import Estimates

if TYPE_CHECKING:
    from mlpx.nn.network import Ensemble, Network

# How one file was saved says nothing about the next, whose form is detected afresh.
ONE_FILE_ONLY = dict.fromkeys(("header", "skip_rows", "units_rows", "decimal", "date_order"))
BLOCK_ROWS = 512  # So many rows' values stay in the processor's cache.


@dataclass(frozen=True)
class Predictor:
    """What a run delivers. It pickles, and needs its folder no more."""

    config: Config
    encoder: Encoder
    task: Task
    kinds: list[TrainedKind]

    @classmethod
    def open(
        cls,
        folder: RunFolder,
        trust_code: bool = False,
        *,
        fold: int | None = None,
        before_jax: Callable[[], None] = lambda: None,
    ) -> "Predictor":
        """With `fold`, it has only the networks that never saw that fold's rows.

        `before_jax` is called if answers need JAX, as they do when a part is the user's own.
        """
        record = folder.record()
        if record["status"] == "diverged" and not folder.best.exists():
            raise UsageError(f"{folder.path} has no model: {record['error']}")
        config = from_tree(record["config"])
        if parts := own_code(config, NETWORK_CODE):
            check_trust(folder.path, parts, trust_code)
            before_jax()
        encoder, task = read_encoder(folder, config)
        if not folder.best.exists():
            raise UsageError(f"{folder.best} is missing, so the run has no trained weights.")
        model, configs = record["model"], kind_configs(config)
        kinds = [
            TrainedKind(kind["name"], configs[kind["name"]], encoder, task, kind["share"], [])
            for kind in model["kinds"]
        ]
        _read_networks(
            folder, kinds, model["folds"], model["delivered_folds"] if fold is None else [fold]
        )
        delivered = [kind for kind in kinds if kind.share]
        return cls(config, encoder, task.with_decision(record["decision"]), delivered)

    @property
    def shares(self) -> np.ndarray:
        """Of each network in turn."""
        return np.array([k.share / len(k.arrays) for k in self.kinds for _ in k.arrays])

    def network(self) -> "Network | Ensemble":
        from mlpx.nn.network import Ensemble

        networks = [module for kind in self.kinds for module in kind.modules()]
        shares = self.shares.tolist()
        return networks[0] if len(networks) == 1 else Ensemble(networks, shares, self.task.combine)

    def reading(self, changes: Flat | None = None) -> DatasetConfig:
        """The settings by which new files are read."""
        forgotten: dict[str, Any] = {f"dataset.{key}": v for key, v in ONE_FILE_ONLY.items()}
        if self.config.dataset.separator in (",", ";", "|", "tab"):
            forgotten["dataset.separator"] = None
        return changed(self.config, forgotten | (changes or {})).dataset

    def deciding(self, changes: Flat) -> "Predictor":
        """With the threshold or the costs that `changes` gives, if it gives any."""
        return replace(self, task=self.task.deciding(changes))

    def row_estimates(self, numbers: np.ndarray, codes: np.ndarray) -> Estimates:
        """Without compiling, and with the same bits for a row whatever its neighbours."""
        return _by_block(lambda *b: self._blend([k.run(*b) for k in self.kinds]), numbers, codes)

    def estimates(self, numbers: np.ndarray, codes: np.ndarray) -> Estimates:
        """By the compiled pass that scored the run, which is the quicker for very many rows."""
        return self._blend([kind.run_compiled(numbers, codes) for kind in self.kinds])

    def features(
        self, numbers: np.ndarray, codes: np.ndarray, layer: int | None = None
    ) -> Float[np.ndarray, "rows units"]:
        """A hidden layer's values, by default the last's. An ensemble's stand side by side."""
        depths = [len(kind.config.model.hidden) for kind in self.kinds]
        if not min(depths):
            raise UsageError("the model has a network with no hidden layer, so it has no features.")
        if layer is not None and layer not in range(1, min(depths) + 1):
            has = "the model has" if len(set(depths)) == 1 else "its shallowest network has"
            raise UsageError(
                f"layer must be from 1 to {min(depths)}, not {layer!r}: {has} "
                f"{counted(min(depths), 'hidden layer')}."
            )

        def side_by_side(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
            kinds = zip(self.kinds, depths, strict=True)
            each = [one for k, last in kinds for one in k.run(numbers, codes, int(layer or last))]
            return np.concatenate(each, axis=1, dtype=np.float32)

        return _by_block(side_by_side, numbers, codes)

    def _blend(self, kinds: list[ByNetwork]) -> Estimates:
        if kinds[0][0].size == 1:  # NumPy would sum a lone number's networks in another order.
            return self._blend([networks.repeat(2, axis=1) for networks in kinds])[:1]
        each = np.array([self.task.combine(networks) for networks in kinds])
        return self.task.combine(each, np.array([kind.share for kind in self.kinds]))


def _by_block(run: Callable[..., np.ndarray], numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`run` on a block of rows at a time, on every core."""
    if len(numbers) <= BLOCK_ROWS:
        return run(numbers, codes)
    cuts = range(BLOCK_ROWS, len(numbers), BLOCK_ROWS)
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate([*pool.map(run, np.split(numbers, cuts), np.split(codes, cuts))])


def _read_networks(
    folder: RunFolder, kinds: list[TrainedKind], folds: int, delivered: list[int]
) -> None:
    """Fill the kinds' arrays. A checkpoint numbers its networks by kind, fold and member."""
    networks = [
        (kind, fold, shapes)
        for kind, shapes in ((kind, kind.shapes()) for kind in kinds)
        for fold in range(folds)
        for _ in range(kind.config.model.members)
    ]
    needed = {
        f"{n}/{name}": np.broadcast_to(0, shape)
        for n, (_, _, shapes) in enumerate(networks)
        for name, shape in shapes.items()
    }
    stored = dict(zip(needed, folder.read_checkpoint(folder.best, needed), strict=True))
    for n, (kind, fold, shapes) in enumerate(networks):
        if fold in delivered:
            kind.arrays.append({name: stored[f"{n}/{name}"] for name in shapes})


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
        import jax.numpy as jnp

        return self.function(jnp.asarray(estimates), jnp.asarray(targets))


def with_loss(task: Task) -> Task:
    """The task, with the user's own loss imported if its settings name one."""
    if task.config.loss is None or task.config.loss in task.losses:
        return task
    return replace(task, own_loss=OwnLoss(find_part("task.loss", task.config.loss, task.losses)))
