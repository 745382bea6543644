"""What a source's targets look like, from which a task is chosen."""

from dataclasses import dataclass

import numpy as np

from mlpx.data.dataset import Source
from mlpx.data.guess.target import are_classes
from mlpx.data.rows import Coded, as_coded
from mlpx.errors import UsageError, quoted

MOST_NUMBERED_CLASSES = 20  # More than this must be whole numbers that recur, to be classes.


@dataclass(frozen=True)
class TargetProfile:
    """The number of target columns, and the values in the first."""

    name: str  # Quoted.
    columns: int
    rows: int
    text: bool
    values: np.ndarray  # The distinct numbers, or the codes of the distinct labels; rising.
    looks_like_classes: bool
    why: str  # A clause, if the count of values does not say it.

    @classmethod
    def of(cls, source: Source) -> "TargetProfile":
        name, labelled = quoted(source.target_names[0]), source.rows.labelled()
        if not len(labelled):
            raise UsageError(f"the target {name} is missing in every row of {source.name}.")
        columns = source.rows.targets
        first, text = columns[0][labelled], any(isinstance(each, Coded) for each in columns)
        values = np.unique(first.codes if isinstance(first, Coded) else first)
        if len(values) == 1 == len(columns):
            only = quoted(as_coded(first[:1]).keys[0])
            raise UsageError(f"the target {name} has one value only, {only}: nothing to learn.")
        classes, why = True, ""
        if not text:
            classes, why = are_classes(
                source.target_names[0], values, len(labelled), not source.layout
            )
        return cls(
            name, len(columns), len(labelled), text, values, classes and len(columns) == 1, why
        )

    @property
    def integers(self) -> bool:
        return bool((self.values % 1 == 0).all())

    def __str__(self) -> str:
        if self.columns > 1:
            return f"{self.name} is one of {self.columns} {'yes/no ' * self.text}targets"
        kind = "labels" if self.text else "whole numbers" if self.integers else "numbers"
        return f"{self.name} holds {len(self.values):,} distinct {kind}{self.why}"
