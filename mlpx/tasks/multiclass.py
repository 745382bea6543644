"""Predicting one of several classes."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoded
from mlpx.data.rows import MAX_CLASSES, Values, as_coded
from mlpx.errors import UsageError, listed, quoted
from mlpx.records import TargetRecord
from mlpx.tasks.base import Outputs, PerRow, Targets, Truth
from mlpx.tasks.calibration import calibrate, is_wanted, softmax
from mlpx.tasks.decision import Classification
from mlpx.tasks.labels import (
    class_costs,
    class_weights,
    smoothing_shares,
    sorted_counts,
    typed_labels,
)
from mlpx.tasks.metrics import SMALLEST_PROBABILITY, Predictions
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning, ScoreWarning, UnseenLabelWarning, add_warning

if TYPE_CHECKING:
    import polars as pl

Probabilities = Float[Any, "rows classes"]
# More distinct values than this are classes only if they are whole numbers that repeat.
MAX_NUMBERED_CLASSES = 20


def _one_hot(task: "Multiclass", outputs: Outputs, targets: Targets) -> Outputs:
    """Return one-hot targets, with any label smoothing."""
    smoothing = task.config.label_smoothing
    one_hot = targets[:, None] == np.arange(outputs.shape[1], dtype=np.int32)[None]
    spread = smoothing * np.array([task.smoothing_shares], outputs.dtype)
    return one_hot * (1 - smoothing) + spread


def _cross_entropy(task: "Multiclass", outputs: Outputs, targets: Targets) -> PerRow:
    return -(_one_hot(task, outputs, targets) * outputs).sum(1)


def _mse(task: "Multiclass", outputs: Outputs, targets: Targets) -> PerRow:
    probabilities = outputs.__array_namespace__().exp(outputs)
    return ((probabilities - _one_hot(task, outputs, targets)) ** 2).mean(1)


def as_log_decision_weights(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.log((weights / weights.max()).clip(min=1e-30)).tolist())


@dataclass(frozen=True, eq=False, kw_only=True)
class Multiclass(Classification):
    """The network gives each class's log-probability. A truth of -1 is an unseen label.

    With a sigmoid for each class, the probabilities are normalised to sum to 1.
    """

    name = "multiclass"
    target_type = "labels"
    output_layers: ClassVar[tuple[str, ...]] = ("softmax", "sigmoids")
    losses = MappingProxyType({"cross_entropy": _cross_entropy, "mse": _mse})
    settings: ClassVar[tuple[str, ...]] = (
        "costs", "class_weights", "label_smoothing", "smooth_towards", "calibrate",
    )  # fmt: skip
    metrics = (
        "cost", "accuracy", "balanced_accuracy", "precision", "recall", "f1",
        "log_loss", "roc_auc", "average_precision",
    )  # fmt: skip
    headline_metrics = ("accuracy", "f1", "roc_auc", "log_loss")
    charts = ("confusion matrix", "ROC curve", "calibration")

    classes: list[str] = field(default_factory=list)  # As the user spells them, sorted.
    # The normalised spellings by which labels are matched.
    keys: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # Each class's training rows.
    class_weights: list[float] | None = None
    positive: int | None = None  # Only a binary task has these three.
    threshold: float | None = None
    auto_threshold: float | None = None  # The threshold with the best F1 on the validation rows.
    sharpness: float = 1.0  # The inverse temperature.
    offsets: list[float] | None = None  # Calibration adds these to the logits.

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return profile.looks_like_classes

    @classmethod
    def check(cls, profile: TargetProfile) -> None:
        count, rows = len(profile.values), profile.rows
        found = f"the target {profile.name} has {count:,} distinct values in {rows:,} rows"
        if profile.columns > 1:
            raise UsageError(f"task={cls.name} takes one target column, not {profile.columns}.")
        if count > MAX_CLASSES:
            raise UsageError(f"a task can have {MAX_CLASSES:,} classes, and {found}.")
        if count > MAX_NUMBERED_CLASSES and (count > rows / 2 or not profile.integers):
            raise UsageError(
                f"{found}, so they are not classes.",
                "Check dataset.target. If the values are amounts: task=regression",
            )

    @classmethod
    def strata(cls, columns: list[Values]) -> Int[np.ndarray, " rows"]:
        return as_coded(columns[0]).codes

    @classmethod
    def output_layers_for(cls, config: TaskConfig) -> dict[str, str]:
        layers = {name: name for name in cls.output_layers}
        # Independent sigmoids could minimise this loss by all giving 1.
        if config.loss in (None, "cross_entropy"):
            return {name: name for name in layers if name != "sigmoids"}
        sigmoid = {"sigmoid": layers.get("sigmoid", "sigmoids")}
        return sigmoid | layers if config.loss == "mse" else layers | sigmoid

    def _fitted(self, columns: list[Values], dataset: Dataset) -> Self:
        found = sorted_counts(as_coded(columns[0]))
        keys, counts = list(found), list(found.values())
        if len(keys) < 2:
            raise UsageError(
                f"the training rows have one class only, {quoted(keys[0])}.",
                "If the file is sorted by class, use dataset.split=random",
            )
        classes = [dataset.spellings.get(key, key) for key in keys]
        return replace(
            self,
            classes=classes,
            keys=keys,
            counts=counts,
            text_labels=dataset.text_labels,
            class_weights=class_weights(self.config, classes, counts),
        )

    def _prior(self, truth: Truth, weights: PerRow) -> list[float]:
        return (np.bincount(truth, weights, len(self.classes)) / weights.sum()).tolist()

    @property
    def width(self) -> int:
        return 1 if self.output == "sigmoid" else len(self.classes)

    @property
    def output_width(self) -> int:
        return len(self.classes)

    @property
    def constant_outputs(self) -> Float[np.ndarray, " units"]:
        logs = np.log(counts := np.multiply(self.counts, self.class_weights or 1.0))
        if self.output == "sigmoids":
            return logs - np.log(counts.sum() - counts)
        return np.diff(logs) if self.output == "sigmoid" else logs - logs.mean()

    def truth(self, columns: list[Values]) -> Truth:
        labels, positions = as_coded(columns[0]), {key: i for i, key in enumerate(self.keys)}
        truth = np.array([positions.get(key, -1) for key in labels.keys], np.int32)[labels.codes]
        unseen = UnseenLabelWarning(
            "the label is none of the training classes, and counts as wrong"
        )
        add_warning(unseen, int((truth < 0).sum()))
        return truth

    def loss_weights(self, truth: Truth, sample_weights: PerRow | None) -> PerRow | None:
        if not self.class_weights:
            return sample_weights
        return np.array(self.class_weights)[truth] * (
            1 if sample_weights is None else sample_weights
        )

    @property
    def smoothing_shares(self) -> tuple[float, ...]:
        return smoothing_shares(self.config, np.multiply(self.counts, self.class_weights or 1.0))

    @property
    def loss_key(self) -> Hashable:
        return super().loss_key, self.smoothing_shares, self.log_decision_weights

    @property
    def log_decision_weights(self) -> tuple[float, ...]:
        """`choose` takes the class with the largest sum of log-probability and this log weight."""
        return as_log_decision_weights(self.choice_weights)

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Float[Any, "rows 1"]:
        chosen = (outputs + np.array([self.log_decision_weights], np.float32)).argmax(1)
        return (chosen == targets)[:, None].astype(np.float32)

    @property
    def calibrates(self) -> bool:
        return is_wanted(self.config)

    def calibrated(self, outputs: Outputs, held_out: Encoded, train: Encoded) -> Self:
        if not self.calibrates or not (len(held_out.truth) or self.class_weights):
            return self
        # Use weighted class counts, since a shift to the unweighted shares would undo the weights.
        known, width = train.truth.clip(min=0), len(self.classes)
        counts = np.bincount(known, self._sample_weights(train), minlength=width).clip(min=1)
        weights = self._sample_weights(held_out)
        if np.allclose(weights, 1):  # Rows without weights take their class's mean weight.
            weights = (counts / self.counts)[held_out.truth]
        fit = calibrate(outputs, held_out.truth, weights, counts, self.class_weights)
        return replace(self, sharpness=fit[0], offsets=fit[1])

    def _with_thresholds(self) -> Self:
        return replace(self, costs=class_costs(self.config.costs, self.classes))

    def _sample_weights(self, rows: Encoded) -> PerRow:
        return np.ones(len(rows.truth)) if rows.sample_weights is None else rows.sample_weights

    @property
    def decision(self) -> dict[str, Any]:
        names = "positive", "threshold", "class_weights", "sharpness", "offsets"
        return {name: getattr(self, name) for name in (*names, "costs", "auto_threshold")}

    def probabilities(self, outputs: Outputs) -> Probabilities:
        return softmax(self.sharpness * outputs + (self.offsets or 0))

    @property
    def choice_weights(self) -> np.ndarray:
        """The weights for choosing a class: the largest probability times weight costs least.

        Class weights are part of the probabilities until calibration removes them. After that they
        act as costs, unless costs are given.
        """
        ones = np.ones(len(self.classes))
        pull = ones if self.offsets else np.array(self.class_weights or ones)
        return np.array(self.costs or self.class_weights or ones) / pull

    def choose(self, probabilities: Probabilities) -> Int[np.ndarray, " rows"]:
        return (probabilities * self.choice_weights).argmax(1)

    def _from_probabilities(self, probabilities: Probabilities, truth: Truth) -> Predictions:
        chosen = self.choose(probabilities)
        return Predictions(truth, chosen, probabilities, self.positive, costs=self.costs)

    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        """Predict the majority class or, with costs, the class that costs least on these rows."""
        worth = shares = np.array(self.prior or np.divide(self.counts, sum(self.counts)))
        if self.costs:
            worth = (
                np.bincount(truth[truth >= 0].astype(int), weights[truth >= 0], len(shares))
                * self.costs
            )
        probabilities = np.broadcast_to(shares, (len(truth), len(shares)))
        return replace(
            self._from_probabilities(probabilities, truth),
            predicted=np.full(len(truth), worth.argmax()),
        )

    def class_values(self) -> "pl.Series":
        return typed_labels("prediction", self.classes, self.text_labels)

    def output_columns(self, predictions: Predictions) -> "pl.DataFrame":
        import polars as pl

        names = list(self.value_columns.values())
        columns = pl.DataFrame(predictions.probabilities, names, orient="row")
        return columns.insert_column(0, self.class_values()[predictions.predicted])

    @property
    def value_columns(self) -> dict[str, str]:
        return {label: f"probability_{label}" for label in self.classes}

    def onnx_outputs(self, graph: Any, outputs: Any) -> None:
        probabilities, labels = self.probabilities(outputs), self.class_values().to_numpy()
        chosen = outputs.__array_namespace__().take(labels, self.choose(probabilities))
        graph.output("prediction", chosen)
        graph.output("probabilities", probabilities.astype(np.float32), len(labels))

    def row_losses(self, outputs: Outputs, rows: Encoded) -> PerRow:
        worst = 1.0 if self.config.loss == "mse" else -np.log(SMALLEST_PROBABILITY)
        return np.where(rows.truth < 0, worst, super().row_losses(outputs, rows))

    @property
    def record(self) -> TargetRecord:
        known = super().record
        return known | {"classes": self.classes, "counts": self.counts, "positive": self.positive}

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        return listed(target["classes"], 10)

    def warnings(self, predictions: Predictions) -> list[MlpxWarning]:
        if len(predictions.predicted) < 2 or np.ptp(predictions.predicted):
            return []
        only = quoted(self.classes[predictions.predicted[0]])
        return [ScoreWarning(f"the model only ever predicts {only}.")]

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        if validation_rows or not self.config.label_smoothing:
            return []
        return [
            ScoreWarning(
                "without validation rows to calibrate on, label smoothing leaves the probabilities "
                "too cautious. For true ones, add task.label_smoothing=0."
            )
        ]
