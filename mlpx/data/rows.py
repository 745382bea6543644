"""Rows that have been read but not yet encoded, and what is known about their columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mlpx.data.store import Store

# How a target's cells are read. "auto" infers it from the cells, and "flags" are yes/no labels.
TargetType = Literal["auto", "numbers", "labels", "flags", "none"]
LARGEST_NUMBER = 1e100  # A larger value is treated as an error, as inf is.
EXACT_LIMIT = 2**53  # Beyond this, float64 merges whole numbers.


@dataclass(frozen=True)
class Coded:
    """A categorical column: each row's index into `keys`, or -1 for missing."""

    codes: np.ndarray
    keys: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Coded":
        return Coded(self.codes[rows], self.keys)

    def stored_in(self, store: Store) -> "Coded":
        return Coded(store.keep(self.codes), self.keys)


# Numbers are float64, with NaN for missing. So are durations and dates, in seconds.
Values = np.ndarray | Coded
Features = dict[str, Values] | np.ndarray  # A table's columns by name, or an array of rows.


def scaled_pixels(numbers: Any) -> Any:
    """Scale pixels to floats. The encoder keeps them as bytes, to save memory."""
    return numbers * np.float32(1 / 255) if numbers.dtype == np.uint8 else numbers


def is_blank(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Coded) else np.isnan(values)


def number_key(number: float) -> str:
    """Return the canonical spelling of a number that is a category."""
    return str(int(number)) if float(number).is_integer() else repr(float(number))


def as_coded(values: Values) -> Coded:
    """Code labels that have no missing values, by just the keys that they use."""
    if isinstance(values, Coded):
        used = np.bincount(values.codes, minlength=len(values.keys)) > 0
        keys = [key for key, occurs in zip(values.keys, used, strict=True) if occurs]
        return Coded((np.cumsum(used, dtype=np.int32) - 1)[values.codes], keys)
    distinct = np.unique(values)
    return Coded(distinct.searchsorted(values).astype(np.int32), [number_key(n) for n in distinct])


@dataclass(frozen=True)
class Rows:
    """The columns of one file's rows, by their roles."""

    count: int
    features: dict[str, Values] | np.ndarray
    targets: list[Values] = field(default_factory=list)
    weights: np.ndarray | None = None
    lines: np.ndarray | None = None  # Each row's line in its file, from 1.

    @property
    def columns(self) -> dict[str, Values]:
        """A table's features by name. Arrays have none."""
        return self.features if isinstance(self.features, dict) else {}

    def with_columns(self, columns: Mapping[str, Values]) -> "Rows":
        return replace(self, features={**self.columns, **columns})

    def labelled(self) -> np.ndarray:
        """Return the rows that have all their targets or, of several labels, any."""
        if not self.targets:
            return np.arange(self.count)
        known = [~is_blank(target) for target in self.targets]
        flags = len(known) > 1 and isinstance(self.targets[0], Coded)
        return np.flatnonzero((np.any if flags else np.all)(known, axis=0))


def scorable(rows: Rows, index: np.ndarray) -> np.ndarray:
    """Drop the rows of weight 0, which count in no score and in nothing that is fitted."""
    return index if rows.weights is None else index[rows.weights[index] > 0]


MAX_CLASSES = 5_000
