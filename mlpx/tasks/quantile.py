"""Predicting quantiles of a number, such as its median and a lower and an upper bound."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from mlpx.data.encoder.base import Encoded
from mlpx.errors import UsageError
from mlpx.runs.records import RunRecord
from mlpx.tasks.base import Estimates, PerRow, Targets, Truth
from mlpx.tasks.metrics import ERROR, METRICS, Answers, Metric
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression

SHRINKAGE_ROWS = 20  # With this many validation rows, calibration goes half of its way.
CHART_POINTS = 1000


@dataclass(frozen=True)
class QuantileAnswers(Answers):
    """`predicted` has a column for each quantile, and `truth` has one column."""

    levels: tuple[float, ...] = ()


def pinball(errors: Any, levels: Sequence[float]) -> PerRow:
    """The mean over the quantiles. An error is the target minus its predicted quantile."""
    return (errors * (np.array([levels], np.float32) - (errors < 0))).mean(1)


def _coverage(answers: QuantileAnswers, level: float) -> np.ndarray:
    """The share of targets that are at or below a predicted quantile. Ideally it is `level`."""
    return answers.mean(answers.truth[:, 0] <= answers.predicted[:, answers.levels.index(level)])


METRICS["pinball_loss"] = Metric(lambda a: a.mean(pinball(a.truth - a.predicted, a.levels)), ERROR)
METRICS["coverage_*"] = Metric(_coverage)


def _fan_chart(axes: Any, answers: QuantileAnswers) -> None:
    order = np.argsort(answers.predicted.mean(1))[:: 1 + len(answers.truth) // CHART_POINTS]
    axes.plot(answers.truth[order], ".", color="grey", markersize=3, label="true")
    for level, values in zip(answers.levels, answers.predicted[order].T, strict=True):
        axes.plot(values, linewidth=0.8, label=f"quantile {level}")
    axes.set(xlabel="rows, from the lowest prediction to the highest", ylabel="target", xticks=[])
    axes.legend(ncols=1 + len(answers.levels) // 6)


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantile(Regression):
    """The network has an output for each quantile. Sorting them keeps them from crossing."""

    name = "quantile"
    outputs = ("identity",)
    losses = MappingProxyType(
        {"pinball": lambda task, estimates, targets: pinball(targets - estimates, task.levels)}
    )
    settings = ("quantiles", "calibrate")
    metrics = ("pinball_loss", "coverage_*")
    headline_metrics = ("pinball_loss",)
    main_metric = ranking_metric = "pinball_loss"
    baseline_name = "constant quantiles"
    charts, own_charts = (), MappingProxyType({"predicted quantiles": _fan_chart})
    has_intervals = False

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
        return tuple(sorted(set(self.config.quantiles)))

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

    def tally(self, estimates: Estimates, targets: Targets) -> Any:
        return pinball(targets - estimates, self.levels)[:, None]

    def main_score(self, mean_tally: np.ndarray) -> float:
        return float(mean_tally[0] * self.unit[0])

    def calibrated(self, estimates: Estimates, held_out: Encoded, train: Encoded) -> Self:
        """Shift each output so that it covers its share of the validation rows."""
        if not self.config.calibrate or not (rows := len(held_out.truth)):
            return self
        offsets = [
            np.quantile(errors, level, weights=held_out.sample_weights, method="inverted_cdf")
            for errors, level in zip((held_out.targets - estimates).T, self.levels, strict=True)
        ]
        return replace(self, offsets=[float(o * rows / (rows + SHRINKAGE_ROWS)) for o in offsets])

    @property
    def decision(self) -> dict[str, Any]:
        return {"offsets": self.offsets}

    def decode(self, estimates: Estimates) -> Any:
        shifted = estimates + (self.offsets or 0)
        return super().decode(estimates.__array_namespace__().sort(shifted, axis=1))

    def answers(self, estimates: Estimates, truth: Truth | None = None) -> Answers:
        return QuantileAnswers(**super().answers(estimates, truth).arrays, levels=self.levels)

    def constant_answers(self, truth: Truth, weights: PerRow) -> Answers:
        constant = np.broadcast_to(np.array(self.prior), (len(truth), self.width))
        return QuantileAnswers(truth, constant, levels=self.levels)

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Answers:
        levels = tuple(sorted(set(record["config"]["task"]["quantiles"])))
        return QuantileAnswers(**super().from_stored(arrays, record).arrays, levels=levels)

    @property
    def value_columns(self) -> dict[str, str]:
        return {f"quantile_{level}": f"quantile_{level}" for level in self.levels}

    @property
    def main_value(self) -> int:
        return int(np.abs(np.subtract(self.levels, 0.5)).argmin())

    @property
    def scored_metrics(self) -> tuple[str, ...]:
        return "pinball_loss", *(f"coverage_{level}" for level in self.levels)
