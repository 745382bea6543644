"""The metrics by name: their directions, their tasks, and requirements on them."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from mlpx.errors import RunError, UsageError, listed, nearest, quoted

MetricName = Literal[
    "loss", "accuracy", "balanced_accuracy", "precision", "recall", "f1",
    "log_loss", "roc_auc", "average_precision", "rmse", "mae", "r2",
]  # fmt: skip
METRICS: tuple[str, ...] = get_args(MetricName)
REGRESSION_METRICS = ("rmse", "mae", "r2")
LOWER_IS_BETTER = ("loss", "log_loss", "rmse", "mae")
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}

Scores = dict[str, float | None]


def metrics_of(task: str) -> list[str]:
    regression = task == "regression"
    return [m for m in METRICS if m == "loss" or (m in REGRESSION_METRICS) == regression]


def main_metric(task: str) -> str:
    return "rmse" if task == "regression" else "accuracy"


def ranking_metric(task: str) -> str:
    return "rmse" if task == "regression" else "log_loss"


def badness(metric: str, value: float | None) -> float:
    """Orders a metric's values best first. An undefined one comes last."""
    if value is None or value != value:
        return float("inf")
    return value if metric in LOWER_IS_BETTER else -value


def check_metric(metric: str, task: str | None = None) -> None:
    known = metrics_of(task) if task else METRICS
    if metric not in known:
        where = f" for a {task} task" if task else ""
        hint = "" if metric in METRICS else nearest(metric, known)
        raise UsageError(
            f"there is no metric {quoted(metric)}{where}.{hint}", f"The metrics: {listed(known)}"
        )


@dataclass(frozen=True)
class Requirement:
    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = re.fullmatch(r"\s*(\w+)\s*([<>]=?)\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*", text)
        if not match:
            raise UsageError(
                f"a requirement is a metric, a comparison and a number, not {quoted(text)}.",
                "Quote it, or the shell takes > for a redirection: 'accuracy>=0.97'",
            )
        check_metric(match[1])
        return cls(match[1], match[2], float(match[3]))

    def shortfall(self, scores: Scores) -> str | None:
        """Why the scores fail the requirement, if they do."""
        value = scores.get(self.metric)
        if value is not None and COMPARISONS[self.comparison](value, self.bound):
            return None
        found = "undefined" if value is None else f"{value:.6g}"
        return f"{self.metric}{self.comparison}{self.bound:g} is not met: it is {found}."


def check_requirements(texts: Iterable[str], scores: Scores) -> None:
    shortfalls = [Requirement.parse(text).shortfall(scores) for text in texts]
    if any(shortfalls):
        raise RunError(*filter(None, shortfalls))
