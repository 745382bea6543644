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
from mlpx.data.dataset import Source
from mlpx.errors import UsageError
from mlpx.runs.records import RunRecord
from mlpx.tasks.base import ByMember, Estimates, Shares, Task, Truth, decision_settings
from mlpx.tasks.calibration import FEWEST_FOR_THRESHOLD
from mlpx.tasks.metrics import Answers


@dataclass(frozen=True, eq=False, kw_only=True)
class Classification(Task):
    """A task whose networks give log-probabilities."""

    main_metric, ranking_metric = "accuracy", "log_loss"
    baseline_name = "majority baseline"
    answers_type: ClassVar[type[Answers]] = Answers

    text_labels: bool = False  # The file has types, and its labels are text, even "1".
    costs: list[float] | None = None  # Of missing each class or label.

    @classmethod
    def fit(cls, source: Source, train: np.ndarray, config: TaskConfig) -> Self:
        return super().fit(source, train, config)._decided()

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

    def main_score(self, mean_tally: np.ndarray) -> float:
        return float(mean_tally.mean())

    def combine(self, estimates: ByMember, shares: Shares | None = None) -> Estimates:
        """The logarithm of the members' mean probabilities."""
        if shares is not None and not shares.all():
            estimates, shares = estimates[shares > 0], shares[shares > 0]
        if len(estimates if shares is None else shares) == 1:
            return estimates[0]
        xp, top = estimates.__array_namespace__(), estimates.max(0)
        powers = xp.exp(estimates - top[None])
        mean = powers.mean(0) if shares is None else (powers * shares[:, None, None]).sum(0)
        return top + xp.log(mean)

    @abstractmethod
    def probabilities(self, estimates: Estimates) -> Any:
        """Calibrated, from a NumPy array or an ONNX value."""

    @abstractmethod
    def _answers(self, probabilities: np.ndarray, truth: Truth) -> Answers: ...

    @abstractmethod
    def _decided(self) -> Self:
        """With the costs and the thresholds that follow from its settings and its calibration."""

    @property
    def has_auto_threshold(self) -> bool:
        return False

    def answers(self, estimates: Estimates, truth: Truth | None = None) -> Answers:
        return self._answers(self.probabilities(estimates), np.empty(0) if truth is None else truth)

    def redecided(self, answers: Answers) -> Answers:
        """What this task would predict, given the probabilities of other predictions."""
        chosen = self._answers(answers.probabilities.astype(np.float64), answers.truth)
        return replace(chosen, weights=answers.weights)

    def deciding(self, changes: Flat) -> Self:
        """A threshold overrules the costs of training, which then serve only for the scores."""
        self._check_settings(asked := decision_settings(changes))
        if asked.get("costs") is not None:
            asked["threshold"] = None
        if (config := replace(self.config, **asked)) == self.config:
            return self
        task = replace(self, config=config)._decided()
        if asked.get("threshold") == "auto" and not task.has_auto_threshold:
            raise UsageError(
                f"task.threshold=auto needs {FEWEST_FOR_THRESHOLD} validation rows of each class. "
                "This run had fewer, is not finished, or is too old to hold such a threshold.",
                "Give a number. To choose one, see the table of thresholds in: mlpx report RUN",
            )
        return task

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Answers:
        return cls.answers_type(
            arrays["truth"],
            arrays["predicted"],
            arrays["probabilities"],
            record["target"]["positive"],
            weights=arrays.get("weights"),
            costs=(record["decision"] or {}).get("costs"),
        )
