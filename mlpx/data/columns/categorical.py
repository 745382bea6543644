"""Columns of categories."""

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.cells import SAMPLE_CELLS, Cells
from mlpx.data.rows import CategoryInput, Coded, Column, Input, Treatment
from mlpx.errors import quoted
from mlpx.warnings import Oddities, ReadingWarning, ShiftWarning

FEW_VALUES = 20  # So few whole numbers beside text, as in 0, 1, 2, 3+, are categories.
SLIP = 0.1  # Text in fewer of the cells than this looks like a slip rather than a category.
MOSTLY = 0.9
MOST_CATEGORIES = 10_000  # The commonest are kept; the others share the code of unseen ones.
FEW_CATEGORIES = 32  # Up to here even a category of one row is kept.
BLANK = ""
WITH_UNIT = r"^([^\d.,]{1,4} ?\d+[.,][\d.,]+|[-+]?[\d.,]+ ?[^\d\s.,]{1,8})$"


class Categorical(ColumnKind):
    """Takes any cells. The network gets a code, with 0 for rare and unseen categories."""

    name = "categorical"

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Coded]:
        marked = cells.sample.filter(cells.sample.str.contains(WITH_UNIT))
        if marked.n_unique() > max(FEW_VALUES, len(cells.sample) * SLIP):
            unit = f"it has a unit or sign beside its numbers, as in {quoted(marked[0])},"
            warning = ReadingWarning(f"{quoted(cells.name)} is read as text, for {unit}")
            cells.file.odd[warning] = cells.raw.count()
        return (column := Column(cells.name, self.name)), self.parse(column, cells)

    def parse(self, column: Column, cells: Cells) -> Coded:
        raw = cells.raw.fill_nan(None) if cells.raw.dtype.is_float() else cells.raw
        text = raw if raw.dtype == pl.String else cells.tidy(raw)
        spellings = text.unique().drop_nulls()
        keys = category_keys(cells.tidy(spellings))
        missing = category_keys(pl.Series(cells.file.dataset.missing, dtype=pl.String)).to_list()
        distinct = keys.drop_nulls().unique().sort()
        places = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
        places = places.set(keys.is_in(missing).fill_null(True), -1)
        codes = places.gather(text.cast(pl.Enum(spellings)).to_physical()).fill_null(-1)
        return Coded(codes.to_numpy(), distinct.to_list())

    def why_useless(self, column: Column, values: Coded, unnamed: bool) -> str:
        keys, present = values.keys, len(values) - column.missing
        words = np.mean([key.count(" ") + 1 for key in keys[:: 1 + len(keys) // SAMPLE_CELLS]])
        if words >= 4 and len(keys) > max(present / 2, FEW_VALUES):
            return "free text; dataset.categorical keeps it"
        unique = len(keys) > max(present * MOSTLY, 5)
        return "an ID or name; dataset.categorical keeps it" if unique else ""

    def fit(self, column: Column, values: Coded, scaling: str, treatment: Treatment) -> list[Input]:
        counts = np.bincount(values.codes + 1, minlength=len(values.keys) + 1)
        distinct, keys = np.count_nonzero(counts), [BLANK, *values.keys]
        kept = np.flatnonzero(counts >= (1 if distinct <= FEW_CATEGORIES else 2)).tolist()
        commonest = sorted(kept, key=lambda code: (-counts[code], keys[code]))[:MOST_CATEGORIES]
        vocabulary = sorted(keys[code] for code in commonest)
        return [CategoryInput(column.name, vocabulary)] if vocabulary and distinct > 1 else []

    def encode(
        self, column: Column, fitted: CategoryInput, values: Coded, odd: Oddities
    ) -> np.ndarray:
        known = {key: code for code, key in enumerate(fitted.keys, start=1)}
        used = np.flatnonzero(np.bincount(values.codes + 1)).tolist()
        table = np.zeros(used[-1] + 1, np.int32)
        table[used] = [known.get(values.keys[n - 1] if n else BLANK, 0) for n in used]
        codes = table[values.codes + 1]
        unseen = f"{quoted(column.name)} has a category that was unseen or rare in training"
        odd[ShiftWarning(unseen)] += int((codes == 0).sum())
        return codes


def category_keys(text: pl.Series) -> pl.Series:
    """One spelling for what files write in several: 1 and 1.0, TRUE and True, é in two forms."""
    keys = text.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    keys = keys.str.replace(r"^(-?\d+),(\d\d?)$", "${1}.${2}")
    return keys.str.to_lowercase().zip_with(keys.str.contains("(?i)^(true|false)$"), keys)
