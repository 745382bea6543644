"""An open table: its column names, and its cells in batches."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpx.config.guess import Guess
from mlpx.errors import UsageError, counted, listed, nearest, quoted
from mlpx.tables.extent import Extent
from mlpx.tables.limits import check_columns
from mlpx.warnings import MlpxWarning

BATCH_CELLS = 2**22
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

# Among numbers and dates these mean missing. In a column of text they are values like any other.
MISSING_WORDS = (
    "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil",
    "\\n", "missing", "unknown",
    "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!",
)  # fmt: skip


class Batch(NamedTuple):
    """A batch of a table's rows."""

    cells: pl.DataFrame  # Its columns are in the order of the sheet's names.
    lines: np.ndarray  # Each row's line in the file, from 1.

    def part(self, start: int, end: int | None = None) -> "Batch":
        return Batch(self.cells[start:end], self.lines[start:end])

    def without(self, positions: Sequence[int] | np.ndarray) -> "Batch":
        if not len(positions):
            return self
        kept = np.ones(len(self.lines), bool)
        kept[positions] = False
        return Batch(self.cells.filter(kept), self.lines[kept])


class Expected(NamedTuple):
    """What is known about a table before it is opened, which helps to find its header."""

    names: Sequence[str] = ()
    header: bool | None = None
    literal: bool = False  # See `Schema.literal`.
    # For a run's own file: where its data lies, so that nothing is guessed again.
    extent: Extent | None = None


@dataclass
class Sheet:
    """A table of any format, opened for one pass over its rows."""

    path: Path
    names: list[str]
    batches: Iterator[Batch]
    header: bool = True
    separator: str | None = None  # Only delimited text has one.
    notes: list[str] = field(default_factory=list)
    line_word: str = "row"
    typed: bool = False  # Whether the format tells numbers from text, so that "1" is a label.
    frame: bool = False  # It came from Python, so every row is data.
    first_line: int = 1  # The line on which the data starts.
    title_lines: int = 0  # The number of lines above the table.
    # The lines between the header and the data.
    unit_lines: list[int] = field(default_factory=list)
    # These three are complete after the last batch.
    left_out: list[int] = field(default_factory=list)  # Lines that are not data.
    guesses: list[Guess] = field(default_factory=list)  # Why those lines are not data.
    warnings: list[MlpxWarning] = field(default_factory=list)
    # The header as the file spells it. None where the format has no room for titles and notes.
    header_rows: list[list[str]] | None = None
    # Lines with too few or too many fields. Each is an error, unless it proves not to be data.
    misfits: dict[int, UsageError] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_columns(self.path, len(self.names))
        self.unnamed = {position for position, name in enumerate(self.names) if not tidy(name)}
        self.names = [tidy(name) or f"column_{n}" for n, name in enumerate(self.names, start=1)]
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise UsageError(
                f"{self.path} has more than one column named {quoted(twice[0])}.",
                "Rename one. If that row is not the header, set dataset.header or "
                "dataset.skip_rows",
            )
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._alike: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._alike.setdefault(folded(name), []).append(position)

    def where(self, line: int) -> str:
        return f"{self.path}, {self.line_word} {line}"

    @property
    def extent(self) -> Extent:
        return Extent(self.names, self.header, self.separator, self.first_line, self.left_out)

    def position_of(self, name: str) -> int | None:
        """Find a column by its exact name, or else by the only one that folds to it."""
        key = folded(name)
        # "# rooms" and "rooms" are alike, because NumPy writes "# " before a header.
        other = key.removeprefix("# ") if key.startswith("# ") else f"# {key}"
        alike = self._alike.get(key) or self._alike.get(other, [])
        return self._positions.get(tidy(name), alike[0] if len(alike) == 1 else None)

    def find(self, name: str, *, by_position: bool = True) -> int:
        position = self.position_of(name)
        if (
            position is None
            and by_position
            and name.isdecimal()
            and 1 <= int(name) <= len(self.names)
        ):
            return int(name) - 1
        if position is None:
            raise UsageError(
                f"{self.path} has no column {quoted(name)}.{nearest(name, self.names)}",
                f"Its columns: {listed(self.names)}"
                if self.header
                else f"It has no header, so give a position from 1 to {len(self.names)}. "
                "If it has one, add: dataset.header=true",
                f"mlpx skipped {counted(self.title_lines, self.line_word)} above the table"
                if self.title_lines
                else None,
                *(f"mlpx {note}" for note in self.notes),
            )
        return position


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), 1)


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().strip("\ufeff")


def folded(name: str) -> str:
    if name.isascii():  # A fast path, since the search for a header folds thousands of cells.
        return " ".join(name.lower().split())
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).casefold().split())


def without_empty_rows(batch: Batch) -> Batch:
    """Drop the rows of a text table in which every cell is blank."""
    candidates = np.arange(len(batch.lines))
    for column in batch.cells:
        cells = column if len(candidates) == len(column) else column.gather(candidates)
        # A quick proof that no cell is blank: all white space sorts before "!" or after ASCII.
        filled = len(cells) and not cells.has_nulls()
        if filled and str(cells.min()) >= "!" and str(cells.max()) < "\x7f":
            return batch
        candidates = candidates[(cells.str.strip_chars().fill_null("") == "").to_numpy()]
        if not len(candidates):
            return batch
    return batch.without(candidates)
