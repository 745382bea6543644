"""Conformal prediction intervals and class sets, from a model's errors on held-out rows.

Each held-out row gets a nonconformity *score*, which is higher for a worse prediction. A new row's
score is below the k-th lowest of n with probability k / (n + 1), which sets the bounds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.errors import UsageError
from mlpx.inference.error_scale import ErrorScale, fit_error_scale
from mlpx.nn.backends.numpy import NUMPY
from mlpx.records import DataRecord
from mlpx.tasks import Task
from mlpx.tasks.metrics import Predictions

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS, MAX_CELLS, MIN_ROWS = 10_000, 300_000, 1000
MAX_CLASS_ROWS = 2000
FEW_TARGETS = 5
SEPARATOR = "|"


def error_arrays(parts: Mapping[str, Any], data: DataRecord) -> dict[str, np.ndarray]:
    """Return the arrays that a run stores for its intervals, given its scored parts."""
    # Leave a separate test file for checking the intervals.
    if len(parts) > 1 and "test" in data["own_parts"]:
        parts = {"validation": parts["validation"]}
    elif len(parts) > 1 and len(data["cross_fitted"]) > 1:
        same = np.array_equal(*(part.rows.positions for part in parts.values()))
        parts = {"test": parts["test"]} if same else parts
    if not parts:
        return {"errors/scores": np.empty((0, 1), np.float32)}
    predictions = [part.predictions for part in parts.values()]
    if predictions[0].probabilities is not None:
        scores = np.concatenate([_class_scores(each) for each in predictions])
        weights = np.concatenate([each.draws[0] for each in predictions])
        some = _sample(len(scores), MAX_ROWS)
        overall = {"errors/scores": scores[some, None], "errors/weights": weights[some]}
        return overall | {"errors/by_class": _by_class(predictions, weights)}
    first = next(iter(parts.values())).rows
    most = np.clip(MAX_CELLS // (first.numbers[0].size + first.codes[0].size), MIN_ROWS, None)
    taken = []
    for rows, part_predictions in ((part.rows, part.predictions) for part in parts.values()):
        some = _sample(len(rows.truth), min(most, MAX_ROWS) // len(parts))
        arrays_of_rows = (
            rows.numbers,
            rows.codes,
            part_predictions.predicted,
            rows.truth,
            part_predictions.draws[0],
        )
        taken.append([each[some] for each in arrays_of_rows])
    numbers, codes, predicted, truth, weights = map(np.concatenate, zip(*taken, strict=True))
    inputs = _inputs(numbers, codes)
    if truth.shape[1] > FEW_TARGETS and inputs.size * truth.shape[1] > FEW_TARGETS * MAX_CELLS:
        inputs, codes = inputs[:, :1], codes[:, :0]  # Use the predictions alone, to save time.
    arrays: dict[str, np.ndarray] = {}
    columns = []
    for target, errors in enumerate((truth - predicted).T):
        inputs[:, 0] = predicted[:, target]
        scale, leave_one_out = fit_error_scale(inputs, codes.shape[1], errors)
        arrays |= {f"errors/{target}/{name}": array for name, array in scale._asdict().items()}
        columns.append(abs(errors) / leave_one_out)
    return arrays | {"errors/scores": np.column_stack(columns), "errors/weights": weights}


def _inputs(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Build the inputs of an `ErrorScale`, with the first column left for the predictions."""
    return np.column_stack([np.zeros(len(codes)), NUMPY.as_floats(numbers), codes])


def _sample(rows: int, most: int) -> np.ndarray | slice:
    return slice(None) if rows <= most else np.random.default_rng(0).choice(rows, most, False)


def _probabilities(predictions: Predictions) -> Float[np.ndarray, "rows classes"]:
    """Return the probabilities, with 1 for a row's top class, so that no set is empty."""
    probabilities = predictions.probabilities
    if predictions.predicted.ndim > 1:
        return probabilities
    return np.where(probabilities == probabilities.max(1, keepdims=True), 1, probabilities)


def _class_scores(predictions: Predictions) -> Float[np.ndarray, " rows"]:
    """Score each row as minus the probability of its true class, or least likely label."""
    probabilities, truth = _probabilities(predictions), predictions.truth
    if truth.ndim > 1:
        return -np.where(truth > 0, probabilities, 1).min(1)
    return -probabilities[np.arange(len(truth)), truth] * (truth >= 0)


def _by_class(predictions: list[Predictions], weights: np.ndarray) -> Float[np.ndarray, "cases 3"]:
    """Return a class, a score and a weight for each true class or label, sorted by class."""
    cases, start = [], 0
    for each in predictions:
        single = each.truth.ndim == 1
        rows, *labels = np.nonzero(each.truth >= 0 if single else each.truth > 0)
        classes = each.truth[rows] if single else labels[0]
        cases.append(
            np.column_stack([classes, -_probabilities(each)[rows, classes], weights[start + rows]])
        )
        start += len(each.truth)
    found = np.random.default_rng(0).permutation(np.concatenate(cases))
    found = found[np.argsort(found[:, 0], kind="stable")]
    return found[np.arange(len(found)) - found[:, 0].searchsorted(found[:, 0]) < MAX_CLASS_ROWS]


def _quantile(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the conformal quantile of the scores at `level`, or infinity for too few rows."""
    order = np.argsort(scores)
    reached = (weights[order] / (weights.mean() if len(weights) else 1)).cumsum()
    rank = reached.searchsorted(round((len(scores) + 1) * level, 9) - 1e-9)
    return float(np.append(scores[order], np.inf)[rank])


@dataclass(frozen=True)
class ConformalScores:
    """A run's nonconformity scores: overall and by class, or with each target's error scale."""

    scores: Float[np.ndarray, "rows targets"]
    weights: Float[np.ndarray, " rows"]
    by_class: Float[np.ndarray, "cases 3"] | None
    scales: list[ErrorScale]

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray]) -> "ConformalScores | None":
        if (scores := stored.get("errors/scores")) is None:
            return None
        scales = [
            ErrorScale(*(stored[f"errors/{target}/{name}"] for name in ErrorScale._fields))
            for target in range(scores.shape[1])
            if f"errors/{target}/terms" in stored
        ]
        weights = stored.get("errors/weights", np.ones(len(scores)))
        return cls(scores, weights, stored.get("errors/by_class"), scales)

    def limits(self, level: float, task: Task) -> np.ndarray:
        """Return each target's or class's score that a share `level` of rows stay within."""
        rows = len(self.scores)
        if round((rows + 1) * level, 9) > rows:
            needed = math.ceil(round(level / (1 - level), 6))
            raise UsageError(
                f"an interval of {level:g} needs {needed:,} held-out rows, and the run kept the "
                f"errors of {rows:,}.",
                f"Ask for at most {math.floor(rows / (rows + 1) * 1e4) / 1e4:g}." if rows else None,
                "For more, train on more rows, or hold out more with model.folds=5."
                if needed <= MIN_ROWS
                else None,
            )
        overall = np.array([_quantile(each, self.weights, level) for each in self.scores.T])
        if self.by_class is None:
            return overall
        cuts = self.by_class[:, 0].searchsorted(range(1, task.output_width))
        each = [
            _quantile(cases[:, 1], cases[:, 2], level) for cases in np.split(self.by_class, cuts)
        ]
        # A row with several labels must also have all of them in its set that often.
        return np.array(each) if task.record["classes"] else np.maximum(each, overall)

    def columns(
        self,
        limits: np.ndarray,
        task: Task,
        predictions: Predictions,
        numbers: np.ndarray,
        codes: np.ndarray,
    ) -> list["pl.Series"]:
        """Return the columns `lower` and `upper` for each target, or the column `classes`."""
        import polars as pl

        if predictions.probabilities is not None:
            names = task.record["classes"] or task.names
            return [pl.Series("classes", _sets(predictions, limits, names), pl.String)]
        columns, inputs = [], _inputs(numbers, codes)
        for target, (name, scale) in enumerate(zip(task.names, self.scales, strict=True)):
            prediction = inputs[:, 0] = predictions.predicted[:, target]
            reach = limits[target] * scale(inputs)
            floor = np.broadcast_to(getattr(task, "floors", -np.inf), len(task.names))[target]
            ending = f"_{name}" if len(task.names) > 1 else ""
            columns.append(pl.Series(f"lower{ending}", np.maximum(prediction - reach, floor)))
            columns.append(pl.Series(f"upper{ending}", prediction + reach))
        return columns


def check_level(level: object) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise UsageError(
            f"an interval's coverage must be between 0 and 1, not {level}.",
            "For bounds that hold nine rows in ten, give 0.9.",
        )
    return float(level)


def _sets(predictions: Predictions, limits: np.ndarray, names: list[str]) -> list[str]:
    """Return each row's set of classes, the likeliest first. It always holds the prediction."""
    probabilities, predicted = _probabilities(predictions), predictions.predicted
    chosen = predicted > 0 if predicted.ndim > 1 else predicted[:, None] == np.arange(len(names))
    inside = (-probabilities <= limits) | chosen
    spelt = [name.replace(SEPARATOR, f"\\{SEPARATOR}") for name in names]
    orders = np.argsort(np.where(inside, -probabilities, np.inf), axis=1, kind="stable")
    return [
        SEPARATOR.join(spelt[position] for position in order[:size])
        for order, size in zip(orders, inside.sum(1), strict=True)
    ]
