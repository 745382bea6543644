"""How far a run has come: its epochs' scores, each kind's best epoch, and when to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.schema import Patience
from mlpx.engine.loop import Epoch
from mlpx.nn.weights import Weights
from mlpx.runs.records import Ending, Plan, Scores
from mlpx.tasks.metrics import badness
from mlpx.training.experiment import Kind, Trial
from mlpx.training.training_data import Prepared

AUTO_PATIENCE = 0.15  # Of the planned epochs.
DIVERGED_NORM = 1e7  # Inputs and targets are scaled, so no useful weights are this long.


class KindEpoch(NamedTuple):
    """An epoch of all the networks of one kind: each fold's members in turn."""

    networks: list[Epoch]
    weights: Callable[[], list[Weights]]  # Copies them from the device.

    @property
    def diverged(self) -> bool:
        totals = (network.totals for network in self.networks)
        return not all(t.weight_norm < DIVERGED_NORM and np.isfinite(t.loss) for t in totals)


@dataclass
class Stopping:
    """Early stopping for one kind, on the pooled validation rows of its folds.

    It is followed from several *views*. View 0 has all those rows, and picks the weights that are
    delivered. Each other view lacks one fold, and picks the estimates by which that fold is scored.
    """

    best_epoch: Int[np.ndarray, " views"]
    best_badness: Float[np.ndarray, " views"]
    best_loss: Float[np.ndarray, " views"]  # It decides between epochs that are equally bad.
    estimates: Float[np.ndarray, "views rows outputs"] | None  # At each view's best epoch.
    train: Float[np.ndarray, " figures"] | None  # The last epoch's mean loss, then its tallies.
    delivered: Int[np.ndarray, ""]  # The epoch of `weights`.
    weights: list[Weights] = field(default_factory=list)

    @classmethod
    def start(cls, trial: Trial) -> "Stopping":
        data, views = trial.data, 1 + len(trial.data.split.nested)
        shape = views, len(data.validation.truth), data.task.estimate_width
        # A blend needs these of a kind that has stopped. A lone kind never outlasts its run.
        estimates = np.zeros(shape, np.float32) if trial.blends else None
        train = np.zeros(1 + len(data.task.names)) if trial.blends else None
        worst = np.full(views, math.inf)
        return cls(np.zeros(views, int), worst, worst.copy(), estimates, train, np.array(0))

    def is_waiting(self, epoch: int, plan: Plan, patience: Patience) -> np.ndarray:
        """For each view, whether it still hopes for a better epoch after this one."""
        waited = epoch - np.maximum(self.best_epoch, plan["patience_from"])
        if isinstance(patience, str):  # A network that improved late is given longer.
            return waited < self.best_epoch / 2 + max(plan["epochs"] * AUTO_PATIENCE, 2)
        return waited < (math.inf if patience is None else max(patience, 1))


@dataclass
class Progress:
    """What a checkpoint holds beside the networks' states."""

    trial: Trial
    stoppings: list[Stopping]  # For each kind.
    steps: list[int]  # Taken by each kind.
    epoch: int = 0

    @classmethod
    def start(cls, trial: Trial) -> "Progress":
        return cls(trial, [Stopping.start(trial) for _ in trial.kinds], [0] * len(trial.kinds))

    def training(self, plan: Plan) -> list[int]:
        """The kinds that go on to the next epoch."""
        return [
            place
            for place, (kind, stopping) in enumerate(self._pairs())
            if self.epoch < plan["kind_epochs"][place]
            and self.steps[place] != plan.get("max_steps")
            and stopping.is_waiting(self.epoch, plan, kind.config.trainer.patience).any()
        ]

    def reason_to_end(self, plan: Plan) -> Ending | None:
        if self.training(plan):
            return None
        if plan.get("max_steps") in self.steps:
            return "steps"
        return "epochs" if self.epoch >= plan["epochs"] else "patience"

    def add(self, epochs: dict[int, KindEpoch], plan: Plan, watched: Sequence[str]) -> Scores:
        """Take in an epoch of the kinds that trained. Give their scores as an even blend."""
        data, task = self.trial.data, self.trial.data.task
        view = data.split.ranking_view
        now = {place: _figures(epoch.networks, data) for place, epoch in epochs.items()}
        blended = [
            now.get(place) or (stopping.train, stopping.estimates[view])  # type: ignore[index]
            for place, (kind, stopping) in enumerate(self._pairs())
            if not kind.without
        ]
        train, estimates = (np.stack(each, dtype=np.float64) for each in zip(*blended, strict=True))
        held: Scores = {}
        if len(data.validation.truth):
            ranked, names = data.split.ranked, (task.main_metric, *watched)
            held = task.scores(
                task.combine(estimates[:, ranked]), data.validation.take(ranked), names
            )
        for place, epoch in epochs.items():
            self._follow(place, epoch, *now[place], held, plan)
            self.steps[place] = epoch.networks[0].course.steps[-1]
        self.epoch += 1
        return {
            "train_loss": float(train[:, 0].mean()),
            "validation_loss": None,
            f"train_{task.main_metric}": task.main_score(train[:, 1:].mean(0)),
            f"validation_{task.main_metric}": None,
            **{f"validation_{name}": value for name, value in held.items()},
        }

    def delivered_epochs(self) -> list[int]:
        return [int(stopping.delivered) for stopping in self.stoppings]

    def _follow(
        self,
        place: int,
        epoch: KindEpoch,
        train: np.ndarray,
        estimates: np.ndarray,
        held: Scores,
        plan: Plan,
    ) -> None:
        stopping, trainer = self.stoppings[place], self.trial.kinds[place].config.trainer
        by_metric = {
            metric: _by_view(estimates, self.trial.data, metric)
            if self.trial.blends
            else np.array([badness(metric, held.get(metric))])
            for metric in {trainer.monitor, "loss"}
        }
        scores, losses = by_metric[trainer.monitor], by_metric["loss"]
        # While not even the loss has been defined, the newest weights are the best that is known.
        wins_tie = (losses < stopping.best_loss) | (stopping.best_loss == math.inf)
        improved = (scores < stopping.best_badness) | (scores == stopping.best_badness) & wins_tie
        improved &= stopping.is_waiting(self.epoch, plan, trainer.patience)
        stopping.best_epoch[improved] = self.epoch + 1
        stopping.best_badness[improved] = scores[improved]
        stopping.best_loss[improved] = losses[improved]
        kept = improved | (trainer.keep == "last")
        if stopping.estimates is not None:
            stopping.estimates[kept], stopping.train = estimates, train
        if kept[0]:
            stopping.weights = epoch.weights()
            stopping.delivered[...] = self.epoch + 1

    def _pairs(self) -> list[tuple[Kind, Stopping]]:
        return list(zip(self.trial.kinds, self.stoppings, strict=True))


def _figures(networks: list[Epoch], data: Prepared) -> tuple[np.ndarray, np.ndarray]:
    """One kind's mean training figures, and its estimates for the validation rows.

    Each estimate is from the networks that never saw the row.
    """
    sums = np.array([[network.totals.loss, *network.totals.tally] for network in networks])
    estimates = [network.validation for network in networks]
    members, folds = len(networks) // len(data.split.folds), data.split
    if data.fold_mean_weights is not None:
        sums /= np.repeat(data.fold_mean_weights, members)[:, None]
    groups = [estimates[start : start + members] for start in range(0, len(networks), members)]
    if not folds.validates:
        groups = [[each for fold in folds.delivered for each in groups[fold]]]
    pooled = np.concatenate([data.task.combine(np.stack(g, dtype=np.float64)) for g in groups])
    return np.mean(sums, 0) / max(*(network.rows for network in networks), 1), pooled


def _by_view(estimates: np.ndarray, data: Prepared, metric: str) -> Float[np.ndarray, " views"]:
    """Each view's badness: the mean of its folds', weighted as their rows are."""
    spans = data.split.spans if data.split.validates else [slice(len(estimates))]
    sizes, values = np.zeros((2, len(spans)))
    for fold, span in enumerate(spans):
        if len(own := estimates[span]):
            rows = data.validation.take(span)
            value = badness(metric, data.task.scores(own, rows, [metric])[metric])
            size = len(own) if rows.sample_weights is None else rows.sample_weights.sum()
            sizes[fold], values[fold] = (size, value) if value < math.inf else (0, 0)
    views = np.array([sizes * (np.arange(len(spans)) != left) for left in (-1, *data.split.nested)])
    return np.array(
        [np.average(values, weights=view) if view.any() else math.inf for view in views]
    )
