"""Guesses whether categories that differ only in letter case, as north and NORTH do, are one."""

import re
from collections import defaultdict

import numpy as np
import polars as pl

from mlpx.config.guess import Guess
from mlpx.data.columns.categorical import Categorical
from mlpx.data.columns.category_text import folded
from mlpx.data.columns.cells import Cells
from mlpx.data.rows import Coded
from mlpx.data.schema import Column
from mlpx.errors import quoted

ANSWER_LETTERS = set("yntfmuxsl")  # Yes or no, true or false, sexes and sizes.


def guess_case(column: Column, values: Coded, cells: Cells) -> tuple[Column, Coded, Guess | None]:
    """Merge categories by letter case if that is right. There is a guess only if some merge."""
    typed = cells.file.settings.merge_case
    if typed is False or (typed is None and _are_codes(values)):
        return column, values, None
    column, merged = Categorical().merging(column, cells, values, cased=False)
    if typed or not column.variants:
        return column, merged, None
    reason = "merged with a spelling that differs only in letter case or form"
    example = f"{quoted(column.variants[0])} in {quoted(column.name)}"
    guess = Guess("dataset.merge_case", True, reason, "dataset.merge_case=false", example)
    return column, merged, guess


def _are_codes(values: Coded) -> bool:
    """Return whether the categories are clearly codes in which letter case has a meaning."""
    keys = pl.Series(values.keys, dtype=pl.String)
    short = keys.str.contains(r"^(\S{1,4}|\S*\d\S*)$")
    if short.sum() < max(len(keys) * 0.9, 1):
        return False
    if keys.str.contains(r"\p{Ll}\P{L}*\p{Lu}").sum() >= len(keys) * 0.2:  # aB3, mW
        return True
    # One letter, as in a and A or a1 and A1, or the genotypes AA, Aa and aa.
    forms = folded(keys, cased=False)
    counts = np.bincount(values.codes + 1, minlength=len(keys) + 1)[1:]
    twins = defaultdict(list)
    for position in forms.is_duplicated().arg_true():
        twins[forms[position]].append(counts[position])
    letters = all(re.fullmatch(r"\d*(\D)\1?\d*", form) for form in twins)
    survey_answers = len(twins) < 4 and set(forms) <= ANSWER_LETTERS
    # A spelling that few rows have is a typing error.
    deliberate = [min(rows) > sum(rows) / 10 for rows in twins.values()]
    return letters and not survey_answers and sum(deliberate) > len(twins) / 2
