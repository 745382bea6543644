"""A trained model: encoder, networks and task. Every prediction goes through it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config, DatasetConfig
from mlpx.config.settings import user_code
from mlpx.config.variants import variant_configs, with_hidden
from mlpx.console import typed, warn
from mlpx.data.encoder.base import Encoder
from mlpx.data.summary import Summary
from mlpx.errors import UsageError, counted, listed
from mlpx.inference.conformal import ConformalScores
from mlpx.inference.variants import NETWORK_CODE, ByNetwork, TrainedVariant
from mlpx.machine import cores
from mlpx.plugins import check_trust
from mlpx.runs.run import Run
from mlpx.runs.user_modules import changed_modules, code_hashes
from mlpx.tasks import Task
from mlpx.tasks.base import Outputs

if TYPE_CHECKING:
    from mlpx.nn.backends.flax import Ensemble
    from mlpx.nn.network import Network

BLOCK_ROWS = 512  # This many rows' activations fit in the processor's cache.


@dataclass(frozen=True)
class Predictor:
    """A run's final model. It can be pickled, and does not need its folder."""

    config: Config
    encoder: Encoder
    task: Task
    variants: list[TrainedVariant]
    reading: DatasetConfig  # The settings by which new files are read.
    path: Path
    finished: bool
    summary: Summary | None  # The summary of the training rows.
    conformal_scores: ConformalScores | None  # From held-out rows, for prediction intervals.
    unscored: str = ""  # What its weights are, if they are not those that the run scored.

    @classmethod
    def of(
        cls,
        run: Run,
        trust_code: bool = False,
        *,
        fold: int | None = None,
        before_jax: Callable[[], None] = lambda: None,
    ) -> "Predictor":
        """Load a run's model. With `fold`, load only the networks that held out that fold.

        `before_jax` is called if predicting needs JAX, as it does when a part is the user's own.
        """
        folder, record, model = run.folder, run.record, run.record["model"]
        if record["status"] == "diverged" and not folder.best.exists():
            raise UsageError(f"{folder.path} has no model: {record['error']}")
        if parts := user_code(run.config, NETWORK_CODE):
            check_trust(folder.path, parts, trust_code)
            before_jax()
            now = code_hashes(run.config, NETWORK_CODE)
            if edited := listed(changed_modules(record.get("code", {}), now)):
                warn([f"the code in {edited} has changed since {folder.path} was trained."])
        encoder, task = run.encoder, run.task
        configs = {
            name: with_hidden(config, run.hidden_widths[name])
            for name, config in variant_configs(run.config).items()
            if name in run.hidden_widths
        }
        if not folder.best.exists():
            raise UsageError(f"{folder.best} is missing, so the run has no trained weights.")
        variants = [
            TrainedVariant(
                variant["name"], configs[variant["name"]], encoder, task, variant["share"], []
            )
            for variant in model["kinds"]
        ]
        folds = model["delivered_folds"] if fold is None else [fold]
        _read_networks(run, variants, folds)
        finished = record["status"] == "finished"
        conformal_scores = ConformalScores.from_arrays(run.predictions) if finished else None
        blended = [variant for variant in variants if variant.share]
        return cls(
            run.config,
            encoder,
            task,
            blended,
            run.reading,
            folder.path,
            finished,
            run.summary,
            conformal_scores,
            record.get("weights", ""),
        )

    def require_summary(self, purpose: str) -> Summary:
        if self.summary is None:
            raise self._lacks(f"summary of its training rows, which {purpose} needs")
        return self.summary

    def require_conformal_scores(self) -> ConformalScores:
        if not self.task.has_conformal_intervals:
            raise UsageError(f"a {self.task.name} task takes no interval.")
        if not self.finished:
            raise UsageError(
                f"{self.path} is not finished, and intervals need its final errors.",
                f"To finish it: mlpx resume {typed(self.path)}",
            )
        if self.unscored:
            raise UsageError(
                f"intervals need held-out errors, and there are none for {self.unscored}."
            )
        if self.conformal_scores is None:
            raise self._lacks("held-out errors, which intervals need")
        return self.conformal_scores

    def _lacks(self, what: str) -> UsageError:
        return UsageError(
            f"{self.path} is too old, or incomplete: it has no {what}.",
            f"Train it again: mlpx train --from {typed(self.path)}",
        )

    @property
    def shares(self) -> np.ndarray:
        """Each network's weight in the ensemble."""
        return np.array(
            [
                variant.share / len(variant.arrays)
                for variant in self.variants
                for _ in variant.arrays
            ]
        )

    def network(self) -> "Network | Ensemble":
        from mlpx.nn.backends.flax import Ensemble

        networks = [module for variant in self.variants for module in variant.modules()]
        shares = self.shares.tolist()
        return networks[0] if len(networks) == 1 else Ensemble(networks, shares, self.task.combine)

    def with_network(self, network: Any) -> "Predictor":
        """Return a copy with the weights of a module like the one that `network` returns."""
        counts = [len(variant.arrays) for variant in self.variants]
        members = list(getattr(network, "members", [network]))
        if len(members) != sum(counts):
            raise UsageError(
                f"the model has {counted(sum(counts), 'network')}, not {len(members)}."
            )
        each = iter(members)
        variants = [
            v.with_modules(islice(each, n)) for v, n in zip(self.variants, counts, strict=True)
        ]
        return replace(self, variants=variants, conformal_scores=None, unscored="edited weights")

    def numpy_outputs(self, numbers: np.ndarray, codes: np.ndarray) -> Outputs:
        """Compute outputs without compiling. A row gets the same bits alone as in any batch."""
        return _by_block(
            lambda *b: self._blend([variant.run(*b) for variant in self.variants]), numbers, codes
        )

    def compiled_outputs(self, numbers: np.ndarray, codes: np.ndarray) -> Outputs:
        """Compute outputs with JAX's compiled pass, which is quicker for very many rows."""
        return self._blend([variant.run_compiled(numbers, codes) for variant in self.variants])

    def features(
        self, numbers: np.ndarray, codes: np.ndarray, layer: int | None = None
    ) -> Float[np.ndarray, "rows units"]:
        """Return a hidden layer's activations, for all networks side by side."""
        depths = [len(variant.config.model.hidden) for variant in self.variants]
        if not min(depths):
            raise UsageError("the model has a network with no hidden layer, so it has no features.")
        if layer is not None and layer not in range(1, min(depths) + 1):
            has = "the model has" if len(set(depths)) == 1 else "its shallowest network has"
            raise UsageError(
                f"layer must be from 1 to {min(depths)}, not {layer!r}: {has} "
                f"{counted(min(depths), 'hidden layer')}."
            )

        def side_by_side(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
            variants = zip(self.variants, depths, strict=True)
            each = [
                one
                for variant, last in variants
                for one in variant.run(numbers, codes, int(layer or last))
            ]
            return np.concatenate(each, axis=1, dtype=np.float32)

        return _by_block(side_by_side, numbers, codes)

    def _blend(self, outputs_by_variant: list[ByNetwork]) -> Outputs:
        # For a single number, NumPy would sum the networks in a different order.
        if outputs_by_variant[0][0].size == 1:
            return self._blend([networks.repeat(2, axis=1) for networks in outputs_by_variant])[:1]
        each = np.array([self.task.combine(networks) for networks in outputs_by_variant])
        return self.task.combine(each, np.array([variant.share for variant in self.variants]))


def _by_block(run: Callable[..., np.ndarray], numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Call `run` on blocks of rows, on every core."""
    if len(numbers) <= BLOCK_ROWS:
        return run(numbers, codes)
    cuts = range(BLOCK_ROWS, len(numbers), BLOCK_ROWS)
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate([*pool.map(run, np.split(numbers, cuts), np.split(codes, cuts))])


def _read_networks(run: Run, variants: list[TrainedVariant], wanted_folds: list[int]) -> None:
    """Load the variants' arrays. The checkpoint must hold every network, wanted or not."""
    networks = [
        (number, variant, fold, shapes)
        for variant, folds in zip(variants, run.network_numbers, strict=True)
        for shapes in [variant.shapes()]
        for fold, numbers in enumerate(folds)
        for number in numbers
    ]
    needed = {
        f"{number}/{name}": np.broadcast_to(0, shape)
        for number, _, _, shapes in networks
        for name, shape in shapes.items()
    }
    stored = dict(zip(needed, run.folder.read_checkpoint(run.folder.best, needed), strict=True))
    for number, variant, fold, shapes in networks:
        if fold in wanted_folds:
            variant.arrays.append({name: stored[f"{number}/{name}"] for name in shapes})
