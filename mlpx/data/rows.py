"""Rows that have been read but not yet encoded, and what is known about their columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.scaling import Scale
from mlpx.data.store import Store
from mlpx.data.text_model import TextModel
from mlpx.warnings import MlpxWarning

Kind = Literal["numeric", "categorical", "date", "duration", "text", "ignored"]
# How a target's cells are read. With "auto", their own look decides. "flags" are yes/no.
TargetKind = Literal["auto", "numbers", "labels", "flags"]
# A trend is neither clipped nor embedded. A tail that the target follows also comes in unclipped.
Treatment = Literal["usual", "trend", "tail"]
LARGEST_NUMBER = 1e100  # Beyond this a value is taken for an error, like inf.
EXACT_LIMIT = 2**53  # Beyond this, float64 merges whole numbers.


@dataclass(frozen=True)
class Coded:
    """A column of categories: each row's place in `keys`, or -1 for a blank."""

    codes: np.ndarray
    keys: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Coded":
        return Coded(self.codes[rows], self.keys)

    def kept(self, store: Store) -> "Coded":
        return Coded(store.keep(self.codes), self.keys)


# Numbers are float64 with NaN for missing; so are durations, in seconds, and dates, since 1970.
Values = np.ndarray | Coded


def is_blank(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Coded) else np.isnan(values)


def number_key(number: float) -> str:
    """The one spelling of a number that is a category."""
    return str(int(number)) if float(number).is_integer() else repr(float(number))


def as_coded(values: Values) -> Coded:
    """Labels without blanks, coded by just the keys that they use."""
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
    lines: np.ndarray | None = None  # Where each row is in its table, from 1.

    def labelled(self) -> np.ndarray:
        """The rows with all their targets or, of several yes/no labels, with any."""
        known = [~is_blank(target) for target in self.targets]
        flags = len(known) > 1 and isinstance(self.targets[0], Coded)
        return np.flatnonzero((np.any if flags else np.all)(known, axis=0))


def scorable(rows: Rows, index: np.ndarray) -> np.ndarray:
    """Rows of weight 0 count in no score, and in nothing that is fitted."""
    return index if rows.weights is None else index[rows.weights[index] > 0]


@dataclass(frozen=True)
class Column:
    """How one column of a table was read. The defaults read it as runs of format 1 do."""

    name: str
    kind: Kind
    missing: int = 0
    reason: str = ""  # Why it is ignored.
    convention: str | None = None  # Its decimal mark, or its order of day and month.
    literal: bool = True  # No zone offsets, no placeholder dates, no matching of other spellings.
    note: str = ""  # What was decided about it that the other fields do not show.
    doubt: str = ""  # A warning about that.
    read_as: Kind | None = None  # The kind of a column that only the encoder ignores.
    markers: tuple[float, ...] = ()  # Values that are read as missing.
    suspects: tuple[float, ...] = ()  # Values that may mean missing. Each gets a flag of its own.
    # Numbers
    units: tuple[str, ...] | None = None  # Its unit, currency or "%". None leaves them unchecked.
    largest_percent: float = 0.0  # As a fraction. Far above it, a plain number lacks its sign.
    fractions: bool = False  # It lies within -1 and 1, so a later 30% can only be 0.3.
    zero_dash: bool = False  # A dash is 0, as in accounts.
    truths: bool = False  # It has only 0 and 1, so false and true can stand for them.
    # Dates
    last_year: int | None = None  # The latest that a two-digit year can mean.
    zones: tuple[str, ...] = ()  # The zone names in training.
    # Categories
    cased: bool = False  # They are codes in which letter case has a meaning.
    variants: tuple[str, ...] = ()  # The spellings that were merged into others.
    missing_words: tuple[str, ...] = ()  # Text that was found to mean missing.
    labels: tuple[str, ...] = ()  # A target's categories.
    # Text
    asked: bool = False  # It is named in dataset.text, so it is kept whatever it says.

    def ignored(self, reason: str) -> "Column":
        """Without the values that it holds, which would have no use."""
        return replace(self, kind="ignored", reason=reason, variants=(), markers=(), suspects=())

    def without_suspects(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self.suspects), np.nan, values) if self.suspects else values

    def restored(self) -> "Column":
        """As it was read, if only the encoder ignores it."""
        return replace(self, kind=self.read_as, reason="", read_as=None) if self.read_as else self


@dataclass(frozen=True)
class NumberInput:
    """One number that a column gives the network."""

    column: str
    part: str
    scale: Scale
    trend: bool = False


@dataclass(frozen=True)
class CategoryInput:
    """One category code that a column gives the network."""

    column: str
    keys: list[str]  # Key i has code i + 1. Code 0 is for rare and unseen categories.

    @cached_property
    def codes(self) -> dict[str, int]:
        return {key: code for code, key in enumerate(self.keys, start=1)}


Input = NumberInput | CategoryInput | TextModel


@dataclass(frozen=True)
class Extent:
    """Where the rows of data lie in one of a run's own files. Lines count from 1."""

    names: list[str]
    header: bool
    separator: str | None
    first_line: int
    left_out: list[int]  # The lines of units, notes and totals.


@dataclass(frozen=True)
class Layout:
    """How a table was read for training, so that later files are read alike."""

    names: list[str]  # Every column, in the file's order.
    header: bool
    separator: str | None
    features: list[Column]
    targets: list[Column]
    weight: Column | None = None
    extents: dict[str, Extent] = field(default_factory=dict)  # By part: train, validation, test.
    # The columns that the split went by, which are read even if ignored. None until it is chosen.
    split_by: list[str] | None = None
    # Names and cells are taken as they stand: no two-row headers, merged cells or nested columns.
    literal: bool = False


@dataclass(frozen=True)
class Source:
    """All the rows that a dataset's settings name, before they are split."""

    name: str
    rows: Rows
    store: Store
    validation: Rows | None = None
    test: Rows | None = None
    layout: Layout | None = None  # Only a table has one.
    spellings: dict[str, str] = field(default_factory=dict)  # From a label's key, as it was typed.
    text_labels: bool = False  # The file has types, and its labels are text, even "1".
    groups: Coded | None = None  # The column that dataset.group names.
    order: np.ndarray | None = None  # The column that dataset.order_by names.
    ignored: dict[str, Values] = field(default_factory=dict)  # No features, but IDs or dates.
    line_word: str = "row"  # What the file's `Rows.lines` count.
    path: str | None = None  # Absolute.
    fingerprint: str = ""
    frame: bool = False  # It is a table that came from Python.
    guesses: list[Guess] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[MlpxWarning] = field(default_factory=list)

    @property
    def every_column(self) -> dict[str, Values]:
        """A table's features and ignored columns, sorted so that the file's order is moot."""
        assert isinstance(self.rows.features, dict)
        return dict(sorted((self.ignored | self.rows.features).items()))

    @property
    def lines(self) -> np.ndarray:
        return np.arange(1, self.rows.count + 1) if self.rows.lines is None else self.rows.lines

    def without_targets_at(self, lines: list[int]) -> "Source":
        if not lines:
            return self
        gone = np.isin(self.lines, lines)
        targets: list[Values] = [
            self.store.keep(np.where(gone, np.nan, np.asarray(own))) for own in self.rows.targets
        ]
        return replace(self, rows=replace(self.rows, targets=targets))

    @property
    def target_names(self) -> list[str]:
        if self.layout:
            return [column.name for column in self.layout.targets]
        count = len(self.rows.targets)
        return ["y"] if count == 1 else [f"y{n}" for n in range(count)]
