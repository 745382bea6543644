"""What the classification tasks share: the decision that turns probabilities into predictions.

A decision is a calibration, with thresholds or costs. It is fitted to validation rows after
training, and its thresholds and costs can be changed later without training again.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mlpx.config.schema import TaskConfig
from mlpx.config.settings import Flat
from mlpx.data.dataset import Dataset
from mlpx.errors import UsageError
from mlpx.records import RunRecord
from mlpx.tasks.base import ByMember, Outputs, Shares, Task, Truth, decision_settings
from mlpx.tasks.calibration import MIN_FOR_THRESHOLD
from mlpx.tasks.metrics import Predictions


@dataclass(frozen=True, eq=False, kw_only=True)
class Classification(Task):
    """A task whose networks give log-probabilities."""

    main_metric, ranking_metric = "accuracy", "log_loss"
    baseline_name = "majority baseline"
    predictions_type: ClassVar[type[Predictions]] = Predictions

    text_labels: bool = False  # The format has dtypes, and the labels are text, even "1".
    costs: list[float] | None = None  # The cost of missing each class or label.

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, config: TaskConfig) -> Self:
        return super().fit(dataset, train, config)._with_thresholds()

    @classmethod
    def _check_settings(cls, settings: Mapping[str, Any]) -> None:
        super()._check_settings(settings)
        if settings.get("costs") is not None and settings.get("threshold") is not None:
            raise UsageError("task.costs sets the threshold: give it or task.threshold, not both.")

    def check_scored(self, metric: str) -> None:
        if metric == "cost" and not self.costs:
            raise UsageError("the metric cost needs task.costs, as in: task.costs={Yes:5}")
        super().check_scored(metric)

    @property
    def scored_metrics(self) -> tuple[str, ...]:
        return tuple(name for name in self.metrics if name != "cost" or self.costs)

    def main_score(self, mean_terms: np.ndarray) -> float:
        return float(mean_terms.mean())

    def combine(self, outputs: ByMember, shares: Shares | None = None) -> Outputs:
        """Return the logarithm of the members' mean probabilities."""
        if shares is not None and not shares.all():
            outputs, shares = outputs[shares > 0], shares[shares > 0]
        if len(outputs if shares is None else shares) == 1:
            return outputs[0]
        xp, top = outputs.__array_namespace__(), outputs.max(0)
        powers = xp.exp(outputs - top[None])
        mean = powers.mean(0) if shares is None else (powers * shares[:, None, None]).sum(0)
        return top + xp.log(mean)

    @abstractmethod
    def probabilities(self, outputs: Outputs) -> Any:
        """Return calibrated probabilities, for a NumPy array or an ONNX value."""

    @abstractmethod
    def _from_probabilities(self, probabilities: np.ndarray, truth: Truth) -> Predictions: ...

    @abstractmethod
    def _with_thresholds(self) -> Self:
        """Return a copy with the costs and thresholds that its settings and calibration imply."""

    @property
    def has_auto_threshold(self) -> bool:
        return False

    def predictions(self, outputs: Outputs, truth: Truth | None = None) -> Predictions:
        return self._from_probabilities(
            self.probabilities(outputs), np.empty(0) if truth is None else truth
        )

    def repredict(self, predictions: Predictions) -> Predictions:
        """Apply this task's decision rule to the probabilities of other predictions."""
        chosen = self._from_probabilities(
            predictions.probabilities.astype(np.float64), predictions.truth
        )
        return replace(chosen, weights=predictions.weights)

    def with_decision_overrides(self, changes: Flat) -> Self:
        """Change the decision rule. With a threshold, the run's costs are used only for scoring."""
        self._check_settings(asked := decision_settings(changes))
        if asked.get("costs") is not None:
            asked["threshold"] = None
        if (config := replace(self.config, **asked)) == self.config:
            return self
        task = replace(self, config=config)._with_thresholds()
        if asked.get("threshold") == "auto" and not task.has_auto_threshold:
            raise UsageError(
                f"task.threshold=auto needs {MIN_FOR_THRESHOLD} validation rows of each class. "
                "This run had fewer, is not finished, or is too old to hold such a threshold.",
                "Give a number. To choose one, see the table of thresholds in: mlpx report RUN",
            )
        return task

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Predictions:
        return cls.predictions_type(
            arrays["truth"],
            arrays["predicted"],
            arrays["probabilities"],
            record["target"]["positive"],
            weights=arrays.get("weights"),
            costs=(record["decision"] or {}).get("costs"),
        )
