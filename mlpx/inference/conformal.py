"""Conformal bounds, and sets of classes, from a model's errors on rows that it never saw.

Each held-out row gets a *score*, which is higher the worse its answer was. A new row's score is
below the k-th lowest of n with a chance of k / (n + 1), and that sets the bounds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.errors import UsageError
from mlpx.inference.error_scale import Spread, fit_spread
from mlpx.nn.backends.numpy import NUMPY
from mlpx.runs.records import DataRecord
from mlpx.tasks import Task
from mlpx.tasks.metrics import Answers

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS, MOST_CELLS, FEWEST_ROWS = 10_000, 300_000, 1000
MOST_CLASS_ROWS = 2000
FEW_TARGETS = 5
SEPARATOR = "|"


def error_arrays(parts: Mapping[str, Any], data: DataRecord) -> dict[str, np.ndarray]:
    """What a run stores for its intervals. Each of `parts` has `rows`, and their `answers`."""
    if len(parts) > 1 and "test" in data["own_parts"]:  # That file is left to check them on.
        parts = {"validation": parts["validation"]}
    elif len(parts) > 1 and len(data["cross_fitted"]) > 1:
        same = np.array_equal(*(part.rows.places for part in parts.values()))
        parts = {"test": parts["test"]} if same else parts
    if not parts:
        return {"errors/scores": np.empty((0, 1), np.float32)}
    answers = [part.answers for part in parts.values()]
    if answers[0].probabilities is not None:
        scores = np.concatenate([_class_scores(each) for each in answers])
        weights = np.concatenate([each.draws[0] for each in answers])
        some = _sample(len(scores), MOST_ROWS)
        overall = {"errors/scores": scores[some, None], "errors/weights": weights[some]}
        return overall | {"errors/by_class": _by_class(answers, weights)}
    first = next(iter(parts.values())).rows
    most = np.clip(MOST_CELLS // (first.numbers[0].size + first.codes[0].size), FEWEST_ROWS, None)
    taken = []
    for rows, answers in ((part.rows, part.answers) for part in parts.values()):
        some = _sample(len(rows.truth), min(most, MOST_ROWS) // len(parts))
        own = rows.numbers, rows.codes, answers.predicted, rows.truth, answers.draws[0]
        taken.append([each[some] for each in own])
    numbers, codes, predicted, truth, weights = map(np.concatenate, zip(*taken, strict=True))
    inputs = _inputs(numbers, codes)
    if truth.shape[1] > FEW_TARGETS and inputs.size * truth.shape[1] > FEW_TARGETS * MOST_CELLS:
        inputs, codes = inputs[:, :1], codes[:, :0]  # The answers alone, to save time.
    arrays: dict[str, np.ndarray] = {}
    columns = []
    for target, errors in enumerate((truth - predicted).T):
        inputs[:, 0] = predicted[:, target]
        spread, left_out = fit_spread(inputs, codes.shape[1], errors)
        arrays |= {f"errors/{target}/{name}": array for name, array in spread._asdict().items()}
        columns.append(abs(errors) / left_out)
    return arrays | {"errors/scores": np.column_stack(columns), "errors/weights": weights}


def _inputs(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Those of a `Spread`, with the first column left for a target's answers."""
    return np.column_stack([np.zeros(len(codes)), NUMPY.as_floats(numbers), codes])


def _sample(rows: int, most: int) -> np.ndarray | slice:
    return slice(None) if rows <= most else np.random.default_rng(0).choice(rows, most, False)


def _chances(answers: Answers) -> Float[np.ndarray, "rows classes"]:
    """Where a row has one class, the likeliest is in every set, so that no set is empty."""
    chances = answers.probabilities
    if answers.predicted.ndim > 1:
        return chances
    return np.where(chances == chances.max(1, keepdims=True), 1, chances)


def _class_scores(answers: Answers) -> Float[np.ndarray, " rows"]:
    """Minus the chance that the true class got or, of several true labels, the least."""
    chances, truth = _chances(answers), answers.truth
    if truth.ndim > 1:
        return -np.where(truth > 0, chances, 1).min(1)
    return -chances[np.arange(len(truth)), truth] * (truth >= 0)


def _by_class(answers: list[Answers], weights: np.ndarray) -> Float[np.ndarray, "cases 3"]:
    """A true class or label, the score that it got, and its row's weight; in order of class."""
    cases, start = [], 0
    for each in answers:
        single = each.truth.ndim == 1
        rows, *labels = np.nonzero(each.truth >= 0 if single else each.truth > 0)
        classes = each.truth[rows] if single else labels[0]
        cases.append(
            np.column_stack([classes, -_chances(each)[rows, classes], weights[start + rows]])
        )
        start += len(each.truth)
    found = np.random.default_rng(0).permutation(np.concatenate(cases))
    found = found[np.argsort(found[:, 0], kind="stable")]
    return found[np.arange(len(found)) - found[:, 0].searchsorted(found[:, 0]) < MOST_CLASS_ROWS]


def _limit(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The score that a share `level` of new rows stay within; infinite if the rows are too few."""
    order = np.argsort(scores)
    reached = (weights[order] / (weights.mean() if len(weights) else 1)).cumsum()
    rank = reached.searchsorted(round((len(scores) + 1) * level, 9) - 1e-9)
    return float(np.append(scores[order], np.inf)[rank])


@dataclass(frozen=True)
class Errors:
    """A run's held-out scores: overall and for each class, or with each target's spread."""

    scores: Float[np.ndarray, "rows targets"]
    weights: Float[np.ndarray, " rows"]
    by_class: Float[np.ndarray, "cases 3"] | None
    spreads: list[Spread]

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray]) -> "Errors | None":
        if (scores := stored.get("errors/scores")) is None:
            return None
        spreads = [
            Spread(*(stored[f"errors/{target}/{name}"] for name in Spread._fields))
            for target in range(scores.shape[1])
            if f"errors/{target}/terms" in stored
        ]
        weights = stored.get("errors/weights", np.ones(len(scores)))
        return cls(scores, weights, stored.get("errors/by_class"), spreads)

    def limits(self, level: float, task: Task) -> np.ndarray:
        """For each target or class, the score that a share `level` of its new rows stay within."""
        rows = len(self.scores)
        if round((rows + 1) * level, 9) > rows:
            needed = math.ceil(round(level / (1 - level), 6))
            raise UsageError(
                f"an interval of {level:g} needs {needed:,} held-out rows, and the run kept the "
                f"errors of {rows:,}.",
                f"Ask for at most {math.floor(rows / (rows + 1) * 1e4) / 1e4:g}." if rows else None,
                "For more, train on more rows, or hold out more with model.folds=5."
                if needed <= FEWEST_ROWS
                else None,
            )
        overall = np.array([_limit(each, self.weights, level) for each in self.scores.T])
        if self.by_class is None:
            return overall
        cuts = self.by_class[:, 0].searchsorted(range(1, task.estimate_width))
        each = [_limit(own[:, 1], own[:, 2], level) for own in np.split(self.by_class, cuts)]
        # A row with several labels must also have them all in its set that often.
        return np.array(each) if task.record["classes"] else np.maximum(each, overall)

    def columns(
        self,
        limits: np.ndarray,
        task: Task,
        answers: Answers,
        numbers: np.ndarray,
        codes: np.ndarray,
    ) -> list["pl.Series"]:
        """`lower` and `upper` for each target, or `classes`."""
        import polars as pl

        if answers.probabilities is not None:
            names = task.record["classes"] or task.names
            return [pl.Series("classes", _sets(answers, limits, names), pl.String)]
        columns, inputs = [], _inputs(numbers, codes)
        for target, (name, spread) in enumerate(zip(task.names, self.spreads, strict=True)):
            answer = inputs[:, 0] = answers.predicted[:, target]
            reach = limits[target] * spread(inputs)
            floor = np.broadcast_to(getattr(task, "floors", -np.inf), len(task.names))[target]
            ending = f"_{name}" if len(task.names) > 1 else ""
            columns.append(pl.Series(f"lower{ending}", np.maximum(answer - reach, floor)))
            columns.append(pl.Series(f"upper{ending}", answer + reach))
        return columns


def check_level(level: object) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise UsageError(
            f"an interval is a share between 0 and 1, not {level}.",
            "For bounds that hold nine rows in ten, give 0.9.",
        )
    return float(level)


def _sets(answers: Answers, limits: np.ndarray, names: list[str]) -> list[str]:
    """Each row's classes, the likeliest first. The prediction is always among them."""
    chances, predicted = _chances(answers), answers.predicted
    chosen = predicted > 0 if predicted.ndim > 1 else predicted[:, None] == np.arange(len(names))
    inside = (-chances <= limits) | chosen
    spelt = [name.replace(SEPARATOR, f"\\{SEPARATOR}") for name in names]
    orders = np.argsort(np.where(inside, -chances, np.inf), axis=1, kind="stable")
    return [
        SEPARATOR.join(spelt[place] for place in order[:size])
        for order, size in zip(orders, inside.sum(1), strict=True)
    ]
