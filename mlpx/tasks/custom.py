"""A head of the user's own: `task.outputs` numbers, whose meaning only their `task.loss` knows."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Values
from mlpx.errors import UsageError
from mlpx.plugins import is_dotted
from mlpx.records import Scores
from mlpx.tasks.base import Outputs, Targets
from mlpx.tasks.metrics import Predictions
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomHead(Regression):
    """The outputs are the predictions, as they are. Only the user's loss and metrics score them."""

    name = "custom"
    output_layers = ("identity",)
    losses = MappingProxyType({})
    settings = ("outputs", "scale_targets")
    target_settings = ("loss", "scale_targets")
    metrics = charts = ()
    headline_metrics = ("loss",)
    main_metric = ranking_metric = "loss"
    baseline_name = "no baseline"
    has_conformal_intervals = averages = False

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return False

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, config: TaskConfig) -> Self:
        if not (config.outputs and is_dotted(config.loss)):
            raise UsageError(
                "a head of your own needs both task.outputs and a task.loss of your own.",
                "mlpx validates by that loss, as it cannot know what the outputs mean.",
            )
        return super().fit(dataset, train, config)

    def guesses(self, columns: list[Values]) -> list[Guess]:
        return []

    @property
    def width(self) -> int:
        return self.config.outputs or 1

    @property
    def metric_term_count(self) -> int:
        return 1

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Any:
        return self.loss(outputs, targets)[:, None]

    def main_score(self, mean_terms: np.ndarray) -> float:
        return float(mean_terms[0])

    def decode(self, outputs: Outputs) -> Any:
        return outputs

    def baseline(self, predictions: Predictions) -> Scores:
        return {}

    @property
    def value_columns(self) -> dict[str, str]:
        return {f"output_{n}": f"output_{n}" for n in range(1, self.width + 1)}
