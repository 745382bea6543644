"""Decides from a whole column whether it holds numbers, categories or dates, or is of no use."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.columns.parser import CellParser
from mlpx.data.columns.readings import Attempt, is_moment, is_plain, is_quantity
from mlpx.data.rows import Coded, Column, Kind, Values, is_blank
from mlpx.errors import quoted
from mlpx.warnings import ReadingWarning

SAMPLE_CELLS = 500
FEW_VALUES = 20  # So few whole numbers beside text, as in 0, 1, 2, 3+, are categories.
SLIP = 0.1  # Text in fewer of the cells than this looks like a slip rather than a category.
MOSTLY = 0.9
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|unnamed)($|[\W_]))|[a-z](Id|ID)$")
FRACTION = r"[.,]\d*[1-9]"
WITH_UNIT = r"^([^\d.,]{1,4} ?\d+[.,][\d.,]+|[-+]?[\d.,]+ ?[^\d\s.,]{1,8})$"


def read_column(
    parser: CellParser, name: str, cells: pl.Series, lines: np.ndarray, *, strict: bool = False
) -> tuple[Column, Values | None]:
    """The column's kind and its values. With `strict`, a slip never makes numbers categories."""
    if not is_plain(cells):
        return Column(name, "ignored", cells.null_count(), "not single values"), None
    if cells.dtype in (pl.Categorical, pl.Enum):
        return described(parser, Column(name, "categorical"), parser.categories(cells))
    compact = not is_moment(cells) and _are_compact_dates(parser, cells)
    if is_moment(cells) or (is_quantity(cells) and not compact):
        column = Column(name, "date" if is_moment(cells) else "numeric")
        return described(parser, column, parser.parse(column, cells, lines))
    present = cells.drop_nulls()
    sample = parser.text(present.gather_every(1 + len(present) // SAMPLE_CELLS)).drop_nulls()
    kinds: tuple[Kind, ...] = ("date",) if compact else ("numeric", "date")
    for kind in kinds:
        # The sample only spares a column of plain words the cost of a full attempt.
        trial = parser.attempt(sample, kind)
        if trial.readable.sum() < len(trial.stray) * SLIP:
            continue
        attempt = parser.attempt(cells if cells.dtype == pl.String else parser.text(cells), kind)
        readable, stray = attempt.readable.sum(), len(attempt.stray)
        if not readable or (kind == "numeric" and _are_codes(attempt.text, sample)):
            continue
        if not stray or _are_measures(attempt) or (strict and stray < readable * SLIP):
            column = Column(name, kind)
            return described(parser, column, parser.settle(column, attempt, lines))
        if stray < readable * SLIP:
            first = int(attempt.stray[0])
            cell = f"{quoted(attempt.text[first])} ({parser.sheet.line_word} {lines[first]})"
            what = f"{quoted(name)} is read as categories, for it has text such as {cell}"
            parser.odd[ReadingWarning(what)] = stray
            break
    marked = sample.filter(sample.str.contains(WITH_UNIT))
    if marked.n_unique() > max(FEW_VALUES, len(sample) * SLIP):
        unit = f"it has a unit or sign beside its numbers, as in {quoted(marked[0])},"
        parser.odd[ReadingWarning(f"{quoted(name)} is read as text, for {unit}")] = len(present)
    return described(parser, Column(name, "categorical"), parser.categories(cells))


def described(parser: CellParser, column: Column, values: Values) -> tuple[Column, Values]:
    convention = parser.conventions.chosen.get(column.name)
    return replace(column, missing=int(is_blank(values).sum()), convention=convention), values


def _are_compact_dates(parser: CellParser, cells: pl.Series) -> bool:
    """Such as 20240131."""
    first = parser.text(cells.head(SAMPLE_CELLS)).drop_nulls()
    if len(first) < 2 or not first.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$").all():
        return False
    return not len(parser.attempt(cells, "date").stray)


def _are_codes(text: pl.Series, sample: pl.Series) -> bool:
    """Leading zeros mark codes, except among fractions: 007 is not 7."""
    if sample.str.contains(FRACTION).sum() > len(sample) * SLIP:
        return False
    return text.str.contains(r"^0\d+$").any()


def _are_measures(attempt: Attempt) -> bool:
    """Whether a column with stray text is of numbers or dates all the same."""
    values, stray = attempt.text.filter(attempt.readable), attempt.text.gather(attempt.stray)
    # Ticket numbers and postcodes are partly digits, and partly text of many kinds.
    if stray.n_unique() > FEW_VALUES / 2 and len(stray) > len(values) * SLIP / 2:
        return False
    distinct = values.n_unique()
    varied = distinct > min(FEW_VALUES, len(values) / 2) or values.str.contains(FRACTION).any()
    outnumbered = len(stray) > len(values) and distinct <= 5 * FEW_VALUES
    return varied and distinct > stray.n_unique() and not outnumbered


def uselessness(column: Column, values: Values, unnamed: bool) -> str:
    """Why a feature would teach a model nothing, or only its training rows by heart."""
    present = len(values) - column.missing
    if not present:
        return "empty"
    if isinstance(values, Coded):
        constant = len(values.keys) == 1 and not column.missing
        return "constant" if constant else _text_uselessness(values.keys, present)
    if not column.missing and values.min() == values.max():
        return "constant"
    sparse = present < max(10, len(values) * MOSTLY)
    if column.kind == "date" or sparse or "year" in column.name.lower():
        return ""
    numbers = values[~np.isnan(values)] if column.missing else values
    if any((part != np.floor(part)).any() for part in (numbers[:SAMPLE_CELLS], numbers)):
        return ""
    dense, named = present >= (np.ptp(numbers) + 1) * MOSTLY, unnamed or ID_NAME.search(column.name)
    if dense and (np.diff(numbers) > 0).all():
        return "a row counter; dataset.numeric keeps it"
    if named or (dense and FEW_VALUES < present <= np.ptp(numbers) + 1):
        unique = len(np.unique(numbers)) >= present * (MOSTLY if named else 1)
        return "an ID; dataset.numeric keeps it" if unique else ""
    return ""


def _text_uselessness(keys: list[str], present: int) -> str:
    words = np.mean([key.count(" ") + 1 for key in keys[:: 1 + len(keys) // SAMPLE_CELLS]])
    if words >= 4 and len(keys) > max(present / 2, FEW_VALUES):
        return "free text; dataset.categorical keeps it"
    return (
        "an ID or name; dataset.categorical keeps it"
        if len(keys) > max(present * MOSTLY, 5)
        else ""
    )
