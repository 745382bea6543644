"""A column's cells as a file has them, and what the columns of one file share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.formats.sheet import Sheet
from mlpx.errors import quoted
from mlpx.warnings import MlpxWarning, Oddities, describe_oddities

SAMPLE_CELLS, HEAD_CELLS, CONSULTED_COLUMNS = 500, 1000, 100


class FileContext:
    """One file's settings and findings, which last from batch to batch."""

    def __init__(self, sheet: Sheet, dataset: DatasetConfig, in_use: Iterable[pl.Series]) -> None:
        """`in_use` has the first cells of the columns that may show the file's conventions."""
        self.sheet, self.dataset, self.odd = sheet, dataset, Oddities()
        self.heads = [
            cells.head(HEAD_CELLS).str.strip_chars().replace("", None)
            for cells in islice(in_use, CONSULTED_COLUMNS)
            if cells.dtype == pl.String
        ]
        self.conventions: dict[str, str] = {}  # By column.
        self.shown: dict[str, set[str]] = {}  # By kind, the conventions that `heads` show.
        self.uncounted: list[MlpxWarning] = []

    @property
    def warnings(self) -> list[MlpxWarning]:
        return sorted(self.uncounted + describe_oddities(self.odd), key=str)


@dataclass(frozen=True)
class Cells:
    """One column of a file or of a batch, not yet parsed."""

    name: str
    raw: pl.Series
    lines: np.ndarray
    file: FileContext

    def tidy(self, raw: pl.Series) -> pl.Series:
        """Cells as text without the spaces around it, and with null for the blank ones."""
        raw = raw.dt.to_string() if raw.dtype == pl.Duration else raw
        text = raw.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(["", *self.file.dataset.missing]).fill_null(False), None)

    @cached_property
    def sample(self) -> pl.Series:
        """Tidy text from all over the column, without blanks."""
        present = self.raw.drop_nulls()
        return self.tidy(present.gather_every(1 + len(present) // SAMPLE_CELLS)).drop_nulls()

    def describe(self, place: int) -> str:
        text = quoted(self.tidy(self.raw[place : place + 1])[0])
        return f"{self.file.sheet.where(self.lines[place])}: {text} in {quoted(self.name)}"


def is_single_valued(raw: pl.Series) -> bool:
    """Whether each cell is one number, time or piece of text, and not a list or a record."""
    textual = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)
    return raw.dtype.is_temporal() or raw.dtype.is_numeric() or raw.dtype in textual
