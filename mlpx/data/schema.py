"""A table's schema: how each column is read, and which network inputs it gives."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mlpx.data.scaling import Scale
from mlpx.data.stored_names import from_stored
from mlpx.data.text.model import TextModel
from mlpx.tables.extent import Extent

TypeName = str  # A name in `COLUMN_TYPES`, or "ignored".
# A "trend" is neither clipped nor embedded. A "bounded" column stops a little beyond the training
# range. So does a "tail" column, which also gets an input without the network's smooth clip.
Treatment = Literal["usual", "trend", "bounded", "tail"]


@dataclass(frozen=True)
class Column:
    """How one column of a table is read."""

    name: str
    type: TypeName
    missing: int = 0
    reason: str = ""  # Why it is ignored.
    convention: str | None = None  # Its decimal mark, or its order of day and month.
    # For migrated runs: no zone offsets, placeholder dates or matching of other spellings.
    literal: bool = False
    note: str = ""  # Any decision about it that the other fields do not show.
    warning: str = ""  # A warning about how it was read.
    read_as: TypeName | None = None  # The type of a column that only the encoder ignores.
    missing_codes: tuple[float, ...] = ()  # Values that are read as missing.
    # Values that may mean missing. Each gets its own indicator.
    possible_codes: tuple[float, ...] = ()
    # Numbers
    units: tuple[str, ...] | None = None  # Its unit, currency or "%". None leaves them unchecked.
    # The largest percentage, as a fraction. A plain number far above it lacks its % sign.
    largest_percent: float = 0.0
    fractions: bool = False  # Its values lie between -1 and 1, so a later 30% can only be 0.3.
    zero_dash: bool = False  # A dash is 0, as in accounts.
    truths: bool = False  # It has only 0 and 1, so false and true can stand for them.
    # Dates
    last_year: int | None = None  # The latest year that two digits can mean.
    zones: tuple[str, ...] = ()  # The time zones named in training.
    # Categories
    cased: bool = False  # Whether letter case distinguishes its categories.
    variants: tuple[str, ...] = ()  # The spellings that were merged into others.
    missing_words: tuple[str, ...] = ()  # Text that was found to mean missing.
    labels: tuple[str, ...] = ()  # A target's categories.
    # Text
    asked: bool = False  # It is named in dataset.text, so it is kept even if it predicts nothing.

    def ignored(self, reason: str) -> "Column":
        """Return the column as ignored, without the cell values that it recorded."""
        return replace(
            self, type="ignored", reason=reason, variants=(), missing_codes=(), possible_codes=()
        )

    def without_possible_codes(self, values: Any) -> Any:
        xp = values.__array_namespace__()
        return (
            xp.where(xp.isin(values, self.possible_codes), np.nan, values)
            if self.possible_codes
            else values
        )

    def restored(self) -> "Column":
        """Return the column as it was read, if only the encoder ignores it."""
        return replace(self, type=self.read_as, reason="", read_as=None) if self.read_as else self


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
class Schema:
    """How a table was read for training, so that later files are read in the same way."""

    names: list[str]  # Every column, in the file's order.
    header: bool
    separator: str | None
    features: list[Column]
    targets: list[Column]
    weight: Column | None = None
    extents: dict[str, Extent] = field(default_factory=dict)  # By part: train, validation, test.
    # The columns that the split used, which are read even if ignored. None until it is chosen.
    split_by: list[str] | None = None
    # For migrated runs: no two-row headers, merged cells or nested columns.
    literal: bool = False

    @property
    def used_features(self) -> list[Column]:
        return [column for column in self.features if column.type != "ignored"]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        def column(fields: dict[str, Any]) -> Column:
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
            return Column(**from_stored(fields))

        nested: dict[str, Any] = {
            "features": list(map(column, stored["features"])),
            "targets": list(map(column, stored["targets"])),
            "weight": stored["weight"] and column(stored["weight"]),
            "extents": {part: Extent(**each) for part, each in stored.get("extents", {}).items()},
        }
        return cls(**stored | nested)
