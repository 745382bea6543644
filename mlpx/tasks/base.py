"""What every task provides, from the user's targets to a loss, and from outputs to answers.

A network's *estimates* are what its output layer gives: a log-probability for each class or
label, or scaled targets. *Truth* is the targets as they are scored: class numbers, or the user's
own units. A *decision* is all that lies between estimates and answers: calibration and thresholds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Shaped

from mlpx.config.guess import Guess
from mlpx.config.schema import TaskConfig
from mlpx.config.settings import SETTINGS, Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.data.dataset import Source
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.rows import Rows, TargetKind, Values
from mlpx.data.store import Store
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.runs.records import RunRecord, Scores, TargetRecord
from mlpx.tasks.metrics import METRICS, Answers, defined, metric_key, score
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning

if TYPE_CHECKING:
    import polars as pl

Estimates = Float[Any, "rows outputs"]
Targets = Shaped[Any, "rows ..."]  # As the loss takes them.
Truth = Shaped[np.ndarray, "rows ..."]
ByMember = Float[Any, "members rows outputs"]
Shares = Float[np.ndarray, " members"]
PerRow = Float[Any, " rows"]
Loss = Callable[[Any, Estimates, Targets], PerRow]  # Its first argument is the task.
COMMON_SETTINGS = ("name", "output", "loss", "non_negative")


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """A kind of prediction. An instance is fitted to the targets of some training rows."""

    name: ClassVar[str]
    target_kind: ClassVar[TargetKind]
    outputs: ClassVar[tuple[str, ...]]  # Its output layers. The first is the default.
    losses: ClassVar[Mapping[str, Loss]]  # Likewise.
    settings: ClassVar[
        tuple[str, ...]
    ]  # Those under `task.` that it takes, beside COMMON_SETTINGS.
    metrics: ClassVar[tuple[str, ...]]
    headline_metrics: ClassVar[tuple[str, ...]]
    main_metric: ClassVar[str]  # Shown after every epoch.
    ranking_metric: ClassVar[str]
    order_metrics: ClassVar[tuple[str, ...]] = ()  # Those that no calibration can move.
    baseline_name: ClassVar[str]
    charts: ClassVar[tuple[str, ...]]  # The titles of the report's charts that suit it.
    # Charts of its own, by title. Each draws the predictions on Matplotlib's axes.
    own_charts: ClassVar[Mapping[str, Callable[[Any, Any], None]]] = MappingProxyType({})
    has_intervals: ClassVar[bool] = True  # Whether `predict --interval` applies to it.

    config: TaskConfig
    names: list[str]  # Of the target columns.
    output: str
    # The weighted mean of the training targets, or each class's or label's share of them.
    prior: list[float] | None = None
    own_loss: Callable[[Estimates, Targets], PerRow] | None = None

    # Choosing and fitting

    @classmethod
    @abstractmethod
    def suits(cls, profile: TargetProfile) -> bool:
        """Whether `task=auto` should take this task."""

    @classmethod
    @abstractmethod
    def check(cls, profile: TargetProfile) -> None:
        """Refuse targets that this task cannot learn."""

    @classmethod
    def strata(cls, columns: list[Values]) -> np.ndarray | None:
        """A code for each row, if a split should keep each code's share."""
        return None

    @classmethod
    def outputs_for(cls, config: TaskConfig) -> dict[str, str]:
        """From each value that `task.output` may have to its layer. The first is the default."""
        return {name: name for name in cls.outputs}

    @classmethod
    def fit(cls, source: Source, train: np.ndarray, config: TaskConfig) -> Self:
        outputs = cls.outputs_for(config)
        if (output := config.output or next(iter(outputs))) not in outputs:
            raise UsageError(
                f"task.output must be {' or '.join(outputs)} for this task and loss, not {output}."
            )
        cls._check_settings(vars(config))
        task = cls(config=config, names=source.target_names, output=outputs[output])
        task = task._fitted(columns := [column[train] for column in source.rows.targets], source)
        weights = np.ones(len(train)) if source.rows.weights is None else source.rows.weights[train]
        return replace(
            task,
            prior=task._prior(
                task.truth(
                    columns,
                ),
                weights,
            ),
        )

    @classmethod
    def unused_settings(cls) -> list[str]:
        return [
            f.name for f in fields(TaskConfig) if f.name not in (*COMMON_SETTINGS, *cls.settings)
        ]

    @classmethod
    def _check_settings(cls, settings: Mapping[str, Any]) -> None:
        """Settings that are unset by default name classes or thresholds, so no preset has them."""
        for key in cls.unused_settings():
            if settings.get(key) is not None and SETTINGS[f"task.{key}"].default is None:
                raise UsageError(f"task.{key} has no meaning for this task, which is {cls.name}.")

    @abstractmethod
    def _fitted(self, columns: list[Values], source: Source) -> Self:
        """With what the training rows' targets show."""

    @abstractmethod
    def _prior(self, truth: Truth, weights: PerRow) -> list[float]: ...

    def guesses(self, columns: list[Values]) -> list[Guess]:
        """Those that fitting it to these targets made."""
        return []

    def to_json(self) -> dict[str, Any]:
        stored = (each.name for each in fields(self) if each.name not in ("config", "own_loss"))
        return {"task": self.name} | {name: getattr(self, name) for name in stored}

    @classmethod
    def from_json(cls, stored: dict[str, Any], config: TaskConfig) -> Self:
        return cls(
            config=config, **{f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        )

    @classmethod
    def has_metric(cls, metric: str) -> bool:
        return metric == "loss" or metric_key(metric) in cls.metrics

    @classmethod
    def check_metric(cls, metric: str) -> None:
        if not cls.has_metric(metric):
            known = ("loss", *cls.metrics)
            hint = "" if metric in METRICS else nearest(metric, known)
            raise UsageError(
                f"there is no metric {quoted(metric)} for a {cls.name} task.{hint}",
                f"The metrics: {listed(known)}",
            )

    def check_scored(self, metric: str) -> None:
        """Refuse also a metric that the task has only with other settings."""
        self.check_metric(metric)
        if metric not in (known := ("loss", *self.scored_metrics)):
            raise UsageError(f"this run has no metric {metric}.", f"Its metrics: {listed(known)}")

    # From targets to a loss

    @property
    def width(self) -> int:
        """How many units the last layer has."""
        return len(self.names)

    @property
    def estimate_width(self) -> int:
        return self.width

    @property
    def constant_outputs(self) -> Float[np.ndarray, " units"]:
        """What the last layer of a network that knows no feature should give."""
        return np.zeros(self.width)

    def encode(
        self, encoder: Encoder, rows: Rows, index: np.ndarray, store: Store | None = None
    ) -> Encoded:
        """The chosen rows as a network trains on them and is scored on them."""
        if len(rows.targets) != len(self.names):
            raise UsageError(f"the model has {len(self.names)} targets, not {len(rows.targets)}.")
        truth = self.truth([column[index] for column in rows.targets])
        sample = None if rows.weights is None else rows.weights[index] / encoder.mean_weight
        weights = self.loss_weights(truth, sample)
        return Encoded(
            *encoder.encode(rows, index, store),
            self.targets(truth),
            None if weights is None else weights.astype(np.float32),
            truth,
            index,
            sample,
        )

    @abstractmethod
    def truth(self, columns: list[Values]) -> Truth: ...

    def targets(self, truth: Truth) -> Targets:
        return truth

    def amounts(self, columns: list[Values]) -> Float[np.ndarray, "rows amounts"]:
        """The targets that are quantities, which a feature may follow in a straight line."""
        return np.empty((len(columns[0]), 0))

    def loss_weights(self, truth: Truth, sample_weights: PerRow | None) -> PerRow | None:
        return sample_weights

    def loss(self, estimates: Estimates, targets: Targets) -> PerRow:
        if self.own_loss:
            return self.own_loss(estimates, targets)
        return self.losses[self.config.loss or next(iter(self.losses))](self, estimates, targets)

    @property
    def loss_key(self) -> Hashable:
        """Equal for tasks whose `loss` and `tally` can share compiled code."""
        config = self.config
        return self.name, self.own_loss, config.loss, config.huber_delta, config.label_smoothing

    @abstractmethod
    def tally(self, estimates: Estimates, targets: Targets) -> Float[Any, "rows tallies"]:
        """What training sums over the rows, so as to show the main metric without a second pass."""

    @abstractmethod
    def main_score(self, mean_tally: Float[np.ndarray, " tallies"]) -> float: ...

    # From estimates to answers

    @abstractmethod
    def combine(self, estimates: ByMember, shares: Shares | None = None) -> Estimates:
        """An ensemble's estimates. By default its members count alike; `shares` sum to 1."""

    def calibrated(self, estimates: Estimates, held_out: Encoded, train: Encoded) -> Self:
        """With its decision fitted to held-out rows."""
        return self

    @property
    def decision(self) -> dict[str, Any] | None:
        """What `calibrated` sets, for the run's record."""
        return None

    def with_decision(self, decision: dict[str, Any] | None) -> Self:
        return replace(self, **decision or {})

    def deciding(self, changes: Flat) -> Self:
        """With the threshold or the costs that `changes` gives. Its other keys are ignored."""
        self._check_settings(decision_settings(changes))
        return self

    def stored_answers(self, answers: Answers) -> dict[str, np.ndarray]:
        """What a run keeps of its held-out answers, with a line for each row."""
        return answers.arrays

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Answers:
        """The predictions whose arrays `stored_answers` gave."""
        return Answers(arrays["truth"], arrays["predicted"], weights=arrays.get("weights"))

    @abstractmethod
    def answers(self, estimates: Estimates, truth: Truth | None = None) -> Answers: ...

    def answers_for(self, estimates: Estimates, rows: Encoded) -> Answers:
        """Beside the rows' truth, and weighted as the rows are."""
        return replace(self.answers(estimates, rows.truth), weights=rows.sample_weights)

    @abstractmethod
    def constant_answers(self, truth: Truth, weights: PerRow) -> Answers:
        """Those of a model that knows the training targets, and no feature."""

    @abstractmethod
    def output_columns(self, answers: Answers) -> "pl.DataFrame":
        """What `mlpx predict` writes."""

    @property
    @abstractmethod
    def value_columns(self) -> dict[str, str]:
        """For each number that is predicted: what it is of, and its column in `mlpx predict`."""

    @property
    def main_value(self) -> int:
        """Which of those `explain` takes by default."""
        return 0

    @abstractmethod
    def onnx_outputs(self, graph: Any, estimates: Any) -> None:
        """Declare the outputs of an ONNX graph, given the ensemble's outputs in float64."""

    # Scores, and words for people

    @property
    def scored_metrics(self) -> tuple[str, ...]:
        return self.metrics

    def scores(
        self,
        estimates: Estimates,
        rows: Encoded,
        names: Iterable[str] = (),
        answers: Answers | None = None,
    ) -> Scores:
        """`loss` and the named metrics, or all of them. `answers` are by default this task's."""
        scores = {"loss": defined(self.mean_loss(estimates, rows))}
        if others := [name for name in names or self.scored_metrics if name != "loss"]:
            with np.errstate(all="ignore"):
                scores |= score(answers or self.answers_for(estimates, rows), others)
        return scores

    def mean_loss(self, estimates: Estimates, rows: Encoded) -> float:
        return float(np.average(self.row_losses(estimates, rows), weights=rows.sample_weights))

    def row_losses(self, estimates: Estimates, rows: Encoded) -> PerRow:
        """With any class weights, and without the sample weights."""
        with np.errstate(all="ignore"):
            losses = np.asarray(self.loss(estimates, rows.targets), np.float64)
            by_class = self.loss_weights(rows.truth, None)
            return losses if by_class is None else losses * by_class

    def baseline(self, answers: Answers) -> Scores:
        """The scores of a constant answer to the same rows."""
        constant = self.constant_answers(answers.truth, answers.draws[0])
        return score(replace(constant, weights=answers.weights), self.scored_metrics)

    def scores_by_label(self, answers: Answers) -> dict[str, Scores]:
        """Only a task with several labels has these."""
        return {}

    @property
    def record(self) -> TargetRecord:
        return TargetRecord(
            names=self.names, output=self.output, classes=[], counts=[], positive=None
        )

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        """What a run's summary adds to the task's name."""
        return ""

    def doubts(self, answers: Answers) -> list[MlpxWarning]:
        """What is suspect about a finished model's answers."""
        return []

    def calibration_warnings(self) -> list[MlpxWarning]:
        return []

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        return []


def decision_settings(changes: Flat) -> dict[str, Any]:
    """The threshold and the costs among these overrides, by their names in `TaskConfig`."""
    keys = (key for key in keys_of(Stage.DECISION) if key in changes)
    return {key.removeprefix("task."): SETTINGS[key].check(changes[key]) for key in keys}
