"""A column's values under each convention that it might follow."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpx.tables.sheet import MISSING_WORDS

DASHES = r"^\p{Pd}[\p{Pd} ]*$"
CERTAIN = "certain"  # The convention of cells that are unambiguous.


@dataclass(frozen=True)
class Readings:
    """The candidates for a column's values, before its convention is chosen."""

    text: pl.Series
    # For each decimal mark or date order, with null where a cell does not fit.
    values: dict[str, pl.Series]
    readable: np.ndarray
    stray: np.ndarray  # The positions of cells that cannot be parsed, and do not mean missing.
    missing_words: frozenset[str] = frozenset()  # The words such as NA that occur in the cells.
    bare: pl.Series | None = None  # The numbers without currencies and units, if they may have any.

    @classmethod
    def of(cls, text: pl.Series, values: dict[str, pl.Series]) -> "Readings":
        if any(not each.has_nulls() for each in values.values()):
            return cls(text, values, np.ones(len(text), bool), np.empty(0, int))
        readable = np.any([each.is_not_null().to_numpy() for each in values.values()], axis=0)
        others = np.flatnonzero(~readable & text.is_not_null().to_numpy())
        unread = text.gather(others).cast(pl.String)
        marked = unread.str.to_lowercase().is_in(MISSING_WORDS) | unread.str.contains(DASHES)
        words = frozenset(unread.filter(marked).unique())
        return cls(text, values, readable, others[~marked.to_numpy()], words)

    def fitting(self) -> list[str]:
        """Return the conventions that can parse every readable cell."""
        return [c for c, values in self.values.items() if values.count() == self.readable.sum()]

    def first_difference(self, conventions: list[str]) -> int | None:
        """Return the position of the first cell that these conventions parse differently."""
        first, *others = (self.values[convention] for convention in conventions)
        differs = np.any([first.ne_missing(other).to_numpy() for other in others], axis=0)
        return int(differs.argmax()) if differs.any() else None
