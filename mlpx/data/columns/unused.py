"""Parses columns that are not features, but by which the rows may be split."""

from contextlib import suppress
from dataclasses import replace

from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.cells import Cells, is_single_valued
from mlpx.data.columns.date import Date, are_compact_dates
from mlpx.data.columns.numeric import Numeric
from mlpx.data.rows import Values
from mlpx.data.split.times import CALENDAR, PERIOD
from mlpx.data.statistics import spaced_name
from mlpx.errors import UsageError

MAX_KEYS, MAX_BYTES = 500_000, 2**26  # These limit the distinct text that a column keeps in memory.


def unused_values(cells: Cells, *, ids: bool) -> Values | None:
    """Parse dates, periods or, with `ids`, categories. Return None for other or huge columns."""
    if not is_single_valued(cells.raw):
        return None
    cells = replace(cells, file=cells.file.quiet())
    if cells.sample.str.contains(r"^[-+]?\d*[.,]\d*[1-9]\d*$").any():
        return None
    if are_compact_dates(cells) or not cells.sample.str.contains(r"^\d+$").any():
        with suppress(UsageError):  # Ambiguous dates can still serve as IDs.
            if dates := Date().detect(cells, strict=False):
                return dates[1]
    if (words := spaced_name(cells.name)) in CALENDAR or PERIOD.fullmatch(words):
        with suppress(UsageError):
            return Numeric().infer(cells)[1]
    most = min(MAX_KEYS, MAX_BYTES * len(cells.sample) / (cells.sample.str.len_bytes().sum() or 1))
    if not ids or (len(cells.raw) > most and cells.raw.n_unique() > most):
        return None
    return Categorical().infer(cells)[1]
