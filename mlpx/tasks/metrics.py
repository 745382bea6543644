"""The metrics, computed from answers. They follow scikit-learn's definitions.

A true class of -1 is a label that training never saw: it counts as wrong.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.storage.records import Scores

SMALLEST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Answers:
    """A model's answers for some rows, beside the right ones."""

    truth: Shaped[np.ndarray, "..."]  # Classes by number, or targets in their own units.
    predicted: Shaped[np.ndarray, "rows ..."]
    probabilities: Float[np.ndarray, "rows classes"] = None  # type: ignore[assignment]
    positive: int | None = None

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class, and last for unseen labels: rows found, predicted and present."""
        size = self.probabilities.shape[1] + 1
        truth = self.truth % size
        groups = truth[truth == self.predicted], self.predicted, truth
        found, predicted, present = (np.bincount(group, minlength=size) for group in groups)
        return found, predicted, present

    def confusion(self) -> np.ndarray:
        """Rows by true class, then by predicted class. Unseen labels have no place in it."""
        size, known = self.probabilities.shape[1], self.truth >= 0
        cells = self.truth[known].astype(np.int64) * size + self.predicted[known]
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    @cached_property
    def curves(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """`hits_by_threshold` for the positive class, or for each class that is present."""
        present = np.flatnonzero(self.counts[2][:-1])
        classes = present if self.positive is None else [self.positive]
        return [hits_by_threshold(self.truth == c, self.probabilities[:, c])[1:] for c in classes]


def hits_by_threshold(
    truth: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct probability, falling, with the true and the false positives from it up."""
    order = np.argsort(-probabilities)
    falling = probabilities[order]
    ends = np.append(np.flatnonzero(np.diff(falling)), len(order) - 1)
    true = np.cumsum(truth[order])[ends]
    return falling[ends], true, ends + 1 - true


def _by_class(answers: Answers, top: np.ndarray, bottom: np.ndarray) -> float:
    """A ratio for the positive class, or its mean over the classes that occur."""
    if answers.positive is not None:
        return top[answers.positive] / bottom[answers.positive]
    _, predicted, present = answers.counts
    return np.mean((top / np.maximum(bottom, 1))[predicted + present > 0])


def _balanced_accuracy(answers: Answers) -> float:
    found, _, present = answers.counts
    return np.mean(found[present > 0] / present[present > 0])


def _log_loss(answers: Answers) -> float:
    chances = answers.probabilities[np.arange(len(answers.truth)), answers.truth]
    return -np.log(np.maximum(chances * (answers.truth >= 0), SMALLEST_PROBABILITY)).mean()


def _roc_auc(true: np.ndarray, false: np.ndarray) -> float:
    return np.trapezoid(np.append(0, true), np.append(0, false)) / (true[-1] * false[-1])


def _average_precision(true: np.ndarray, false: np.ndarray) -> float:
    return (np.diff(true, prepend=0) * true / (true + false)).sum() / true[-1]


def _over_curves(area: Callable[[np.ndarray, np.ndarray], float]) -> Callable[[Answers], float]:
    return lambda a: np.divide(sum(area(*curve) for curve in a.curves), len(a.curves))


def _r2(answers: Answers) -> float:
    constant = np.ptp(answers.truth, axis=0) == 0
    unexplained = ((answers.truth - answers.predicted) ** 2).mean(0) / answers.truth.var(0)
    return np.nan if constant.any() else 1 - unexplained.mean()


class Metric(NamedTuple):
    """A formula, and its direction."""

    formula: Callable[[Answers], float]
    lower_is_better: bool = False


METRICS = {
    "accuracy": Metric(lambda a: np.mean(a.truth == a.predicted)),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "precision": Metric(lambda a: _by_class(a, a.counts[0], a.counts[1])),
    "recall": Metric(lambda a: _by_class(a, a.counts[0], a.counts[2])),
    "f1": Metric(lambda a: _by_class(a, 2 * a.counts[0], a.counts[1] + a.counts[2])),
    "log_loss": Metric(_log_loss, lower_is_better=True),
    "roc_auc": Metric(_over_curves(_roc_auc)),
    "average_precision": Metric(_over_curves(_average_precision)),
    "rmse": Metric(lambda a: np.sqrt(((a.truth - a.predicted) ** 2).mean(0)).mean(), True),
    "mae": Metric(lambda a: np.abs(a.truth - a.predicted).mean(), lower_is_better=True),
    "r2": Metric(_r2),
}


def badness(metric: str, value: float | None) -> float:
    """Orders a metric's values best first. An undefined one comes last."""
    if value is None or value != value:
        return float("inf")
    return value if metric == "loss" or METRICS[metric].lower_is_better else -value


def check_metric(metric: str) -> None:
    if metric not in (known := ("loss", *METRICS)):
        raise UsageError(
            f"there is no metric {quoted(metric)}.{nearest(metric, known)}",
            f"The metrics: {listed(known)}",
        )


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def score(answers: Answers, names: Iterable[str]) -> Scores:
    with np.errstate(all="ignore"):
        return {name: defined(METRICS[name].formula(answers)) for name in names}
