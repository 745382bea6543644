"""Predicting one number, or several."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from mlpx.config.guess import Guess
from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.guess.target import guess_floor
from mlpx.data.rows import Coded, TargetType, Values
from mlpx.errors import UsageError
from mlpx.tasks.base import ByMember, Loss, Outputs, PerRow, Shares, Targets, Task, Truth
from mlpx.tasks.metrics import Predictions
from mlpx.tasks.profile import TargetProfile

if TYPE_CHECKING:
    import polars as pl

TINY = 1e-8


def _huber(task: Task, outputs: Outputs, targets: Targets) -> PerRow:
    error = abs(outputs - targets)
    inner = error.clip(max=task.config.huber_delta)
    return (inner * (error - inner / 2)).mean(1)


def _poisson(task: Task, outputs: Outputs, targets: Targets) -> PerRow:
    """Return half the Poisson deviance, which is 0 for a perfect prediction."""
    log = outputs.__array_namespace__().log
    return (outputs - targets + targets * (log(targets + TINY) - log(outputs + TINY))).mean(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Task):
    """The network learns each target as (truth - centre) / unit."""

    name = "regression"
    target_type: ClassVar[TargetType] = "numbers"
    output_layers: ClassVar[tuple[str, ...]] = ("identity", "softplus")
    losses: ClassVar[Mapping[str, Loss]] = MappingProxyType(
        {
            "mse": lambda _, outputs, targets: ((outputs - targets) ** 2).mean(1),
            "mae": lambda _, outputs, targets: abs(outputs - targets).mean(1),
            "huber": _huber,
            "poisson": _poisson,
        }
    )
    settings: ClassVar[tuple[str, ...]] = ("huber_delta", "scale_targets")
    metrics: ClassVar[tuple[str, ...]] = ("rmse", "mae", "r2")
    headline_metrics: ClassVar[tuple[str, ...]] = ("rmse", "r2", "mae")
    main_metric = ranking_metric = "rmse"
    baseline_name = "mean baseline"
    charts: ClassVar[tuple[str, ...]] = ("predicted against true", "residuals")

    centre: list[float] = field(default_factory=list)
    unit: list[float] = field(default_factory=list)
    # Whether predictions are clipped at zero.
    non_negative: list[bool] = field(default_factory=list)

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return not profile.looks_like_classes

    @classmethod
    def check(cls, profile: TargetProfile) -> None:
        if profile.text:
            raise UsageError(f"regression needs numbers, and the target {profile.name} holds text.")

    @classmethod
    def output_layers_for(cls, config: TaskConfig) -> dict[str, str]:
        return (
            {"softplus": "softplus"}
            if config.loss == "poisson"
            else super().output_layers_for(config)
        )

    def _fitted(self, columns: list[Values], dataset: Dataset) -> Self:
        values = self.numeric_targets(columns)
        if self.output == "identity":
            centre, unit = values.mean(0), values.std(0)
        elif values.min() < 0:
            raise UsageError(f"task.output=softplus cannot give a target of {values.min():g}.")
        else:
            centre, unit = np.zeros(len(columns)), values.mean(0)
        if not self.config.scale_targets:
            centre, unit = np.zeros(len(columns)), np.ones(len(columns))
        unit = np.where(unit > 0, unit, 1.0)
        if (typed := self.config.non_negative) and values.min() < 0:
            raise UsageError(f"task.non_negative=true cannot give a target of {values.min():g}.")
        floors = map(guess_floor, self.names, values.T)
        bounded = [bool(guess) if typed is None else typed for guess in floors]
        return replace(self, centre=centre.tolist(), unit=unit.tolist(), non_negative=bounded)

    def _prior(self, truth: Truth, weights: PerRow) -> list[float]:
        return np.average(truth, 0, weights).tolist()

    def guesses(self, columns: list[Values]) -> list[Guess]:
        floors = zip(
            map(guess_floor, self.names, self.numeric_targets(columns).T),
            self.non_negative,
            strict=False,
        )
        return [
            guess for guess, taken in floors if guess and taken and not self.config.non_negative
        ]

    def numeric_targets(self, columns: list[Values]) -> Float[np.ndarray, "rows targets"]:
        numbers = [column for column in columns if not isinstance(column, Coded)]
        if len(numbers) < len(columns):
            raise UsageError("regression needs numbers, and these targets are labels.")
        return np.stack(numbers, axis=1)

    def truth(self, columns: list[Values]) -> Truth:
        return self.numeric_targets(columns)

    def targets(self, truth: Truth) -> Targets:
        return ((truth - self.centre) / self.unit).astype(np.float32)

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Float[Any, "rows targets"]:
        return (outputs - targets) ** 2

    def main_score(self, mean_terms: Float[np.ndarray, " targets"]) -> float:
        return float(np.mean(np.sqrt(mean_terms) * self.unit))

    def combine(self, outputs: ByMember, shares: Shares | None = None) -> Outputs:
        return outputs.mean(0) if shares is None else (outputs * shares[:, None, None]).sum(0)

    def decode(self, outputs: Outputs) -> Any:
        """Convert outputs to the user's units, for a NumPy array or an ONNX value."""
        xp = outputs.__array_namespace__()
        return xp.maximum(outputs * self.unit + self.centre, self.floors)

    def predictions(self, outputs: Outputs, truth: Truth | None = None) -> Predictions:
        return Predictions(np.empty(0) if truth is None else truth, self.decode(outputs))

    @property
    def floors(self) -> np.ndarray:
        return np.where(self.non_negative or False, 0, -np.inf)

    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        mean = self.prior or (self.unit if self.output == "softplus" else self.centre)
        return Predictions(truth, np.broadcast_to(mean, truth.shape))

    def output_columns(self, predictions: Predictions) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(predictions.predicted, list(self.value_columns.values()), orient="row")

    @property
    def value_columns(self) -> dict[str, str]:
        several = len(self.names) > 1
        return {name: f"prediction_{name}" if several else "prediction" for name in self.names}

    def onnx_outputs(self, graph: Any, outputs: Any) -> None:
        if self.width > 1:
            graph.output("prediction", self.decode(outputs), self.width)
        else:
            graph.output("prediction", self.decode(outputs).reshape(-1))
