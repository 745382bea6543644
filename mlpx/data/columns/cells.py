"""A column's unparsed cells, and the context that the columns of one file share."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tables.sheet import Sheet, folded
from mlpx.warnings import MlpxWarning, Warnings

SAMPLE_CELLS, HEAD_CELLS, CONSULTED_COLUMNS = 500, 1000, 100

Missing = Sequence[str] | Mapping[str, Sequence[str]]  # The forms of dataset.missing.


class FileContext:
    """One file's settings, and what has been learnt about its format across batches."""

    def __init__(
        self,
        sheet: Sheet,
        settings: DatasetConfig,
        in_use: Mapping[str, pl.Series],
        names: list[str],
    ) -> None:
        """`in_use` has the first cells of the columns that may reveal the file's conventions.

        `names` are the training file's column names, which the settings refer to.
        """
        self.sheet, self.settings, self.collector = sheet, settings, Warnings()
        self.heads = [
            in_use[name].head(HEAD_CELLS).str.strip_chars().replace("", None)
            for name in sorted(in_use)[:CONSULTED_COLUMNS]
            if in_use[name].dtype == pl.String
        ]
        self.missing = missing_by_column(settings.missing, names)
        # Words such as NA that its number and date columns use.
        self.missing_words: set[str] = set()
        self.conventions: dict[str, str] = {}  # By column.
        self.shown: dict[str, set[str]] = {}  # For each setting, the conventions that `heads` show.

    @property
    def warnings(self) -> list[MlpxWarning]:
        return sorted(self.collector.messages(), key=str)

    def quiet(self) -> "FileContext":
        """Return a copy whose warnings are discarded."""
        twin = copy.copy(self)
        twin.collector, twin.missing_words = Warnings(), set()
        return twin


@dataclass(frozen=True)
class Cells:
    """One column of a file or of a batch, not yet parsed."""

    name: str
    raw: pl.Series
    lines: np.ndarray
    file: FileContext

    @property
    def missing(self) -> tuple[str, ...]:
        """What dataset.missing lists for this column."""
        return self.file.missing.get(self.name, ())

    def tidy(self, raw: pl.Series) -> pl.Series:
        """Convert cells to stripped text, with null for the missing ones."""
        raw = raw.dt.to_string() if raw.dtype == pl.Duration else raw
        text = raw.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(["", *self.missing]).fill_null(False), None)

    @cached_property
    def sample(self) -> pl.Series:
        """A sample of stripped text from all over the column, without missing cells."""
        present = self.raw.drop_nulls()
        return self.tidy(present.gather_every(1 + len(present) // SAMPLE_CELLS)).drop_nulls()

    def describe(self, position: int) -> str:
        text = quoted(self.tidy(self.raw[position : position + 1])[0])
        return f"{self.file.sheet.where(self.lines[position])}: {text} in {quoted(self.name)}"


def missing_by_column(missing: Missing, names: list[str]) -> dict[str, tuple[str, ...]]:
    """Resolve dataset.missing by column. A key may be in any letter case, or be a position."""
    if not isinstance(missing, Mapping):
        return dict.fromkeys(names, tuple(missing))
    found: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    known = {str(n): name for n, name in enumerate(names, start=1)}
    known |= {folded(name): name for name in names}
    for key, values in missing.items():
        if (name := key if key in found else known.get(folded(key))) is None:
            raise UsageError(
                f"dataset.missing names {quoted(key)}, which is no column.{nearest(key, names)}",
                f"The columns: {listed(names)}",
            )
        found[name] += tuple(values)
    return found


def is_single_valued(raw: pl.Series) -> bool:
    """Whether each cell is one number, time or piece of text, and not a list or a record."""
    textual = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)
    return raw.dtype.is_temporal() or raw.dtype.is_numeric() or raw.dtype in textual
