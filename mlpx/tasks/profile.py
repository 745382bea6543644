"""What a source's targets look like, from which a task is chosen."""

import re
from dataclasses import dataclass

import numpy as np

from mlpx.data.rows import Coded, Source, as_coded
from mlpx.errors import UsageError, quoted

MOST_NUMBERED_CLASSES = 20  # More whole numbers than this are a quantity, such as a price.
CLASS_NAME = re.compile(r"(?i)class|label|type|categor|cluster|code|grade|stage|rating|segment")
COUNT_NAME = re.compile(r"(?i)(^|[\W_])(counts?|num|n_\w+|number[ _]of|qty|quantity)([\W_]|$)")


@dataclass(frozen=True)
class TargetProfile:
    """The number of target columns, and the values in the first."""

    name: str  # Quoted.
    columns: int
    rows: int
    text: bool
    values: np.ndarray  # The distinct numbers, or the codes of the distinct labels; rising.
    counts: np.ndarray  # The rows that have each.
    arrays: bool  # Whether the data came as arrays, and not as a table.

    @classmethod
    def of(cls, source: Source) -> "TargetProfile":
        name, labelled = quoted(source.target_names[0]), source.rows.labelled()
        if not len(labelled):
            raise UsageError(f"the target {name} is blank in every row of {source.name}.")
        columns = source.rows.targets
        first, text = columns[0][labelled], any(isinstance(each, Coded) for each in columns)
        values, counts = np.unique(
            first.codes if isinstance(first, Coded) else first, return_counts=True
        )
        if len(values) == 1 == len(columns):
            only = quoted(as_coded(first[:1]).keys[0])
            raise UsageError(f"the target {name} has one value only, {only}: nothing to learn.")
        return cls(name, len(columns), len(labelled), text, values, counts, not source.layout)

    @property
    def integers(self) -> bool:
        return bool((self.values % 1 == 0).all())

    @property
    def looks_like_classes(self) -> bool:
        count, span = len(self.values), np.ptp(self.values)
        # In arrays, labels that count from 0 or 1 are classes by convention, however many.
        numbered = self.arrays and self.values[0] in (0, 1) and span < 1.2 * count
        # Up to five numbers may be any codes. More that lie far apart are amounts, such as prices.
        few = count <= (MOST_NUMBERED_CLASSES if span < 100 else 5)
        codes = self.integers and (few or numbered) and self.rows >= 3 * count
        codes = codes and not self.looks_like_counts
        return self.columns == 1 and (self.text or count == 2 or codes)

    @property
    def looks_like_counts(self) -> bool:
        """Whole numbers from 0 that rise to one peak, and then thin out into a long tail."""
        values, counts = self.values, self.counts
        if self.text or self.arrays or not self.integers or len(values) < 3 or values[0] < 0:
            return False
        if CLASS_NAME.search(self.name) or COUNT_NAME.search(self.name):
            return not CLASS_NAME.search(self.name)
        peak, steps = int(counts.argmax()), np.diff(counts)
        against = np.where(np.arange(len(steps)) < peak, -steps, steps)
        one_peak = (against < 3 * np.sqrt(counts[1:] + counts[:-1]) + self.rows / 100).all()
        thin = counts[-1] < max(self.rows / 50, 3) and counts[-1] < counts[peak] / 8
        long = len(values) - 1 - peak >= max(3, peak + 1)
        # Counts of what happened at least once start at 1, as ratings do. Their tail is longer.
        starts = values[0] == 0 or (values[0] == 1 and len(values) > 5 and peak < 2)
        return bool(starts and one_peak and thin and long)

    def __str__(self) -> str:
        if self.columns > 1:
            return f"{self.name} is one of {self.columns} {'yes/no ' * self.text}targets"
        kind = "labels" if self.text else "whole numbers" if self.integers else "numbers"
        text = f"{self.name} holds {len(self.values):,} distinct {kind}"
        text += " that look like counts" if self.looks_like_counts else ""
        if self.integers and not self.text and 2 < len(self.values) <= 10 * MOST_NUMBERED_CLASSES:
            text += f"; task={'regression' if self.looks_like_classes else 'multiclass'} overrides"
        return text
