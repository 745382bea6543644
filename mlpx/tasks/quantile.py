"""Predicting quantiles of a number, such as its median and a lower and an upper bound."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from mlpx.data.encoder.base import Encoded
from mlpx.errors import UsageError
from mlpx.records import RunRecord
from mlpx.tasks.base import Outputs, PerRow, Targets, Truth
from mlpx.tasks.metrics import ERROR, METRICS, Metric, Predictions
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression

SHRINKAGE_ROWS = 20  # With this many validation rows, calibration applies half of its shift.
CHART_POINTS = 1000


@dataclass(frozen=True)
class QuantilePredictions(Predictions):
    """`predicted` has a column for each quantile, and `truth` has one column."""

    levels: tuple[float, ...] = ()


def pinball(errors: Any, levels: Sequence[float]) -> PerRow:
    """Return the mean pinball loss over quantiles. An error is the target minus the prediction."""
    return (errors * (np.array([levels], np.float32) - (errors < 0))).mean(1)


def _coverage(predictions: QuantilePredictions, level: float) -> np.ndarray:
    """The share of targets that are at or below a predicted quantile. Ideally it is `level`."""
    return predictions.mean(
        predictions.truth[:, 0] <= predictions.predicted[:, predictions.levels.index(level)]
    )


METRICS["pinball_loss"] = Metric(lambda a: a.mean(pinball(a.truth - a.predicted, a.levels)), ERROR)
METRICS["coverage_*"] = Metric(_coverage)


def _fan_chart(axes: Any, predictions: QuantilePredictions) -> None:
    order = np.argsort(predictions.predicted.mean(1))[:: 1 + len(predictions.truth) // CHART_POINTS]
    axes.plot(predictions.truth[order], ".", color="grey", markersize=3, label="true")
    for level, values in zip(predictions.levels, predictions.predicted[order].T, strict=True):
        axes.plot(values, linewidth=0.8, label=f"quantile {level}")
    axes.set(xlabel="rows, from the lowest prediction to the highest", ylabel="target", xticks=[])
    axes.legend(ncols=1 + len(predictions.levels) // 6)


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantile(Regression):
    """The network has an output for each quantile. Sorting them keeps them from crossing."""

    name = "quantile"
    output_layers = ("identity",)
    losses = MappingProxyType(
        {"pinball": lambda task, outputs, targets: pinball(targets - outputs, task.levels)}
    )
    settings = ("quantiles", "calibrate", "scale_targets")
    target_settings = ("quantiles",)
    metrics = ("pinball_loss", "coverage_*")
    headline_metrics = ("pinball_loss",)
    main_metric = ranking_metric = "pinball_loss"
    baseline_name = "constant quantiles"
    charts, custom_charts = (), MappingProxyType({"predicted quantiles": _fan_chart})
    has_conformal_intervals = False

    offsets: list[float] | None = None  # Calibration adds these to the outputs.

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return False

    @classmethod
    def check(cls, profile: TargetProfile) -> None:
        if profile.columns > 1:
            raise UsageError(f"task=quantile takes one target column, not {profile.columns}.")
        super().check(profile)

    @property
    def levels(self) -> tuple[float, ...]:
        if not self.config.quantiles:
            raise UsageError("task.quantiles needs at least one quantile, such as [0.5].")
        return self.config.quantiles

    @property
    def width(self) -> int:
        return len(self.levels)

    def _prior(self, truth: Truth, weights: PerRow) -> list[float]:
        return np.quantile(
            truth[:, 0], self.levels, weights=weights, method="inverted_cdf"
        ).tolist()

    @property
    def constant_outputs(self) -> np.ndarray:
        return self.targets(np.array(self.prior))

    @property
    def loss_key(self) -> Hashable:
        return super().loss_key, self.levels

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Any:
        return pinball(targets - outputs, self.levels)[:, None]

    def main_score(self, mean_terms: np.ndarray) -> float:
        return float(mean_terms[0] * self.unit[0])

    def calibrated(self, outputs: Outputs, held_out: Encoded, train: Encoded) -> Self:
        """Shift each output so that it covers its share of the validation rows."""
        if not self.config.calibrate or not (rows := len(held_out.truth)):
            return self
        offsets = [
            np.quantile(errors, level, weights=held_out.sample_weights, method="inverted_cdf")
            for errors, level in zip((held_out.targets - outputs).T, self.levels, strict=True)
        ]
        return replace(self, offsets=[float(o * rows / (rows + SHRINKAGE_ROWS)) for o in offsets])

    @property
    def decision(self) -> dict[str, Any]:
        return {"offsets": self.offsets}

    def decode(self, outputs: Outputs) -> Any:
        shifted = outputs + (self.offsets or 0)
        return super().decode(outputs.__array_namespace__().sort(shifted, axis=1))

    def predictions(self, outputs: Outputs, truth: Truth | None = None) -> Predictions:
        return QuantilePredictions(**super().predictions(outputs, truth).arrays, levels=self.levels)

    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        constant = np.broadcast_to(np.array(self.prior), (len(truth), self.width))
        return QuantilePredictions(truth, constant, levels=self.levels)

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Predictions:
        levels = tuple(record["config"]["task"]["quantiles"])
        return QuantilePredictions(**super().from_stored(arrays, record).arrays, levels=levels)

    @property
    def value_columns(self) -> dict[str, str]:
        return {f"quantile_{level}": f"quantile_{level}" for level in self.levels}

    @property
    def main_value(self) -> int:
        return int(np.abs(np.subtract(self.levels, 0.5)).argmin())

    @property
    def scored_metrics(self) -> tuple[str, ...]:
        return "pinball_loss", *(f"coverage_{level}" for level in self.levels)
