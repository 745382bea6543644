"""Predicting several yes/no labels, of which a row may have any number."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float, Int

from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Source
from mlpx.data.encoder.base import Encoded
from mlpx.data.rows import Values, as_coded
from mlpx.data.yes_no import as_flags
from mlpx.errors import UsageError, listed, quoted
from mlpx.runs.records import Scores, TargetRecord
from mlpx.tasks.base import Estimates, PerRow, Targets, Truth
from mlpx.tasks.calibration import FEWEST_FOR_THRESHOLD, best_threshold, calibrate, is_wanted
from mlpx.tasks.decision import Classification
from mlpx.tasks.label_predictions import OVER_ALL_LABELS, LabelAnswers
from mlpx.tasks.labels import label_costs, smoothing_shares, typed_labels
from mlpx.tasks.metrics import Answers, score
from mlpx.tasks.multiclass import Multiclass
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning, ScoreWarning

if TYPE_CHECKING:
    import polars as pl

Chances = Float[Any, "rows labels"]  # Of a yes.
ALMOST_CERTAIN = -1e-30  # A log-probability. Any nearer to 0, and a no would be impossible.


def log_chance_of_no(estimates: Estimates) -> Estimates:
    xp = estimates.__array_namespace__()
    return xp.log(-xp.expm1(xp.minimum(estimates, ALMOST_CERTAIN)))


def _smoothed(task: "Multilabel", targets: Targets) -> Targets:
    smoothing = task.config.label_smoothing
    return targets * (1 - smoothing) + smoothing * np.array([task.smoothing_shares], np.float32)


def _cross_entropy(task: "Multilabel", estimates: Estimates, targets: Targets) -> PerRow:
    yes = _smoothed(task, targets)
    return -((yes * estimates + (1 - yes) * log_chance_of_no(estimates)) * (targets >= 0)).mean(1)


def _mse(task: "Multilabel", estimates: Estimates, targets: Targets) -> PerRow:
    errors = estimates.__array_namespace__().exp(estimates) - _smoothed(task, targets)
    return (errors**2 * (targets >= 0)).mean(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Multilabel(Classification):
    """The network gives each label's log-probability of a yes. A truth of -1 is a blank.

    Each list has an item for each label.
    """

    name = "multilabel"
    target_kind = "flags"
    outputs = ("sigmoids",)
    losses = MappingProxyType({"cross_entropy": _cross_entropy, "mse": _mse})
    settings = ("threshold", "costs", "label_smoothing", "smooth_towards", "calibrate")
    metrics = (*Multiclass.metrics, *OVER_ALL_LABELS)
    headline_metrics = ("f1", "micro_f1", "roc_auc", "log_loss")
    order_metrics = ("roc_auc", "average_precision")
    charts = ("ROC curve of each label", "calibration of all labels")
    answers_type = LabelAnswers

    words: list[list[str]] = field(default_factory=list)  # No and yes, as the user spells them.
    counts: list[list[int]] = field(default_factory=list)  # Training rows with a no, and a yes.

    threshold: list[float] = field(default_factory=list)
    auto_threshold: list[float | None] | None = None  # With the best F1 on the validation rows.
    sharpness: list[float] | None = None  # Calibration multiplies the log-odds by this,
    offsets: list[float] | None = None  # and then adds this.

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
        """Each row goes by its rarest label, so that every part gets its share of that."""
        yes = np.column_stack([as_flags("a label", column) > 0 for column in columns])
        by_rarity = yes[:, np.argsort(yes.sum(0), kind="stable")]
        return as_coded(np.where(yes.any(1), by_rarity.argmax(1), -1.0)).codes

    @classmethod
    def outputs_for(cls, config: TaskConfig) -> dict[str, str]:
        return {"sigmoid": "sigmoids", "sigmoids": "sigmoids"}

    def _fitted(self, columns: list[Values], source: Source) -> Self:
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
        if source.layout:
            words = [list(column.labels) for column in source.layout.targets]
        else:
            words = [column.keys for column in columns]  # type: ignore[union-attr]
        return replace(self, words=words, counts=counts.tolist(), text_labels=source.text_labels)

    def _prior(self, truth: Truth, weights: PerRow) -> list[float]:
        yes, known = (
            (weights / weights.mean()) @ (truth == 1),
            (weights / weights.mean()) @ (truth >= 0),
        )
        return ((yes + 0.5) / (known + 1)).tolist()

    @property
    def shares(self) -> Float[np.ndarray, " labels"]:
        """Of a yes in training. Half a row on each side keeps them from 0 and 1."""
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
        """What each label's yes gets of the label smoothing."""
        return tuple(smoothing_shares(self.config, [1 - s, s])[1] for s in self.shares)

    @property
    def loss_key(self) -> Hashable:
        return super().loss_key, self.smoothing_shares, tuple(self.threshold)

    def tally(self, estimates: Estimates, targets: Targets) -> Float[Any, "rows labels"]:
        """A blank label is tallied as the mean of the row's others."""
        least = np.log(np.array([self.threshold], np.float32).clip(min=1e-30))
        right, blank = (estimates >= least) == targets, targets < 0
        mean = right.sum(1, keepdims=True) / (~blank).sum(1, keepdims=True).clip(min=1)
        return (right + blank * mean).astype(np.float32)

    def calibrated(self, estimates: Estimates, held_out: Encoded, train: Encoded) -> Self:
        """Each label is calibrated as a binary task is, on the rows where it is not blank."""
        task, truth = self, held_out.truth
        if not len(truth):
            return self
        weights = np.ones(len(truth)) if held_out.weights is None else held_out.weights
        if is_wanted(self.config):
            both = np.stack([log_chance_of_no(estimates), estimates], axis=2)
            fits = [
                calibrate(both[:, place], truth[:, place], weights, np.array([1 - s, s]), None)
                for place, s in enumerate(self.shares)
            ]
            offsets = [yes - no for _, (no, yes) in fits]
            task = replace(self, sharpness=[fit[0] for fit in fits], offsets=offsets)
        best = [
            best_threshold(flags[flags >= 0] > 0, chances[flags >= 0], weights[flags >= 0])
            for flags, chances in zip(truth.T, task.probabilities(estimates).T, strict=True)
        ]
        return replace(task, auto_threshold=best)._decided()

    def _decided(self) -> Self:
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

    def probabilities(self, estimates: Estimates) -> Chances:
        xp, logits = estimates.__array_namespace__(), estimates - log_chance_of_no(estimates)
        logits = logits * (self.sharpness or 1) + (self.offsets or 0)
        return 1 / (1 + xp.exp(xp.minimum(-logits, 700)))

    def _answers(self, chances: Chances, truth: Truth) -> Answers:
        chosen = (chances >= self.threshold).astype(np.int8)
        return LabelAnswers(truth, chosen, chances, costs=self.costs)

    def stored_answers(self, answers: Answers) -> dict[str, np.ndarray]:
        auto = replace(self, threshold=self._auto).redecided(answers)
        return answers.arrays | {"predicted_auto": auto.predicted}

    def constant_answers(self, truth: Truth, weights: PerRow) -> Answers:
        """The commoner answer in training or, with costs, the one that costs these rows less."""
        shares = np.array(self.prior) if self.prior else self.shares
        yes = shares > 0.5
        if self.costs:
            yes = weights @ (truth == 1) * self.costs > weights @ (truth == 0)
        chosen, chances = (np.broadcast_to(each, truth.shape) for each in (yes, shares))
        return LabelAnswers(truth, chosen.astype(np.int8), chances, costs=self.costs)

    def output_columns(self, answers: Answers) -> "pl.DataFrame":
        import polars as pl

        chosen = [
            typed_labels(f"prediction_{name}", words, self.text_labels)[column]
            for name, words, column in zip(self.names, self.words, answers.predicted.T, strict=True)
        ]
        names = list(self.value_columns.values())
        return pl.DataFrame([*chosen, *pl.DataFrame(answers.probabilities, names, orient="row")])

    @property
    def value_columns(self) -> dict[str, str]:
        return {name: f"probability_{name}" for name in self.names}

    def onnx_outputs(self, graph: Any, estimates: Any) -> None:
        probabilities = self.probabilities(estimates)
        graph.output("prediction", probabilities >= self.threshold, self.width)
        graph.output("probabilities", probabilities.astype(np.float32), self.width)

    def scores_by_label(self, answers: Answers) -> dict[str, Scores]:
        assert isinstance(answers, LabelAnswers)
        metrics = [name for name in self.scored_metrics if name not in OVER_ALL_LABELS]
        return {
            name: {"rows": len(own.truth), "yes_rows": int(own.truth.sum())} | score(own, metrics)
            for name, own in zip(self.names, answers.by_label, strict=True)
        }

    @property
    def record(self) -> TargetRecord:
        return super().record | {"counts": [yes for _, yes in self.counts]}

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        pairs = zip(target["names"], target["counts"], strict=True)
        return listed((f"{name} ({count:,} yes)" for name, count in pairs), 10)

    def doubts(self, answers: Answers) -> list[MlpxWarning]:
        never = (answers.truth == 1).any(0) & ~answers.predicted.any(0)
        if not (names := self._named(never)):
            return []
        advice = "Its probabilities still rank the rows. Try task.threshold=auto or task.costs."
        return [ScoreWarning(f"the model only ever predicts no for {names}. {advice}")]

    def calibration_warnings(self) -> list[MlpxWarning]:
        lacking = [best is None for best in self.auto_threshold or [None] * self.width]
        if self.config.threshold != "auto" or not (names := self._named(lacking)):
            return []
        needs = f"task.threshold=auto needs {FEWEST_FOR_THRESHOLD} validation rows of yes and of no"
        return [ScoreWarning(f"{needs}, so the threshold stays at 0.5 for {names}.")]

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        if not (names := self._named(~np.all(self.counts, 1))):
            return []
        return [ScoreWarning(f"nothing can be learnt of {names}: every training row is the same.")]

    def _named(self, chosen: Any) -> str:
        return listed([quoted(self.names[place]) for place in np.flatnonzero(chosen)], 5)
