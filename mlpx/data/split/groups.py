"""What a split must respect: groups that stay whole, and an order in time."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mlpx.data.dataset import Source
from mlpx.data.rows import Coded, Rows, is_blank
from mlpx.data.split.duplicates import copy_codes
from mlpx.data.split.times import times_of
from mlpx.data.statistics import dense_codes
from mlpx.errors import quoted


@dataclass(frozen=True)
class Scheme:
    """How rows are held out, as it was typed or guessed. By default that is at random."""

    group: str | None = None
    clock: list[str] = field(default_factory=list)  # A column, and any that break its ties.
    file_order: bool = False
    copies: bool = False  # Copies of a row stay on one side.
    new_rows_only: bool = False  # Rows that `model.init_from` has trained on are never held out.
    # Cuts may part equal times, groups are drawn whatever their classes, and blanks are one group.
    plain: bool = False

    def __str__(self) -> str:
        clauses = {
            f"by {quoted(self.group)}": self.group,
            f"in order of {quoted(', '.join(self.clock))}": self.clock,
            "in order of the file": self.file_order,
            "with copies of a row kept together": self.copies and not self.group,
        }
        return " and ".join(clause for clause, holds in clauses.items() if holds)


class Holdout(NamedTuple):
    """A scheme, applied to the rows of a file."""

    scheme: Scheme = Scheme()
    groups: np.ndarray | None = None  # A code for every row. Rows with one code stay on one side.
    order: np.ndarray | None = None  # A time for every row. The latest rows are held out.

    @classmethod
    def of(cls, source: Source, scheme: Scheme) -> "Holdout":
        groups = copy_codes(source.rows) if scheme.copies else None
        if scheme.group:
            named = _group_codes(source, scheme)
            groups = named if groups is None else _joined(named, groups)
        order = np.arange(source.rows.count) if scheme.file_order else source.order
        if len(scheme.clock) > (order is not None):  # The reader gives a typed column's values.
            order = times_of(source, scheme.clock)
        return cls(scheme, groups, order)


def without_group(source: Source, name: str) -> Source:
    """The IDs of groups are no feature: those of held-out rows are all new."""
    assert source.layout

    def without(rows: Rows) -> Rows:
        assert isinstance(rows.features, dict)
        return replace(rows, features={n: v for n, v in rows.features.items() if n != name})

    features = [
        column.ignored("names the groups") if column.name == name else column
        for column in source.layout.features
    ]
    return replace(
        source,
        rows=without(source.rows),
        validation=source.validation and without(source.validation),
        test=source.test and without(source.test),
        layout=replace(source.layout, features=features),
    )


def _group_codes(source: Source, scheme: Scheme) -> np.ndarray:
    values = source.every_column[scheme.group or ""] if source.groups is None else source.groups
    codes = values.codes.astype(np.int64) if isinstance(values, Coded) else dense_codes(values)
    if not scheme.plain:  # Nothing says that the rows without an ID belong together.
        blank = np.flatnonzero(is_blank(values))
        codes[blank] = codes.max() + 1 + np.arange(len(blank))
    return codes


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Groups that share a copied row become one. Each takes the lowest code that it can reach."""
    joined = groups
    while True:
        before = joined
        for codes in (copies, groups):
            lowest = np.full(codes.max() + 1, joined.max())
            np.minimum.at(lowest, codes, joined)
            joined = lowest[codes]
        if np.array_equal(joined, before):
            return joined
