"""Which of a model's numbers is explained: a target's answer, or a class's probability."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import Task
from mlpx.tasks.metrics import Answers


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
        are_classes = task.target_kind != "numbers"
        names, asked = list(task.value_columns), None
        if class_name is not None and not are_classes:
            several = "To choose one of its targets, use --target." if len(names) > 1 else None
            raise UsageError("--class is for a classifier, and this model gives numbers.", several)
        if target is not None:
            targets = task.names if are_classes or [str(target)] == task.names else names
            place = _place(str(target), targets, "target")
            asked = place if len(targets) > 1 else None
        if class_name is not None:
            if asked not in (None, place := _place(str(class_name), names, "class")):
                raise UsageError("--class and --target name different labels. Give only one.")
            asked = place
        return cls(names, are_classes, asked, task.record["positive"], task.main_value)

    @property
    def fixed(self) -> int | None:
        """The one that is explained for every row, if there is one."""
        return self.positive if self.asked is None else self.asked

    def values(self, answers: Answers) -> Float[np.ndarray, "rows names"]:
        return answers.probabilities if self.are_classes else answers.predicted

    def places(self, answers: Answers) -> np.ndarray:
        """By default a row's predicted class, its likeliest label, or the first target."""
        if self.fixed is not None or not self.are_classes:
            return np.full(
                len(answers.predicted), self.default if self.fixed is None else self.fixed
            )
        return answers.predicted if answers.predicted.ndim == 1 else answers.probabilities.argmax(1)


def _place(name: str, names: list[str], noun: str) -> int:
    for places in (
        [place for place, each in enumerate(names) if each == name],
        [place for place, each in enumerate(names) if each.casefold() == name.casefold()],
    ):
        if len(places) == 1:
            return places[0]
    raise UsageError(
        f"the model has no {noun} {quoted(name)}.{nearest(name, names)}", f"It has: {listed(names)}"
    )
