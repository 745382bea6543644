"""The kinds of column, and the ways into them."""

import re

import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, is_single_valued
from mlpx.data.columns.date import Date
from mlpx.data.columns.duration import Duration
from mlpx.data.columns.numeric import Numeric
from mlpx.data.columns.text import Text
from mlpx.data.rows import EXACT_LIMIT, Coded, Values
from mlpx.data.schema import Column, Kind
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import MISSING_WORDS

# A column is of the first kind that takes it.
KINDS: dict[str, ColumnKind] = {
    kind.name: kind for kind in (Duration(), Numeric(), Date(), Text(), Categorical())
}


def detect(
    cells: Cells, *, strict: bool = False, target: bool = False
) -> tuple[Column, Values | None]:
    """A `target` is never free text, as labels may be wordy."""
    if not is_single_valued(cells.raw):
        return Column(cells.name, "ignored", cells.raw.null_count(), "not single values"), None
    coded = cells.raw.dtype in (pl.Categorical, pl.Enum) or _are_words(cells)
    kinds = [Text(), Categorical()] if coded else list(KINDS.values())
    kinds = [kind for kind in kinds if not (target and isinstance(kind, Text))]
    return next(filter(None, (kind.detect(cells, strict) for kind in kinds)))


def _are_words(cells: Cells) -> bool:
    """Without a digit they are no numbers, dates or durations, which take long to rule out."""
    sample = cells.sample.to_list() if cells.raw.dtype == pl.String else []
    words = (cell for cell in sample if cell.lower().strip("-") not in ("", "inf", *MISSING_WORDS))
    return not re.search(r"\d", "".join(sample)) and any(words)


def infer(kind: Kind, cells: Cells) -> tuple[Column, Values]:
    return KINDS[kind].infer(_single_valued(cells))


def parse(column: Column, cells: Cells) -> Values:
    return KINDS[column.kind].parse(column, _single_valued(cells))


def _single_valued(cells: Cells) -> Cells:
    if not is_single_valued(cells.raw):
        where = f"{cells.file.sheet.path}: {quoted(cells.name)}"
        raise UsageError(f"{where} holds {cells.raw.dtype}, not single values.")
    return cells


def why_useless(column: Column, values: Values) -> str:
    """Why a feature would teach a model nothing, if it would."""
    if column.missing == len(values):
        return "empty"
    if isinstance(values, Coded):
        same = len(values.keys) == 1
    else:  # Long codes may differ beyond the digits that a float holds.
        same = values.min() == values.max() < EXACT_LIMIT
    return "constant" if same and not column.missing else ""
