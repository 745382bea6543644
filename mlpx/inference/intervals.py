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
from mlpx.inference.background import as_floats
from mlpx.inference.spread import Spread, fit_spread
from mlpx.storage.records import DataRecord
from mlpx.tasks import Task
from mlpx.tasks.metrics import Answers

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS, MOST_CELLS, FEWEST_ROWS = 10_000, 300_000, 1000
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
        return {"errors/scores": np.sort(scores[_sample(len(scores), MOST_ROWS)])[:, None]}
    first = next(iter(parts.values())).rows
    most = np.clip(MOST_CELLS // (first.numbers[0].size + first.codes[0].size), FEWEST_ROWS, None)
    taken = []
    for rows, answers in ((part.rows, part.answers) for part in parts.values()):
        some = _sample(len(rows.truth), min(most, MOST_ROWS) // len(parts))
        taken.append(
            (rows.numbers[some], rows.codes[some], answers.predicted[some], rows.truth[some])
        )
    numbers, codes, predicted, truth = map(np.concatenate, zip(*taken, strict=True))
    inputs = _inputs(numbers, codes)
    if truth.shape[1] > FEW_TARGETS and inputs.size * truth.shape[1] > FEW_TARGETS * MOST_CELLS:
        inputs, codes = inputs[:, :1], codes[:, :0]  # The answers alone, to save time.
    arrays: dict[str, np.ndarray] = {}
    columns = []
    for target, errors in enumerate((truth - predicted).T):
        inputs[:, 0] = predicted[:, target]
        spread, left_out = fit_spread(inputs, codes.shape[1], errors)
        arrays |= {f"errors/{target}/{name}": array for name, array in spread._asdict().items()}
        columns.append(np.sort(abs(errors) / left_out))
    return arrays | {"errors/scores": np.column_stack(columns)}


def _inputs(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Those of a `Spread`, with the first column left for a target's answers."""
    return np.column_stack([np.zeros(len(codes)), as_floats(numbers), codes])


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


@dataclass(frozen=True)
class Errors:
    """A run's held-out scores, rising, and for a regression each target's spread."""

    scores: Float[np.ndarray, "rows targets"]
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
        return cls(scores, spreads)

    def limits(self, level: float) -> Float[np.ndarray, " targets"]:
        """The score that a share `level` of new rows stay within."""
        rows = len(self.scores)
        if (rank := math.ceil(round((rows + 1) * level, 9))) > rows:
            needed = math.ceil(round(level / (1 - level), 6))
            raise UsageError(
                f"an interval of {level:g} needs {needed:,} held-out rows, and the run kept the "
                f"errors of {rows:,}.",
                f"Ask for at most {math.floor(rows / (rows + 1) * 1e4) / 1e4:g}." if rows else None,
                "For more, train on more rows, or hold out more with model.folds=5."
                if needed <= FEWEST_ROWS
                else None,
            )
        return self.scores[max(rank, 1) - 1]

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
            return [pl.Series("classes", _sets(_chances(answers), -limits[0], names), pl.String)]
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


def _sets(chances: np.ndarray, least: float, names: list[str]) -> list[str]:
    """Each row's classes, the likeliest first."""
    spelt = [name.replace(SEPARATOR, f"\\{SEPARATOR}") for name in names]
    orders, sizes = np.argsort(-chances, axis=1, kind="stable"), (chances >= least).sum(1)
    return [
        SEPARATOR.join(spelt[place] for place in order[:size])
        for order, size in zip(orders, sizes, strict=True)
    ]
