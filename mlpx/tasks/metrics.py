"""The metrics, which follow scikit-learn's definitions.

A true class of -1 is a label that training never saw, and counts as wrong. Each formula returns a
value for each *draw*, which is a weighting of the rows, so that all the resamples of a confidence
interval take one pass.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Shaped

from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.plugins import metric_name
from mlpx.records import Scores

SMALLEST_PROBABILITY = np.finfo(np.float64).eps

PerDraw = Float[np.ndarray, " draws"]
PerClass = Float[np.ndarray, "draws classes"]
Hits = Float[np.ndarray, "*draws thresholds"]


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for some rows, with their true targets."""

    truth: Shaped[np.ndarray, "..."]  # Classes by number, or targets in their own units.
    predicted: Shaped[np.ndarray, "rows ..."]
    probabilities: Float[np.ndarray, "rows classes"] = None  # type: ignore[assignment]
    positive: int | None = None
    weights: Float[np.ndarray, " rows"] | None = None
    costs: list[float] | None = None  # The cost of missing each class.
    resamples: Float[np.ndarray, "draws rows"] | None = None  # By default, one draw of every row.

    @property
    def arrays(self) -> dict[str, Any]:
        """The arrays that have an entry for each row."""
        names = "truth", "predicted", "probabilities", "weights"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    @cached_property
    def draws(self) -> Float[np.ndarray, "draws rows"]:
        draws = np.ones((1, len(self.truth))) if self.resamples is None else self.resamples
        return draws if self.weights is None else draws * self.weights

    def take(self, rows: np.ndarray) -> Self:
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, **taken)

    def measure(self, metric: str) -> PerDraw:
        return find_metric(metric).formula(self)

    def mean(self, values: Shaped[np.ndarray, "rows ..."]) -> Float[np.ndarray, "draws ..."]:
        return (np.einsum("dr,r...->...d", self.draws, values * 1.0) / self.draws.sum(1)).T

    @cached_property
    def counts(self) -> tuple[PerClass, PerClass, PerClass]:
        """The correct, predicted and true rows of each class. The last class is unseen labels."""
        size = self.probabilities.shape[1] + 1
        truth, draws = self.truth % size, self.draws
        groups = (truth, draws * (truth == self.predicted)), (self.predicted, draws), (truth, draws)
        true_positives, predicted, support = (
            _sums(classes, each, size) for classes, each in groups
        )
        return true_positives, predicted, support

    def confusion(self) -> np.ndarray:
        """Count rows by true class and predicted class. Unseen labels are left out."""
        size, known = self.probabilities.shape[1], self.truth >= 0
        cells = self.truth[known].astype(np.int64) * size + self.predicted[known]
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    @cached_property
    def areas(self) -> Float[np.ndarray, "2 draws"]:
        """ROC AUC and average precision, for the positive class or macro-averaged."""
        present = np.flatnonzero(self.counts[2][:, :-1].any(0))
        classes = present if self.positive is None else [self.positive]
        each = np.array(
            [_areas(self.truth == c, self.probabilities[:, c], self.draws) for c in classes]
        )
        each = each.reshape(-1, 2, len(self.draws))
        counted = self.counts[2].T[classes][:, None] > 0
        return np.where(counted, each, 0).sum(0) / counted.sum(0)


def hits_by_threshold(
    truth: Bool[np.ndarray, " rows"],
    probabilities: Float[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"] | float = 1,
) -> tuple[np.ndarray, Hits, Hits]:
    """Return the distinct probabilities, descending, with the true and false positives at each."""
    order = np.argsort(-probabilities)
    falling = probabilities[order]
    ends = np.append(np.flatnonzero(np.diff(falling)), len(order) - 1)
    true, false = (np.cumsum((each * weights)[order])[ends] for each in (truth, ~truth))
    return falling[ends], true, false


def _areas(
    truth: np.ndarray, probabilities: np.ndarray, draws: np.ndarray
) -> tuple[PerDraw, PerDraw]:
    """Compute ROC AUC and average precision from the rows at or above each positive row."""
    levels, level = np.unique(-probabilities[truth], return_inverse=True)
    if not len(levels):
        return np.full(len(draws), np.nan), np.full(len(draws), np.nan)
    # Slot 2i + 1 holds rows tied with the i-th highest positive, and slot 2i those just above.
    position = levels.searchsorted(-probabilities)
    slots = 2 * position + (levels[position.clip(max=len(levels) - 1)] == -probabilities)
    rows = _sums(slots, draws, 2 * len(levels) + 1)
    true = _sums(level, draws[:, truth], len(levels))
    true_so_far, so_far = true.cumsum(1), rows.cumsum(1)[:, 1::2]
    positives = true_so_far[:, -1]
    negatives_above = so_far - true_so_far - (rows[:, 1::2] - true) / 2
    pairs = positives * (rows.sum(1) - positives)
    precisions = true_so_far / np.maximum(so_far, SMALLEST_PROBABILITY)
    return 1 - (true * negatives_above).sum(1) / pairs, (true * precisions).sum(1) / positives


def _sums(groups: np.ndarray, draws: np.ndarray, size: int) -> Float[np.ndarray, "draws size"]:
    """Sum each draw's weights over each group of rows."""
    positions = groups[None] + size * np.arange(len(draws))[:, None]
    return np.bincount(positions.ravel(), draws.ravel(), size * len(draws)).reshape(-1, size)


def _by_class(predictions: Predictions, top: PerClass, bottom: PerClass) -> PerDraw:
    """Return a ratio for the positive class, or its macro average over the classes that occur."""
    if predictions.positive is not None:
        return (top / bottom)[:, predictions.positive]
    _, predicted, support = predictions.counts
    return np.mean(top / np.where(bottom > 0, bottom, 1), 1, where=predicted + support > 0)


def _balanced_accuracy(predictions: Predictions) -> PerDraw:
    true_positives, _, support = predictions.counts
    return np.mean(true_positives / support, 1, where=support > 0)


def _log_loss(predictions: Predictions) -> PerDraw:
    probabilities = predictions.probabilities[np.arange(len(predictions.truth)), predictions.truth]
    return predictions.mean(
        -np.log(np.maximum(probabilities * (predictions.truth >= 0), SMALLEST_PROBABILITY))
    )


def _cost(predictions: Predictions) -> PerDraw:
    """Return the mean cost of a row. Missing a label that training never saw costs 1."""
    costs = np.append(predictions.costs or np.ones(predictions.probabilities.shape[1]), 1)
    return predictions.mean(costs[predictions.truth] * (predictions.truth != predictions.predicted))


def _exact_match(predictions: Predictions) -> PerDraw:
    """Return the share of rows in which every known label is predicted correctly."""
    return predictions.mean(
        ((predictions.truth == predictions.predicted) | (predictions.truth < 0)).all(1)
    )


def _micro_f1(predictions: Predictions) -> PerDraw:
    """Return the F1 score over all labels' predictions together."""
    present = predictions.truth == 1
    predicted = (predictions.predicted == 1) & (predictions.truth >= 0)
    true_positives = predictions.mean((present & predicted).sum(1))
    return 2 * true_positives / predictions.mean(present.sum(1) + predicted.sum(1))


def _r2(predictions: Predictions) -> PerDraw:
    centred = predictions.truth - predictions.truth.mean(0)
    variance = predictions.mean(centred**2) - predictions.mean(centred) ** 2
    unexplained = predictions.mean((predictions.truth - predictions.predicted) ** 2) / variance
    return np.where(np.ptp(predictions.truth, axis=0).all(), 1 - unexplained.mean(1), np.nan)


class Metric(NamedTuple):
    """A metric's formula and bounds. Lower is better if it has no upper bound."""

    formula: Callable[..., PerDraw]
    bounds: tuple[float, float] = (0, 1)
    ideal: float | None = None  # The best value, where that is neither the lowest nor the highest.


ERROR = (0, np.inf)
# A name such as coverage_* takes a number, which is its formula's argument and its ideal value.
METRICS = {
    "cost": Metric(_cost, ERROR),
    "accuracy": Metric(lambda a: a.mean(a.truth == a.predicted)),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "precision": Metric(lambda a: _by_class(a, a.counts[0], a.counts[1])),
    "recall": Metric(lambda a: _by_class(a, a.counts[0], a.counts[2])),
    "f1": Metric(lambda a: _by_class(a, 2 * a.counts[0], a.counts[1] + a.counts[2])),
    "log_loss": Metric(_log_loss, ERROR),
    "roc_auc": Metric(lambda a: a.areas[0]),
    "average_precision": Metric(lambda a: a.areas[1]),
    "exact_match": Metric(_exact_match),
    "micro_f1": Metric(_micro_f1),
    "rmse": Metric(lambda a: np.sqrt(a.mean((a.truth - a.predicted) ** 2)).mean(1), ERROR),
    "mae": Metric(lambda a: a.mean(np.abs(a.truth - a.predicted)).mean(1), ERROR),
    "r2": Metric(_r2, (-np.inf, 1)),
}


def metric_key(name: str) -> str:
    return re.sub(r"_(0\.\d+|[\d.]+e-\d+)$", "_*", name.replace("*", ""))


def find_metric(name: str) -> Metric:
    metric = METRICS[key := metric_key(name)]
    if key == name:
        return metric
    number = float(name.rpartition("_")[2])
    return Metric(lambda predictions: metric.formula(predictions, number), metric.bounds, number)


def is_mean_loss(name: str) -> bool:
    """Whether a score is the loss or one of the user's metrics, and so has no formula here."""
    return metric_key(name) not in METRICS


def as_loss(name: str, value: float | None) -> float:
    """Convert a score so that lower is better. An undefined score is the worst."""
    if value is None or value != value:
        return float("inf")
    if is_mean_loss(name) or (metric := find_metric(name)).bounds == ERROR:
        return value
    return -value if metric.ideal is None else abs(value - metric.ideal)


def check_metric(metric: str, own: Iterable[str] = ()) -> None:
    """Refuse a metric that no task has. `own` is the value of `task.metrics`."""
    if metric_key(metric) not in (known := ("loss", *METRICS, *map(metric_name, own))):
        raise UsageError(
            f"there is no metric {quoted(metric)}.{nearest(metric, known)}",
            f"The metrics: {listed(known)}",
        )


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def score(predictions: Predictions, names: Iterable[str]) -> Scores:
    with np.errstate(all="ignore"):
        return {name: defined(predictions.measure(name)[0]) for name in names}
