"""Predicting several yes/no labels, of which a row may have any number."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoded
from mlpx.data.rows import Values, as_coded
from mlpx.data.yes_no import as_flags
from mlpx.errors import UsageError, listed, quoted
from mlpx.records import Scores, TargetRecord
from mlpx.tasks.base import Outputs, PerRow, Targets, Truth
from mlpx.tasks.calibration import MIN_FOR_THRESHOLD, best_threshold, calibrate, is_wanted
from mlpx.tasks.decision import Classification
from mlpx.tasks.label_predictions import OVER_ALL_LABELS, LabelPredictions
from mlpx.tasks.labels import label_costs, smoothing_shares, typed_labels
from mlpx.tasks.metrics import Predictions, score
from mlpx.tasks.multiclass import Multiclass
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning, ScoreWarning

if TYPE_CHECKING:
    import polars as pl

Probabilities = Float[Any, "rows labels"]  # The probability of a yes.
ALMOST_CERTAIN = -1e-30  # The largest log-probability of a yes that leaves a no possible.


def log_probability_of_no(outputs: Outputs) -> Outputs:
    xp = outputs.__array_namespace__()
    return xp.log(-xp.expm1(xp.minimum(outputs, ALMOST_CERTAIN)))


def _smoothed(task: "Multilabel", targets: Targets) -> Targets:
    smoothing = task.config.label_smoothing
    return targets * (1 - smoothing) + smoothing * np.array([task.smoothing_shares], np.float32)


def _cross_entropy(task: "Multilabel", outputs: Outputs, targets: Targets) -> PerRow:
    yes = _smoothed(task, targets)
    return -((yes * outputs + (1 - yes) * log_probability_of_no(outputs)) * (targets >= 0)).mean(1)


def _mse(task: "Multilabel", outputs: Outputs, targets: Targets) -> PerRow:
    errors = outputs.__array_namespace__().exp(outputs) - _smoothed(task, targets)
    return (errors**2 * (targets >= 0)).mean(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Multilabel(Classification):
    """The network gives each label's log-probability of a yes. A truth of -1 is missing.

    Each list has an item for each label.
    """

    name = "multilabel"
    target_type = "flags"
    output_layers = ("sigmoids",)
    losses = MappingProxyType({"cross_entropy": _cross_entropy, "mse": _mse})
    settings = ("threshold", "costs", "label_smoothing", "smooth_towards", "calibrate")
    metrics = (*Multiclass.metrics, *OVER_ALL_LABELS)
    headline_metrics = ("f1", "micro_f1", "roc_auc", "log_loss")
    order_metrics = ("roc_auc", "average_precision")
    charts = ("ROC curve of each label", "calibration of all labels")
    predictions_type = LabelPredictions

    words: list[list[str]] = field(default_factory=list)  # No and yes, as the user spells them.
    counts: list[list[int]] = field(default_factory=list)  # Training rows with a no, and a yes.

    threshold: list[float] = field(default_factory=list)
    # The thresholds with the best F1 on the validation rows.
    auto_threshold: list[float | None] | None = None
    sharpness: list[float] | None = None  # Calibration multiplies the log-odds by these.
    offsets: list[float] | None = None  # Calibration then adds these.

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return profile.columns > 1 and profile.text

    @classmethod
    def check(cls, profile: TargetProfile) -> None:
        if not cls.suits(profile):
            raise UsageError(
                f"task=multilabel needs two or more yes/no targets, and has only {profile.name}.",
                "List them, as in dataset.target=[a,b]. For one target: task=auto",
            )

    @classmethod
    def strata(cls, columns: list[Values]) -> Int[np.ndarray, " rows"]:
        """Stratify each row by its rarest label, so that every part gets rare labels."""
        yes = np.column_stack([as_flags("a label", column) > 0 for column in columns])
        by_rarity = yes[:, np.argsort(yes.sum(0), kind="stable")]
        return as_coded(np.where(yes.any(1), by_rarity.argmax(1), -1.0)).codes

    @classmethod
    def output_layers_for(cls, config: TaskConfig) -> dict[str, str]:
        return {"sigmoid": "sigmoids", "sigmoids": "sigmoids"}

    def _fitted(self, columns: list[Values], dataset: Dataset) -> Self:
        truth = self.truth(columns)
        counts = np.column_stack([(truth == 0).sum(0), (truth == 1).sum(0)])
        for name, (no, yes) in zip(self.names, counts, strict=True):
            if not no and yes < len(truth):
                raise UsageError(
                    f"the label {quoted(name)} is {'yes or ' if yes else ''}blank in every "
                    "training row.",
                    "A blank means unknown. If it means no here, write 0 or no in its place.",
                )
        if not counts.all(1).any():
            raise UsageError("no label has both a yes and a no in training: nothing to learn.")
        if dataset.schema:
            words = [list(column.labels) for column in dataset.schema.targets]
        else:
            words = [column.keys for column in columns]  # type: ignore[union-attr]
        return replace(self, words=words, counts=counts.tolist(), text_labels=dataset.text_labels)

    def _prior(self, truth: Truth, weights: PerRow) -> list[float]:
        weights = weights / weights.mean()
        yes, known = weights @ (truth == 1), weights @ (truth >= 0)
        return ((yes + 0.5) / (known + 1)).tolist()

    @property
    def shares(self) -> Float[np.ndarray, " labels"]:
        """Each label's share of yes in training, smoothed by half a row on each side."""
        no, yes = np.transpose(self.counts) + 0.5
        return yes / (no + yes)

    @property
    def constant_outputs(self) -> Float[np.ndarray, " units"]:
        return np.log(self.shares / (1 - self.shares))

    def truth(self, columns: list[Values]) -> Truth:
        return np.column_stack(list(map(as_flags, self.names, columns)))

    def targets(self, truth: Truth) -> Targets:
        return truth.astype(np.float32)

    @property
    def smoothing_shares(self) -> tuple[float, ...]:
        """Each label's share of the label smoothing that goes to a yes."""
        return tuple(smoothing_shares(self.config, [1 - s, s])[1] for s in self.shares)

    @property
    def loss_key(self) -> Hashable:
        return super().loss_key, self.smoothing_shares, tuple(self.threshold)

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Float[Any, "rows labels"]:
        """Return whether each label is right. A missing label gets the mean of the row's others."""
        least = np.log(np.array([self.threshold], np.float32).clip(min=1e-30))
        right, blank = (outputs >= least) == targets, targets < 0
        mean = right.sum(1, keepdims=True) / (~blank).sum(1, keepdims=True).clip(min=1)
        return (right + blank * mean).astype(np.float32)

    def calibrated(self, outputs: Outputs, held_out: Encoded, train: Encoded) -> Self:
        """Calibrate each label as a binary task, on the rows where it is known."""
        task, truth = self, held_out.truth
        if not len(truth):
            return self
        weights = np.ones(len(truth)) if held_out.weights is None else held_out.weights
        if is_wanted(self.config):
            both = np.stack([log_probability_of_no(outputs), outputs], axis=2)
            fits = [
                calibrate(
                    both[:, position], truth[:, position], weights, np.array([1 - s, s]), None
                )
                for position, s in enumerate(self.shares)
            ]
            offsets = [yes - no for _, (no, yes) in fits]
            task = replace(self, sharpness=[fit[0] for fit in fits], offsets=offsets)
        best = [
            best_threshold(flags[flags >= 0] > 0, probabilities[flags >= 0], weights[flags >= 0])
            for flags, probabilities in zip(truth.T, task.probabilities(outputs).T, strict=True)
        ]
        return replace(task, auto_threshold=best)._with_thresholds()

    def _with_thresholds(self) -> Self:
        costs, asked = label_costs(self.config.costs, self.names), self.config.threshold
        if asked is None:
            threshold = [1 / (1 + cost) for cost in costs or [1.0] * self.width]
        else:
            threshold = self._auto if asked == "auto" else [asked] * self.width
        return replace(self, costs=costs, threshold=threshold)

    @property
    def _auto(self) -> list[float]:
        return [best or 0.5 for best in self.auto_threshold or [None] * self.width]

    @property
    def has_auto_threshold(self) -> bool:
        return any(self.auto_threshold or ())

    @property
    def decision(self) -> dict[str, Any]:
        names = "threshold", "sharpness", "offsets", "costs", "auto_threshold"
        return {name: getattr(self, name) for name in names}

    def probabilities(self, outputs: Outputs) -> Probabilities:
        xp, logits = outputs.__array_namespace__(), outputs - log_probability_of_no(outputs)
        logits = logits * (self.sharpness or 1) + (self.offsets or 0)
        return 1 / (1 + xp.exp(xp.minimum(-logits, 700)))

    def _from_probabilities(self, probabilities: Probabilities, truth: Truth) -> Predictions:
        chosen = (probabilities >= self.threshold).astype(np.int8)
        return LabelPredictions(truth, chosen, probabilities, costs=self.costs)

    def stored_predictions(self, predictions: Predictions) -> dict[str, np.ndarray]:
        auto = replace(self, threshold=self._auto).repredict(predictions)
        return predictions.arrays | {"predicted_auto": auto.predicted}

    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        """Predict each label's majority or, with costs, whichever costs less on these rows."""
        shares = np.array(self.prior) if self.prior else self.shares
        yes = shares > 0.5
        if self.costs:
            yes = weights @ (truth == 1) * self.costs > weights @ (truth == 0)
        chosen, probabilities = (np.broadcast_to(each, truth.shape) for each in (yes, shares))
        return LabelPredictions(truth, chosen.astype(np.int8), probabilities, costs=self.costs)

    def output_columns(self, predictions: Predictions) -> "pl.DataFrame":
        import polars as pl

        chosen = [
            typed_labels(f"prediction_{name}", words, self.text_labels)[column]
            for name, words, column in zip(
                self.names, self.words, predictions.predicted.T, strict=True
            )
        ]
        names = list(self.value_columns.values())
        return pl.DataFrame(
            [*chosen, *pl.DataFrame(predictions.probabilities, names, orient="row")]
        )

    @property
    def value_columns(self) -> dict[str, str]:
        return {name: f"probability_{name}" for name in self.names}

    def onnx_outputs(self, graph: Any, outputs: Any) -> None:
        probabilities = self.probabilities(outputs)
        graph.output("prediction", probabilities >= self.threshold, self.width)
        graph.output("probabilities", probabilities.astype(np.float32), self.width)

    def scores_by_label(self, predictions: Predictions) -> dict[str, Scores]:
        assert isinstance(predictions, LabelPredictions)
        metrics = [name for name in self.scored_metrics if name not in OVER_ALL_LABELS]
        return {
            name: {"rows": len(label.truth), "yes_rows": int(label.truth.sum())}
            | score(label, metrics)
            for name, label in zip(self.names, predictions.by_label, strict=True)
        }

    @property
    def record(self) -> TargetRecord:
        return super().record | {"counts": [yes for _, yes in self.counts]}

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        pairs = zip(target["names"], target["counts"], strict=True)
        return listed((f"{name} ({count:,} yes)" for name, count in pairs), 10)

    def warnings(self, predictions: Predictions) -> list[MlpxWarning]:
        never = (predictions.truth == 1).any(0) & ~predictions.predicted.any(0)
        if not (names := self._named(never)):
            return []
        advice = "Its probabilities still rank the rows. Try task.threshold=auto or task.costs."
        return [ScoreWarning(f"the model only ever predicts no for {names}. {advice}")]

    def calibration_warnings(self) -> list[MlpxWarning]:
        lacking = [best is None for best in self.auto_threshold or [None] * self.width]
        if self.config.threshold != "auto" or not (names := self._named(lacking)):
            return []
        needs = f"task.threshold=auto needs {MIN_FOR_THRESHOLD} validation rows of yes and of no"
        return [ScoreWarning(f"{needs}, so the threshold stays at 0.5 for {names}.")]

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        if not (names := self._named(~np.all(self.counts, 1))):
            return []
        return [ScoreWarning(f"nothing can be learnt of {names}: every training row is the same.")]

    def _named(self, chosen: Any) -> str:
        return listed([quoted(self.names[position]) for position in np.flatnonzero(chosen)], 5)
