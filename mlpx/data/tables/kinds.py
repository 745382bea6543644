"""Decides from a whole column whether it holds numbers, categories or dates, or is of no use."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.rows import Coded, Column, Kind, Values, is_blank
from mlpx.data.tables.parser import Attempt, Parser, is_moment
from mlpx.errors import quoted

SAMPLE_CELLS = 500
FEW_VALUES = 20  # So few whole numbers beside text, as in 0, 1, 2, 3+, are categories.
ID_NAME = re.compile(r"(?i:(^|[\W_])id($|[\W_]))|[a-z](Id|ID)$")
WITH_UNIT = r"^[-+]?[\d.,]+ ?[^\d\s.,]{1,8}$"


def read_column(
    parser: Parser, name: str, cells: pl.Series, lines: np.ndarray
) -> tuple[Column, Values | None]:
    """The column's kind and its values. Whether they are of use is for `uselessness` to say."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return Column(name, "ignored", cells.null_count(), "not single values"), None
    if is_moment(cells) or cells.dtype.is_numeric() or cells.dtype == pl.Duration:
        column = Column(name, "date" if is_moment(cells) else "numeric")
        return described(parser, column, parser.parse(column, cells, lines))
    text = parser.text(cells)
    present = text.drop_nulls()
    sample = present.gather_every(1 + len(present) // SAMPLE_CELLS)
    kinds: tuple[Kind, ...] = ("numeric", "date")
    for kind in kinds:
        # The sample only spares a column of plain words the cost of a full attempt.
        trial = parser.attempt(sample, kind)
        if len(trial.stray) <= 4 * trial.readable.sum():
            attempt = parser.attempt(text, kind)
            if _holds(attempt, kind, parser, name, lines):
                column = Column(name, kind)
                return described(parser, column, parser.settle(column, attempt, lines))
            if attempt.readable.sum() > len(attempt.stray):
                break
    if sample.n_unique() > FEW_VALUES and sample.str.contains(WITH_UNIT).all():
        parser.odd[
            f"{quoted(name)} is read as text, for it has a unit beside the number, as in "
            f"{quoted(sample[0])},"
        ] = len(present)
    return described(parser, Column(name, "categorical"), parser.categories(text))


def described(parser: Parser, column: Column, values: Values) -> tuple[Column, Values]:
    convention = parser.conventions.get(column.name)
    if convention is None and column.kind == "numeric" and parser.sheet.separator:
        convention = parser.dataset.decimal or parser.usual("numeric")
    return replace(column, missing=int(is_blank(values).sum()), convention=convention), values


def _holds(attempt: Attempt, kind: Kind, parser: Parser, name: str, lines: np.ndarray) -> bool:
    """Whether the column is of this kind. If so, any stray cells in it are errors."""
    readable, stray = int(attempt.readable.sum()), len(attempt.stray)
    if not readable:
        return False
    if kind == "numeric" and attempt.text.str.contains(r"^0\d+$").any():
        return False  # Leading zeros mark codes: 007 is not 7.
    if not stray:
        return True
    many_words = attempt.text.gather(attempt.stray).n_unique() > 10 and stray > readable / 20
    values = attempt.text.filter(attempt.readable)
    distinct = values.n_unique()
    measured = (
        distinct > min(FEW_VALUES, readable / 2) or values.str.contains(r"[.,]\d*[1-9]").any()
    )
    if measured and not many_words and (stray <= readable or distinct > 5 * FEW_VALUES):
        return True
    if stray < readable / 10:
        first = int(attempt.stray[0])
        cell = f"{quoted(attempt.text[first])} ({parser.sheet.line_word} {lines[first]})"
        parser.odd[f"{quoted(name)} is read as categories, for it has text such as {cell}"] = stray
    return False


def uselessness(column: Column, values: Values) -> str:
    """Why a feature would teach a model nothing, or only its training rows by heart."""
    present = len(values) - column.missing
    if not present:
        return "empty"
    if isinstance(values, Coded):
        distinct, override = len(values.keys), "; dataset.categorical keeps it"
        if distinct == 1 and not column.missing:
            return "constant"
        wordy = np.mean([key.count(" ") for key in values.keys[:: 1 + distinct // 500]]) >= 3
        if wordy and distinct > max(present / 2, FEW_VALUES):
            return f"free text{override}"
        return f"an ID or name{override}" if distinct > max(0.9 * present, 5) else ""
    if not column.missing and values.min() == values.max():
        return "constant"
    if column.kind == "date" or column.missing or present < 10 or (values % 1).any():
        return ""
    span, named = np.ptp(values) + 1, ID_NAME.search(column.name)
    steps = np.diff(values)
    if (steps > 0).all() and present > 0.9 * span and "year" not in column.name.lower():
        return "a row counter; dataset.numeric keeps it"
    if named or (FEW_VALUES < present <= span < 1.1 * present):
        unique = len(np.unique(values)) >= (0.9 if named else 1) * present
        return (
            "an ID; dataset.numeric keeps it"
            if unique and "year" not in column.name.lower()
            else ""
        )
    return ""
