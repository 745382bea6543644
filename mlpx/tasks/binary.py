"""Predicting one of two classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Int

from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoded
from mlpx.data.rows import Values
from mlpx.errors import UsageError, quoted
from mlpx.records import TargetRecord
from mlpx.tasks.base import Outputs
from mlpx.tasks.calibration import MIN_FOR_THRESHOLD, best_threshold
from mlpx.tasks.labels import positive_class
from mlpx.tasks.metrics import Predictions
from mlpx.tasks.multiclass import Multiclass, Probabilities, as_log_decision_weights
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning, ScoreWarning


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Multiclass):
    """One class is the positive one, and is chosen when its probability reaches a threshold."""

    name = "binary"
    output_layers = ("sigmoid", "softmax", "sigmoids")
    settings = (*Multiclass.settings, "positive", "threshold")
    order_metrics = ("roc_auc", "average_precision")

    positive: int = 1
    threshold: float = 0.5

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return profile.looks_like_classes and len(profile.values) == 2

    @classmethod
    def check(cls, profile: TargetProfile) -> None:
        if profile.columns == 1 and len(profile.values) != 2:
            raise UsageError(
                f"task=binary needs two classes, and the target {profile.name} has "
                f"{len(profile.values):,} distinct values.",
                "Try: task=auto",
            )
        super().check(profile)

    def _fitted(self, columns: list[Values], dataset: Dataset) -> Self:
        task = super()._fitted(columns, dataset)
        positive = positive_class(self.config.positive, task.classes, task.counts)
        return replace(task, positive=positive)

    def calibrated(self, outputs: Outputs, held_out: Encoded, train: Encoded) -> Self:
        task = super().calibrated(outputs, held_out, train)
        probabilities = task.probabilities(outputs)[:, self.positive]
        positive = held_out.truth == self.positive
        best = best_threshold(positive, probabilities, self._sample_weights(held_out))
        return replace(task, auto_threshold=best)._with_thresholds()

    def _with_thresholds(self) -> Self:
        task, asked = super()._with_thresholds(), self.config.threshold
        if asked is None:
            weights = task.choice_weights
            asked = float(weights[1 - self.positive] / weights.sum())
        return replace(task, threshold=(self.auto_threshold or 0.5) if asked == "auto" else asked)

    @property
    def has_auto_threshold(self) -> bool:
        return self.auto_threshold is not None

    def stored_predictions(self, predictions: Predictions) -> dict[str, np.ndarray]:
        auto = replace(self, threshold=self.auto_threshold or 0.5)
        return predictions.arrays | {"predicted_auto": auto.choose(predictions.probabilities)}

    @property
    def log_decision_weights(self) -> tuple[float, ...]:
        is_positive = np.arange(2) == self.positive
        return as_log_decision_weights(np.where(is_positive, 1 - self.threshold, self.threshold))

    def choose(self, probabilities: Probabilities) -> Int[np.ndarray, " rows"]:
        chosen = probabilities[:, self.positive] >= self.threshold
        return probabilities.__array_namespace__().where(chosen, self.positive, 1 - self.positive)

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        position = target["positive"] or 0
        share = target["counts"][position] / sum(target["counts"])
        positive, negative = (quoted(target["classes"][position - i]) for i in (0, 1))
        return f"{positive} is positive ({share:.1%}), against {negative}"

    def warnings(self, predictions: Predictions) -> list[MlpxWarning]:
        advice = "Try task.class_weights=balanced or task.threshold=auto."
        if self.costs and self.config.threshold is None:
            advice = "At these costs, predicting the other class never pays."
        return [ScoreWarning(f"{warning} {advice}") for warning in super().warnings(predictions)]

    def calibration_warnings(self) -> list[MlpxWarning]:
        if self.config.threshold != "auto" or self.has_auto_threshold:
            return []
        needs = f"task.threshold=auto needs {MIN_FOR_THRESHOLD} validation rows of each class"
        return [ScoreWarning(f"{needs}, so the threshold stays at 0.5.")]

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        warnings = super().setting_warnings(validation_rows)
        if self.class_weights and isinstance(self.config.threshold, float) and self.calibrates:
            warnings.append(
                ScoreWarning(
                    "task.threshold applies to calibrated probabilities, which undoes "
                    "task.class_weights. Leave it unset, or add task.calibrate=false."
                )
            )
        return warnings
