"""A table's schema: how each column is read, and which network inputs it gives."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mlpx.data.scaling import Scale
from mlpx.data.text.model import TextModel
from mlpx.tables.extent import Extent

Kind = str  # A name in `KINDS`, or "ignored".
# A trend is neither clipped nor embedded. A tail that the target follows also comes in unclipped.
Treatment = Literal["usual", "trend", "tail"]


@dataclass(frozen=True)
class Column:
    """How one column of a table is read."""

    name: str
    kind: Kind
    missing: int = 0
    reason: str = ""  # Why it is ignored.
    convention: str | None = None  # Its decimal mark, or its order of day and month.
    literal: bool = False  # No zone offsets, no placeholder dates, no matching of other spellings.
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

    def without_suspects(self, values: Any) -> Any:
        xp = values.__array_namespace__()
        return xp.where(xp.isin(values, self.suspects), np.nan, values) if self.suspects else values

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

    @property
    def used_features(self) -> list[Column]:
        return [column for column in self.features if column.kind != "ignored"]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        def column(fields: dict[str, Any]) -> Column:
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
            return Column(**fields)

        nested: dict[str, Any] = {
            "features": list(map(column, stored["features"])),
            "targets": list(map(column, stored["targets"])),
            "weight": stored["weight"] and column(stored["weight"]),
            "extents": {part: Extent(**each) for part, each in stored.get("extents", {}).items()},
        }
        return cls(**stored | nested)
