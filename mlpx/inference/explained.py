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

    @classmethod
    def choose(
        cls, task: Task, class_name: object = None, target: str | None = None
    ) -> "Explained":
        are_classes = task.target_kind != "numbers"
        names, asked = task.record["classes"] or task.names, None
        if class_name is not None and not are_classes:
            several = "To choose one of its targets, use --target." if len(names) > 1 else None
            raise UsageError("--class is for a classifier, and this model gives numbers.", several)
        if target is not None:
            place = _place(str(target), task.names, "target")
            asked = place if len(task.names) > 1 else None
        if class_name is not None:
            if asked not in (None, place := _place(str(class_name), names, "class")):
                raise UsageError("--class and --target name different labels. Give only one.")
            asked = place
        return cls(names, are_classes, asked, task.record["positive"])

    @property
    def fixed(self) -> int | None:
        """The one that is explained for every row, if there is one."""
        return self.positive if self.asked is None else self.asked

    def values(self, answers: Answers) -> Float[np.ndarray, "rows names"]:
        return answers.probabilities if self.are_classes else answers.predicted

    def places(self, answers: Answers) -> np.ndarray:
        """By default a row's predicted class, its likeliest label, or the first target."""
        if self.fixed is not None or not self.are_classes:
            return np.full(len(answers.predicted), self.fixed or 0)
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
