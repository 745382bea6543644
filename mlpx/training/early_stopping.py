"""Tracks a run's progress: each epoch's scores, each variant's best epoch, and when to stop.

With `trainer.eval_every`, evaluations take the place of epochs here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.schema import Patience
from mlpx.engine.loop import Trained
from mlpx.nn.weights import Weights
from mlpx.records import Ending, Plan, Scores, epoch_at
from mlpx.tasks.metrics import as_loss
from mlpx.training.experiment import Experiment, Variant
from mlpx.training.training_data import TrainingData

AUTO_PATIENCE = 0.15  # A share of the planned epochs.
# Averaging networks cancels some of their overfitting, so an ensemble is at its best this many
# times later than its networks are alone.
LATE = 1.5
LATE_EXCESS = 0.2  # A loss that is this share above the best has spiked, and is not kept.
DIVERGED_NORM = 1e7  # Inputs and targets are scaled, so useful weights never have this norm.


class VariantResult(NamedTuple):
    """A variant's results since its last evaluation. Networks are ordered by fold, then member."""

    step: int  # The last step that it took.
    logged: list[int]  # The steps that its networks' logs have.
    networks: list[Trained]
    validation: list[Float[np.ndarray, "_rows outputs"]]
    weights: Callable[[], list[Weights]]  # Copies the weights from the device.

    @property
    def diverged(self) -> bool:
        totals = (network.totals for network in self.networks)
        return not all(t.weight_norm < DIVERGED_NORM and np.isfinite(t.loss) for t in totals)


@dataclass
class EarlyStopping:
    """Early stopping for one variant, on the pooled validation rows of its folds.

    It is tracked once on all folds, and once without each test fold. Each of these is a *view*.
    View 0 has all folds, and picks the final weights. A view without a fold picks the epoch at
    which that fold is scored, so that test rows never choose their own epoch.
    """

    best_epoch: Int[np.ndarray, " views"]
    best_score: Float[np.ndarray, " views"]
    best_loss: Float[np.ndarray, " views"]  # The loss breaks ties in the score.
    # The validation outputs at the epoch that each view keeps.
    outputs: Float[np.ndarray, "views rows outputs"] | None
    # The last epoch's mean training loss, followed by its mean metric terms.
    train: Float[np.ndarray, " terms"] | None
    final_epoch: Int[np.ndarray, ""]  # The epoch that `weights` are from.
    final_step: Int[np.ndarray, ""] | None  # Their step, if the run has `eval_every`.
    weights: list[Weights] = field(default_factory=list)

    @classmethod
    def start(cls, experiment: Experiment) -> "EarlyStopping":
        data, views = experiment.data, 1 + len(experiment.data.split.nested)
        shape = views, len(data.validation.truth), data.task.output_width
        # A blend still needs a variant's outputs after it has stopped. A single variant does not.
        outputs = np.zeros(shape, np.float32) if experiment.blends else None
        train = np.zeros(1 + data.task.metric_term_count) if experiment.blends else None
        worst = np.full(views, math.inf)
        final = np.array(0), np.array(0) if experiment.config.trainer.eval_every else None
        return cls(np.zeros(views, int), worst, worst.copy(), outputs, train, *final)

    def has_patience(self, epoch: int, plan: Plan, patience: Patience) -> np.ndarray:
        """Return, for each view, whether its patience lasts beyond this epoch."""
        waited = epoch - np.maximum(self.best_epoch, plan["patience_from"])
        # With patience=auto, a network that improved late gets more time.
        if isinstance(patience, str):
            return waited < self.best_epoch / 2 + max(
                plan.get("evaluations", plan["epochs"]) * AUTO_PATIENCE, 2
            )
        return waited < (math.inf if patience is None else max(patience, 1))


@dataclass
class Progress:
    """How far a run has come. A checkpoint stores this beside the networks' states."""

    experiment: Experiment
    early_stopping: list[EarlyStopping]  # One for each variant.
    steps: list[int]  # The steps that each variant has taken.
    evaluations: int = 0

    @classmethod
    def start(cls, experiment: Experiment) -> "Progress":
        return cls(
            experiment,
            [EarlyStopping.start(experiment) for _ in experiment.variants],
            [0] * len(experiment.variants),
        )

    @property
    def step(self) -> int:
        return max(self.steps)

    def epoch(self, plan: Plan) -> int:
        """Return the number of epochs that have begun."""
        return epoch_at(plan, self.step, self.evaluations)

    def training(self, plan: Plan) -> list[int]:
        """Return the variants that will train up to the next evaluation."""
        return [
            position
            for position, (variant, stopping) in enumerate(self._pairs())
            if self._whole_epochs(plan, position) < plan["kind_epochs"][position]
            and self.steps[position] != plan.get("max_steps")
            and stopping.has_patience(self.evaluations, plan, variant.config.trainer.patience).any()
        ]

    def reason_to_end(self, plan: Plan) -> Ending | None:
        if self.training(plan):
            return None
        if plan.get("max_steps") in self.steps:
            return "steps"
        done = max(self._whole_epochs(plan, position) for position in range(len(self.steps)))
        return "epochs" if done >= plan["epochs"] else "patience"

    def _whole_epochs(self, plan: Plan, variant: int) -> int:
        size = plan.get("epoch_steps")
        return self.steps[variant] // size if size else self.evaluations

    def add(
        self, epochs: dict[int, VariantResult], plan: Plan, extra_metrics: Sequence[str]
    ) -> Scores:
        """Record an epoch of the variants that trained, and return the scores of an equal blend."""
        data, task = self.experiment.data, self.experiment.data.task
        view = data.split.ranking_view
        now = {position: _epoch_results(epoch, data) for position, epoch in epochs.items()}
        blended = [
            now.get(position) or (stopping.train, stopping.outputs[view])  # type: ignore[index]
            for position, (variant, stopping) in enumerate(self._pairs())
            if not variant.without
        ]
        train, outputs = (np.stack(each, dtype=np.float64) for each in zip(*blended, strict=True))
        validation: Scores = {}
        if len(data.validation.truth):
            ranked, names = data.split.ranked, (task.main_metric, *extra_metrics)
            validation = task.scores(
                task.combine(outputs[:, ranked]), data.validation.take(ranked), names
            )
        for position, epoch in epochs.items():
            self._track(position, epoch, *now[position], validation, plan)
            self.steps[position] = epoch.step
        self.evaluations += 1
        return {
            "train_loss": float(train[:, 0].mean()) if self.step else None,
            "validation_loss": None,
            f"train_{task.main_metric}": task.main_score(train[:, 1:].mean(0))
            if self.step
            else None,
            f"validation_{task.main_metric}": None,
            **{f"validation_{name}": value for name, value in validation.items()},
        }

    def final_evaluations(self) -> list[int]:
        """Return the evaluation that each variant's weights are from."""
        return [int(stopping.final_epoch) for stopping in self.early_stopping]

    def final_steps(self) -> list[int]:
        return [int(stopping.final_step or 0) for stopping in self.early_stopping]

    def _track(
        self,
        position: int,
        epoch: VariantResult,
        train: np.ndarray,
        outputs: np.ndarray,
        validation: Scores,
        plan: Plan,
    ) -> None:
        stopping = self.early_stopping[position]
        trainer = self.experiment.variants[position].config.trainer
        by_metric = {
            metric: _by_view(outputs, self.experiment.data, metric)
            if self.experiment.blends
            else np.array([as_loss(metric, validation.get(metric))])
            for metric in {trainer.monitor, "loss"}
        }
        scores, losses = by_metric[trainer.monitor], by_metric["loss"]
        # Until an epoch has a defined loss, the newest weights count as the best.
        wins_tie = (losses < stopping.best_loss) | (stopping.best_loss == math.inf)
        improved = (scores < stopping.best_score) | (scores == stopping.best_score) & wins_tie
        improved &= (waiting := stopping.has_patience(self.evaluations, plan, trainer.patience))
        stopping.best_epoch[improved] = self.evaluations + 1
        stopping.best_score[improved] = scores[improved]
        stopping.best_loss[improved] = losses[improved]
        kept = improved | (trainer.keep == "last")
        if trainer.keep == "late":
            steady = losses < stopping.best_loss + abs(stopping.best_loss) * LATE_EXCESS
            kept |= waiting & steady & (self.evaluations + 1 <= stopping.best_epoch * LATE)
        if stopping.outputs is not None:
            stopping.outputs[kept], stopping.train = outputs, train
        if kept[0]:
            stopping.weights = epoch.weights()
            stopping.final_epoch[...] = self.evaluations + 1
            if stopping.final_step is not None:
                stopping.final_step[...] = epoch.step

    def _pairs(self) -> list[tuple[Variant, EarlyStopping]]:
        return list(zip(self.experiment.variants, self.early_stopping, strict=True))


def _epoch_results(result: VariantResult, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """Return a variant's mean training loss and metric terms, and its validation outputs.

    Each row's output comes from the networks that did not train on it.
    """
    networks, outputs = result.networks, result.validation
    sums = np.array([np.append(n.totals.loss, n.totals.metric_terms) for n in networks], float)
    sums /= np.array([[max(network.rows, 1)] for network in networks])
    members, split = len(networks) // len(data.split.folds), data.split
    if data.fold_mean_weights is not None:
        sums /= np.repeat(data.fold_mean_weights, members)[:, None]
    groups = [outputs[start : start + members] for start in range(0, len(networks), members)]
    if not split.validates:
        groups = [[each for fold in split.final_folds for each in groups[fold]]]
    pooled = np.concatenate([data.task.combine(np.stack(g, dtype=np.float64)) for g in groups])
    return np.mean(sums, 0), pooled


def _by_view(outputs: np.ndarray, data: TrainingData, metric: str) -> Float[np.ndarray, " views"]:
    """Score each view as the weighted mean of its folds' scores. Lower is better."""
    spans = data.split.spans if data.split.validates else [slice(len(outputs))]
    sizes, values = np.zeros((2, len(spans)))
    for fold, span in enumerate(spans):
        if len(fold_outputs := outputs[span]):
            rows = data.validation.take(span)
            value = as_loss(metric, data.task.scores(fold_outputs, rows, [metric])[metric])
            size = len(fold_outputs) if rows.sample_weights is None else rows.sample_weights.sum()
            sizes[fold], values[fold] = (size, value) if value < math.inf else (0, 0)
    views = np.array([sizes * (np.arange(len(spans)) != left) for left in (-1, *data.split.nested)])
    return np.array(
        [np.average(values, weights=view) if view.any() else math.inf for view in views]
    )
