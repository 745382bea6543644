"""The registry of column types, and the functions that detect and parse them."""

import re

import polars as pl

from mlpx.data.columns.base import ColumnType
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, is_single_valued
from mlpx.data.columns.date import Date
from mlpx.data.columns.duration import Duration
from mlpx.data.columns.numeric import Numeric
from mlpx.data.columns.text import Text
from mlpx.data.rows import EXACT_LIMIT, Coded, Values
from mlpx.data.schema import Column, TypeName
from mlpx.errors import UsageError, quoted
from mlpx.tables.sheet import MISSING_WORDS

# A column gets the first type that accepts it.
COLUMN_TYPES: dict[str, ColumnType] = {
    column_type.name: column_type
    for column_type in (Duration(), Numeric(), Date(), Text(), Categorical())
}


def detect(
    cells: Cells, *, strict: bool = False, target: bool = False
) -> tuple[Column, Values | None]:
    """Detect a column's type and parse it. A `target` is never free text, as labels may be long."""
    if not is_single_valued(cells.raw):
        return Column(cells.name, "ignored", cells.raw.null_count(), "not single values"), None
    coded = cells.raw.dtype in (pl.Categorical, pl.Enum) or _are_words(cells)
    types = [Text(), Categorical()] if coded else list(COLUMN_TYPES.values())
    types = [column_type for column_type in types if not (target and isinstance(column_type, Text))]
    return next(filter(None, (column_type.detect(cells, strict) for column_type in types)))


def _are_words(cells: Cells) -> bool:
    """Return whether the cells have no digits, which saves testing for numbers and dates."""
    sample = cells.sample.to_list() if cells.raw.dtype == pl.String else []
    words = (cell for cell in sample if cell.lower().strip("-") not in ("", "inf", *MISSING_WORDS))
    return not re.search(r"\d", "".join(sample)) and any(words)


def infer(type_name: TypeName, cells: Cells) -> tuple[Column, Values]:
    return COLUMN_TYPES[type_name].infer(_single_valued(cells))


def parse(column: Column, cells: Cells) -> Values:
    return COLUMN_TYPES[column.type].parse(column, _single_valued(cells))


def _single_valued(cells: Cells) -> Cells:
    if not is_single_valued(cells.raw):
        where = f"{cells.file.sheet.path}: {quoted(cells.name)}"
        raise UsageError(f"{where} holds {cells.raw.dtype}, not single values.")
    return cells


def why_useless(column: Column, values: Values) -> str:
    """Return why a feature is useless, which is that it is empty or constant, or ""."""
    if column.missing == len(values):
        return "empty"
    if isinstance(values, Coded):
        same = len(values.keys) == 1
    else:  # Long codes may differ beyond the digits that a float holds.
        same = values.min() == values.max() < EXACT_LIMIT
    return "constant" if same and not column.missing else ""
