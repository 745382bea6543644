"""A column's cells as a file has them, and what the columns of one file share."""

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
    """One file's settings and findings, which last from batch to batch."""

    def __init__(
        self,
        sheet: Sheet,
        dataset: DatasetConfig,
        in_use: Mapping[str, pl.Series],
        names: list[str],
    ) -> None:
        """`in_use` has the first cells of the columns that may show the file's conventions.

        `names` are the training file's, by which the settings name columns.
        """
        self.sheet, self.dataset, self.collector = sheet, dataset, Warnings()
        self.heads = [
            in_use[name].head(HEAD_CELLS).str.strip_chars().replace("", None)
            for name in sorted(in_use)[:CONSULTED_COLUMNS]
            if in_use[name].dtype == pl.String
        ]
        self.missing = missing_by_column(dataset.missing, names)
        self.missing_words: set[str] = set()  # Those that its numbers and dates have, such as NA.
        self.conventions: dict[str, str] = {}  # By column.
        self.shown: dict[str, set[str]] = {}  # By setting, the conventions that `heads` show.

    @property
    def warnings(self) -> list[MlpxWarning]:
        return sorted(self.collector.messages(), key=str)

    def quiet(self) -> "FileContext":
        """A copy whose warnings reach nobody."""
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
        """Cells as text without the spaces around it, and with null for the blank ones."""
        raw = raw.dt.to_string() if raw.dtype == pl.Duration else raw
        text = raw.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(["", *self.missing]).fill_null(False), None)

    @cached_property
    def sample(self) -> pl.Series:
        """Tidy text from all over the column, without blanks."""
        present = self.raw.drop_nulls()
        return self.tidy(present.gather_every(1 + len(present) // SAMPLE_CELLS)).drop_nulls()

    def describe(self, place: int) -> str:
        text = quoted(self.tidy(self.raw[place : place + 1])[0])
        return f"{self.file.sheet.where(self.lines[place])}: {text} in {quoted(self.name)}"


def missing_by_column(missing: Missing, names: list[str]) -> dict[str, tuple[str, ...]]:
    """A mapping names a column as the other settings do: in any letter case, or by position."""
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
