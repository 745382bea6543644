"""Summarises a dataset's targets, so that a task can be chosen."""

from dataclasses import dataclass

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.guess.target import are_classes
from mlpx.data.rows import Coded, as_coded
from mlpx.errors import UsageError, quoted


@dataclass(frozen=True)
class TargetProfile:
    """The number of target columns, and the values in the first."""

    name: str  # Already quoted for messages.
    columns: int
    rows: int
    text: bool
    values: np.ndarray  # The distinct numbers, or the codes of the distinct labels, ascending.
    looks_like_classes: bool
    why: str  # A clause that explains `looks_like_classes`, if the count of values does not.

    @classmethod
    def of(cls, dataset: Dataset) -> "TargetProfile":
        name, labelled = quoted(dataset.target_names[0]), dataset.rows.labelled()
        if not len(labelled):
            raise UsageError(f"the target {name} is missing in every row of {dataset.name}.")
        columns = dataset.rows.targets
        first, text = columns[0][labelled], any(isinstance(each, Coded) for each in columns)
        values = np.unique(first.codes if isinstance(first, Coded) else first)
        if len(values) == 1 == len(columns):
            only = quoted(as_coded(first[:1]).keys[0])
            raise UsageError(f"the target {name} has one value only, {only}: nothing to learn.")
        classes, why = True, ""
        if not text:
            classes, why = are_classes(
                dataset.target_names[0], values, len(labelled), not dataset.schema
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
        noun = "labels" if self.text else "whole numbers" if self.integers else "numbers"
        return f"{self.name} holds {len(self.values):,} distinct {noun}{self.why}"
