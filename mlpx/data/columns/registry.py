"""The kinds of column, and the ways into them."""

import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, is_single_valued
from mlpx.data.columns.date import Date
from mlpx.data.columns.numeric import Numeric
from mlpx.data.rows import Coded, Column, Values
from mlpx.errors import UsageError, quoted

# A column is of the first kind that takes it.
KINDS: dict[str, ColumnKind] = {kind.name: kind for kind in (Numeric(), Date(), Categorical())}


def detect(cells: Cells, *, strict: bool = False) -> tuple[Column, Values | None]:
    if not is_single_valued(cells.raw):
        return Column(cells.name, "ignored", cells.raw.null_count(), "not single values"), None
    kinds = [Categorical()] if cells.raw.dtype in (pl.Categorical, pl.Enum) else KINDS.values()
    return next(filter(None, (kind.detect(cells, strict) for kind in kinds)))


def parse(column: Column, cells: Cells) -> Values:
    if not is_single_valued(cells.raw):
        where = f"{cells.file.sheet.path}: {quoted(column.name)}"
        raise UsageError(f"{where} holds {cells.raw.dtype}, not single values.")
    return KINDS[column.kind].parse(column, cells)


def why_useless(column: Column, values: Values, unnamed: bool) -> str:
    """Why a feature would teach a model nothing, or only its training rows by heart."""
    if column.missing == len(values):
        return "empty"
    same = len(values.keys) == 1 if isinstance(values, Coded) else values.min() == values.max()
    if same and not column.missing:
        return "constant"
    return KINDS[column.kind].why_useless(column, values, unnamed)
