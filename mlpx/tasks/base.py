"""The interface of a task: from targets to a loss, and from outputs to predictions.

*Outputs* are what a network's last layer gives: a log-probability for each class or label, or
scaled targets. *Truth* is the targets as they are scored: class numbers, or values in the user's
units. A *decision* is the rule between outputs and predictions: calibration and thresholds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Shaped

from mlpx.config.guess import Guess
from mlpx.config.schema import TaskConfig
from mlpx.config.settings import SETTINGS, Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.rows import Rows, TargetType, Values
from mlpx.data.store import Store
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.plugins import metric_name
from mlpx.records import RunRecord, Scores, TargetRecord
from mlpx.tasks.metrics import METRICS, Predictions, defined, metric_key, score
from mlpx.tasks.profile import TargetProfile
from mlpx.warnings import MlpxWarning

if TYPE_CHECKING:
    import polars as pl

Outputs = Float[Any, "rows outputs"]
Targets = Shaped[Any, "rows ..."]  # In the form that the loss takes.
Truth = Shaped[np.ndarray, "rows ..."]
ByMember = Float[Any, "members rows outputs"]
Shares = Float[np.ndarray, " members"]
PerRow = Float[Any, " rows"]
Loss = Callable[[Any, Outputs, Targets], PerRow]  # Its first argument is the task.
COMMON_SETTINGS = ("name", "output", "loss", "objective", "metrics", "non_negative")


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """A type of prediction, such as regression. An instance is fitted to the training targets."""

    name: ClassVar[str]
    target_type: ClassVar[TargetType]
    output_layers: ClassVar[tuple[str, ...]]  # The choices for `task.output`, the default first.
    losses: ClassVar[Mapping[str, Loss]]  # The choices for `task.loss`, the default first.
    # The settings under `task.` that it takes, beside COMMON_SETTINGS.
    settings: ClassVar[tuple[str, ...]]
    # Those of them that define what is predicted. Runs that differ in them are not comparable.
    target_settings: ClassVar[tuple[str, ...]] = ()
    metrics: ClassVar[tuple[str, ...]]
    headline_metrics: ClassVar[tuple[str, ...]]
    main_metric: ClassVar[str]  # Shown after every epoch.
    ranking_metric: ClassVar[str]
    # Metrics that depend only on the order of the scores.
    order_metrics: ClassVar[tuple[str, ...]] = ()
    baseline_name: ClassVar[str]
    charts: ClassVar[tuple[str, ...]]  # The titles of the report's charts that suit it.
    # Extra charts by title. Each is called with Matplotlib's axes and the predictions.
    custom_charts: ClassVar[Mapping[str, Callable[[Any, Any], None]]] = MappingProxyType({})
    has_conformal_intervals: ClassVar[bool] = True  # Whether `predict --interval` applies to it.
    averages: ClassVar[bool] = True  # Whether an ensemble's outputs can be averaged.

    config: TaskConfig
    names: list[str]  # The names of the target columns.
    output: str
    # The weighted mean of the training targets, or each class's or label's share of them.
    prior: list[float] | None = None
    user_loss: Callable[[Outputs, Targets], PerRow] | None = None
    user_metrics: Mapping[str, Callable[[Outputs, Targets], PerRow]] = field(default_factory=dict)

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
        """Return each row's stratum for a stratified split, or None to split without strata."""
        return None

    @classmethod
    def output_layers_for(cls, config: TaskConfig) -> dict[str, str]:
        """Map each allowed value of `task.output` to its layer. The first is the default."""
        return {name: name for name in cls.output_layers}

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, config: TaskConfig) -> Self:
        layers = cls.output_layers_for(config)
        if (output := config.output or next(iter(layers))) not in layers:
            raise UsageError(
                f"task.output must be {' or '.join(layers)} for this task and loss, not {output}."
            )
        cls._check_settings(vars(config))
        task = cls(config=config, names=dataset.target_names, output=layers[output])
        task = task._fitted(columns := [column[train] for column in dataset.rows.targets], dataset)
        weights = (
            np.ones(len(train)) if dataset.rows.weights is None else dataset.rows.weights[train]
        )
        return replace(task, prior=task._prior(task.truth(columns), weights))

    @classmethod
    def unused_settings(cls) -> list[str]:
        return [
            f.name for f in fields(TaskConfig) if f.name not in (*COMMON_SETTINGS, *cls.settings)
        ]

    @classmethod
    def _check_settings(cls, settings: Mapping[str, Any]) -> None:
        """Refuse other tasks' settings that default to null, as only a user sets them."""
        for key in cls.unused_settings():
            if settings.get(key) is not None and SETTINGS[f"task.{key}"].default is None:
                raise UsageError(f"task.{key} has no meaning for this task, which is {cls.name}.")

    @abstractmethod
    def _fitted(self, columns: list[Values], dataset: Dataset) -> Self:
        """Return a copy that is fitted to these training targets."""

    @abstractmethod
    def _prior(self, truth: Truth, weights: PerRow) -> list[float]: ...

    def with_encoder(self, encoder: Encoder) -> Self:
        """Return a copy that is fitted to the encoder too, which only an autoencoder needs."""
        return self

    @property
    def classifies(self) -> bool:
        return self.target_type in ("labels", "flags")

    def guesses(self, columns: list[Values]) -> list[Guess]:
        """Return the guesses that fitting to these targets made."""
        return []

    def to_json(self) -> dict[str, Any]:
        code = "config", "user_loss", "user_metrics"
        stored = (each.name for each in fields(self) if each.name not in code)
        return {"task": self.name} | {name: getattr(self, name) for name in stored}

    @classmethod
    def from_json(cls, stored: dict[str, Any], config: TaskConfig) -> Self:
        return cls(
            config=config, **{f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        )

    @classmethod
    def has_metric(cls, metric: str, own: Iterable[str] = ()) -> bool:
        """`own` is the value of `task.metrics`."""
        return metric in ("loss", *map(metric_name, own)) or metric_key(metric) in cls.metrics

    @classmethod
    def check_metric(cls, metric: str, own: Collection[str] = ()) -> None:
        if not cls.has_metric(metric, own):
            known = ("loss", *cls.metrics, *map(metric_name, own))
            hint = "" if metric in METRICS else nearest(metric, known)
            raise UsageError(
                f"there is no metric {quoted(metric)} for a {cls.name} task.{hint}",
                f"The metrics: {listed(known)}",
            )

    def check_scored(self, metric: str) -> None:
        """Refuse a metric that this task does not report under its settings."""
        self.check_metric(metric, own := self.config.metrics)
        if metric not in (known := ("loss", *self.scored_metrics, *map(metric_name, own))):
            raise UsageError(f"this run has no metric {metric}.", f"Its metrics: {listed(known)}")

    # From targets to a loss

    @property
    def width(self) -> int:
        """The number of units in the last layer."""
        return len(self.names)

    @property
    def output_width(self) -> int:
        return self.width

    @property
    def constant_outputs(self) -> Float[np.ndarray, " units"]:
        """The last layer's output for a constant prediction, which initialises its bias."""
        return np.zeros(self.width)

    def encode(
        self, encoder: Encoder, rows: Rows, index: np.ndarray, store: Store | None = None
    ) -> Encoded:
        """Encode the chosen rows' features, targets and weights."""
        numbers, codes = encoder.encode(rows, index, store)
        truth, targets = self._truth_and_targets(rows, index, numbers)
        sample = None if rows.weights is None else rows.weights[index] / encoder.mean_weight
        weights = self.loss_weights(truth, sample)
        return Encoded(
            numbers,
            codes,
            targets,
            None if weights is None else weights.astype(np.float32),
            truth,
            index,
            sample,
        )

    def _truth_and_targets(
        self, rows: Rows, index: np.ndarray, numbers: np.ndarray
    ) -> tuple[Truth, Targets]:
        if len(rows.targets) != len(self.names):
            raise UsageError(f"the model has {len(self.names)} targets, not {len(rows.targets)}.")
        truth = self.truth([column[index] for column in rows.targets])
        return truth, self.targets(truth)

    @abstractmethod
    def truth(self, columns: list[Values]) -> Truth: ...

    def targets(self, truth: Truth) -> Targets:
        return truth

    def numeric_targets(self, columns: list[Values]) -> Float[np.ndarray, "rows amounts"]:
        """Return the numeric targets, against which features are tested for a linear trend."""
        return np.empty((len(columns[0]), 0))

    def loss_weights(self, truth: Truth, sample_weights: PerRow | None) -> PerRow | None:
        return sample_weights

    def loss(self, outputs: Outputs, targets: Targets) -> PerRow:
        if self.user_loss:
            return self.user_loss(outputs, targets)
        return self.losses[self.config.loss or next(iter(self.losses))](self, outputs, targets)

    @property
    def loss_key(self) -> Hashable:
        """A key that is equal for tasks whose `loss` and `metric_terms` can share compiled code."""
        config = self.config
        return self.name, self.user_loss, config.loss, config.huber_delta, config.label_smoothing

    @property
    def metric_term_count(self) -> int:
        return len(self.names)

    @abstractmethod
    def metric_terms(self, outputs: Outputs, targets: Targets) -> Float[Any, "rows terms"]:
        """Return the terms that training sums, to report the main metric without a second pass."""

    @abstractmethod
    def main_score(self, mean_terms: Float[np.ndarray, " terms"]) -> float: ...

    # From outputs to predictions

    @abstractmethod
    def combine(self, outputs: ByMember, shares: Shares | None = None) -> Outputs:
        """Average an ensemble's outputs, equally or by `shares` that sum to 1."""

    def calibrated(self, outputs: Outputs, held_out: Encoded, train: Encoded) -> Self:
        """Return a copy whose decision rule is fitted to held-out rows."""
        return self

    @property
    def decision(self) -> dict[str, Any] | None:
        """The fields that `calibrated` sets, for the run's record."""
        return None

    def with_decision(self, decision: dict[str, Any] | None) -> Self:
        return replace(self, **decision or {})

    def with_decision_overrides(self, changes: Flat) -> Self:
        """Refuse a threshold or costs in `changes`. A classifier applies them instead."""
        self._check_settings(decision_settings(changes))
        return self

    def stored_predictions(self, predictions: Predictions) -> dict[str, np.ndarray]:
        """Return the arrays in which a run stores its held-out predictions."""
        return predictions.arrays

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Predictions:
        """Rebuild predictions from the arrays of `stored_predictions`."""
        return Predictions(arrays["truth"], arrays["predicted"], weights=arrays.get("weights"))

    @abstractmethod
    def predictions(self, outputs: Outputs, truth: Truth | None = None) -> Predictions: ...

    def predictions_for(self, outputs: Outputs, rows: Encoded) -> Predictions:
        """Return the predictions for these rows, with their truth and their sample weights."""
        return replace(self.predictions(outputs, rows.truth), weights=rows.sample_weights)

    @abstractmethod
    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        """Return the baseline's predictions, which use the training targets and no feature."""

    @abstractmethod
    def output_columns(self, predictions: Predictions) -> "pl.DataFrame":
        """Return the columns that `mlpx predict` writes."""

    @property
    @abstractmethod
    def value_columns(self) -> dict[str, str]:
        """The name of each predicted number, mapped to its column in `mlpx predict`."""

    @property
    def main_value(self) -> int:
        """The position in `value_columns` of the number that `explain` explains by default."""
        return 0

    @abstractmethod
    def onnx_outputs(self, graph: Any, outputs: Any) -> None:
        """Declare the outputs of an ONNX graph, given the ensemble's outputs in float64."""

    # Scores, descriptions and warnings

    @property
    def scored_metrics(self) -> tuple[str, ...]:
        return self.metrics

    def scores(
        self,
        outputs: Outputs,
        rows: Encoded,
        names: Iterable[str] = (),
        predictions: Predictions | None = None,
    ) -> Scores:
        """Compute `loss` and the named metrics, or all metrics if none is named."""
        names = list(names) or [*self.scored_metrics, *self.user_metrics]
        scores = {
            name: defined(np.average(values, weights=rows.sample_weights))
            for name, values in self.row_scores(outputs, rows, names).items()
        }
        if others := [name for name in names if name not in scores]:
            with np.errstate(all="ignore"):
                scores |= score(predictions or self.predictions_for(outputs, rows), others)
        return scores

    def row_scores(
        self, outputs: Outputs, rows: Encoded, names: Iterable[str]
    ) -> dict[str, PerRow]:
        """Return each row's loss, and its value of each of the user's metrics among `names`."""
        own = {name: self.user_metrics[name] for name in names if name in self.user_metrics}
        each = {name: np.asarray(own[name](outputs, rows.targets), np.float64) for name in own}
        return {"loss": self.row_losses(outputs, rows)} | each

    def mean_loss(self, outputs: Outputs, rows: Encoded) -> float:
        return float(np.average(self.row_losses(outputs, rows), weights=rows.sample_weights))

    def row_losses(self, outputs: Outputs, rows: Encoded) -> PerRow:
        """Return each row's loss, with class weights but without sample weights."""
        with np.errstate(all="ignore"):
            losses = np.asarray(self.loss(outputs, rows.targets), np.float64)
            by_class = self.loss_weights(rows.truth, None)
            return losses if by_class is None else losses * by_class

    def baseline(self, predictions: Predictions) -> Scores:
        """Score a constant prediction on the same rows."""
        constant = self.constant_predictions(predictions.truth, predictions.draws[0])
        return score(replace(constant, weights=predictions.weights), self.scored_metrics)

    def scores_by_label(self, predictions: Predictions) -> dict[str, Scores]:
        """Return each label's scores, if the task has several labels."""
        return {}

    @property
    def record(self) -> TargetRecord:
        return TargetRecord(
            names=self.names, output=self.output, classes=[], counts=[], positive=None
        )

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        """Return the text that follows the task's name in a run's summary."""
        return ""

    def warnings(self, predictions: Predictions) -> list[MlpxWarning]:
        """Return warnings about a finished model's predictions."""
        return []

    def calibration_warnings(self) -> list[MlpxWarning]:
        return []

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        return []


def decision_settings(changes: Flat) -> dict[str, Any]:
    """Pick the threshold and the costs from overrides, keyed by their names in `TaskConfig`."""
    keys = (key for key in keys_of(Stage.DECISION) if key in changes)
    return {key.removeprefix("task."): SETTINGS[key].check(changes[key]) for key in keys}
