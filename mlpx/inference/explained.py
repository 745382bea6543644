"""Chooses which number to explain: a target's prediction, or a class's probability."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import Task
from mlpx.tasks.metrics import Predictions


@dataclass(frozen=True)
class Explained:
    """`names` are the classes, the labels or the targets, and `asked` is the user's choice."""

    names: list[str]
    are_classes: bool
    asked: int | None
    positive: int | None
    default: int  # For a task that predicts numbers.

    @classmethod
    def choose(
        cls, task: Task, class_name: object = None, target: str | None = None
    ) -> "Explained":
        are_classes = task.classifies
        names, asked = list(task.value_columns), None
        if class_name is not None and not are_classes:
            several = "To choose one of its targets, use --target." if len(names) > 1 else None
            raise UsageError("--class is for a classifier, and this model gives numbers.", several)
        if target is not None:
            targets = task.names if are_classes or [str(target)] == task.names else names
            position = _position(str(target), targets, "target")
            asked = position if len(targets) > 1 else None
        if class_name is not None:
            if asked not in (None, position := _position(str(class_name), names, "class")):
                raise UsageError("--class and --target name different labels. Give only one.")
            asked = position
        return cls(names, are_classes, asked, task.record["positive"], task.main_value)

    @property
    def fixed(self) -> int | None:
        """The position that is explained for every row, if there is one."""
        return self.positive if self.asked is None else self.asked

    def values(self, predictions: Predictions) -> Float[np.ndarray, "rows names"]:
        return predictions.probabilities if self.are_classes else predictions.predicted

    def positions(self, predictions: Predictions) -> np.ndarray:
        """Return what to explain in each row: by default its predicted class, or the main value."""
        if self.fixed is not None or not self.are_classes:
            return np.full(
                len(predictions.predicted), self.default if self.fixed is None else self.fixed
            )
        return (
            predictions.predicted
            if predictions.predicted.ndim == 1
            else predictions.probabilities.argmax(1)
        )


def _position(name: str, names: list[str], noun: str) -> int:
    for positions in (
        [position for position, each in enumerate(names) if each == name],
        [position for position, each in enumerate(names) if each.casefold() == name.casefold()],
    ):
        if len(positions) == 1:
            return positions[0]
    raise UsageError(
        f"the model has no {noun} {quoted(name)}.{nearest(name, names)}", f"It has: {listed(names)}"
    )
