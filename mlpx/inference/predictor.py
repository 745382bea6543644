"""A trained model: encoder, networks and task. It is the only way from raw rows to answers."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import own_code
from mlpx.config.variants import kind_configs
from mlpx.console import typed
from mlpx.data.encoder.base import Encoder
from mlpx.data.summary import Summary
from mlpx.errors import UsageError, counted
from mlpx.inference.conformal import Errors
from mlpx.inference.variants import NETWORK_CODE, ByNetwork, TrainedKind
from mlpx.machine import cores
from mlpx.plugins import check_trust
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run
from mlpx.tasks import Task
from mlpx.tasks.base import Estimates

if TYPE_CHECKING:
    from mlpx.nn.backends.flax import Ensemble
    from mlpx.nn.network import Network

BLOCK_ROWS = 512  # So many rows' values stay in the processor's cache.


@dataclass(frozen=True)
class Predictor:
    """What a run delivers. It pickles, and needs its folder no more."""

    config: Config
    encoder: Encoder
    task: Task
    kinds: list[TrainedKind]
    reading: DatasetConfig  # The settings by which new files are read.
    path: Path
    finished: bool
    summary: Summary | None  # Of the training rows.
    errors: Errors | None  # On held-out rows, for conformal intervals.

    @classmethod
    def of(
        cls,
        run: Run,
        trust_code: bool = False,
        *,
        fold: int | None = None,
        before_jax: Callable[[], None] = lambda: None,
    ) -> "Predictor":
        """With `fold`, it has only the networks that never saw that fold's rows.

        `before_jax` is called if predicting needs JAX, as it does when a part is the user's own.
        """
        folder, record, model = run.folder, run.record, run.record["model"]
        if record["status"] == "diverged" and not folder.best.exists():
            raise UsageError(f"{folder.path} has no model: {record['error']}")
        if parts := own_code(run.config, NETWORK_CODE):
            check_trust(folder.path, parts, trust_code)
            before_jax()
        encoder, task, configs = run.encoder, run.task, kind_configs(run.config)
        if not folder.best.exists():
            raise UsageError(f"{folder.best} is missing, so the run has no trained weights.")
        kinds = [
            TrainedKind(kind["name"], configs[kind["name"]], encoder, task, kind["share"], [])
            for kind in model["kinds"]
        ]
        folds = model["delivered_folds"] if fold is None else [fold]
        _read_networks(folder, kinds, model["folds"], folds)
        finished = record["status"] == "finished"
        errors = Errors.from_arrays(run.predictions) if finished else None
        parts_of_model = run.config, encoder, task, [kind for kind in kinds if kind.share]
        return cls(*parts_of_model, run.reading, folder.path, finished, run.summary, errors)

    def needed_summary(self, purpose: str) -> Summary:
        if self.summary is None:
            raise self._lacks(f"summary of its training rows, which {purpose} needs")
        return self.summary

    def needed_errors(self) -> Errors:
        if not self.task.has_intervals:
            raise UsageError(f"task={self.task.name} gives its own bounds, and takes no interval.")
        if not self.finished:
            raise UsageError(
                f"{self.path} is not finished, and intervals need its final errors.",
                f"To finish it: mlpx resume {typed(self.path)}",
            )
        if self.errors is None:
            raise self._lacks("held-out errors, which intervals need")
        return self.errors

    def _lacks(self, what: str) -> UsageError:
        return UsageError(
            f"{self.path} is too old, or incomplete: it has no {what}.",
            f"Train it again: mlpx train --from {typed(self.path)}",
        )

    @property
    def shares(self) -> np.ndarray:
        """Of each network in turn."""
        return np.array([k.share / len(k.arrays) for k in self.kinds for _ in k.arrays])

    def network(self) -> "Network | Ensemble":
        from mlpx.nn.backends.flax import Ensemble

        networks = [module for kind in self.kinds for module in kind.modules()]
        shares = self.shares.tolist()
        return networks[0] if len(networks) == 1 else Ensemble(networks, shares, self.task.combine)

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
