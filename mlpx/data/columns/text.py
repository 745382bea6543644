"""Columns of free text."""

from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnKind
from mlpx.data.columns.categorical import FEW_VALUES, MOSTLY
from mlpx.data.columns.cells import Cells
from mlpx.data.rows import Column, Input, NumberInput, Treatment
from mlpx.data.scaling import Scale, apply_scales
from mlpx.data.texts import Texts
from mlpx.errors import quoted
from mlpx.warnings import Oddities, ShiftWarning

LONGEST = 20_000  # Characters. The rest of a cell is not read.
# In scripts without spaces, so many characters pass for a word.
UNSPACED = {
    r"[\p{Han}\p{Hiragana}\p{Katakana}]": 2,
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]": 4,
}


class Text(ColumnKind):
    """Takes any cells. The network gets their length, and the scores of a `TextModel`."""

    name = "text"
    can_be_target = False
    why_no_inputs = "free text that says nothing of the target; dataset.text keeps it"

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Texts] | None:
        """The more words the cells have, the more they may repeat and still be no categories."""
        sample = cells.sample.unique()
        words = sample.str.count_matches(r"\S+").cast(pl.Float64)
        for script, letters in UNSPACED.items():
            words += sample.str.count_matches(script) / letters
        if (mean := words.sum() / max(len(words), 1)) < 3:
            return None
        column, values = self.infer(cells)
        counts = np.bincount(values.codes[values.codes >= 0])
        rows, lone = counts.sum(), np.count_nonzero(counts == 1)
        free = (
            len(counts) > rows * MOSTLY
            or (mean >= 4 and (len(counts) > rows / 2 or lone > max(rows / 10, FEW_VALUES)))
            or (mean >= 8 and len(counts) > 5 * FEW_VALUES)
        )
        found = replace(column, asked=False), values
        return found if free and len(counts) > FEW_VALUES else None

    def infer(self, cells: Cells) -> tuple[Column, Texts]:
        column = Column(cells.name, self.name, literal=False, asked=True)
        values = self.parse(column, cells)
        if values.sizes.max() == LONGEST:
            column = replace(column, note=f"only the first {LONGEST:,} characters of a cell")
        return column, values

    def parse(self, column: Column, cells: Cells) -> Texts:
        raw = cells.raw.fill_nan(None) if cells.raw.dtype.is_float() else cells.raw
        text = cells.tidy(raw).str.head(LONGEST)
        codes = text.rank("dense").cast(pl.Int32).fill_null(0).to_numpy() - 1
        distinct, firsts = np.unique(codes, return_index=True)
        sizes = text.str.len_chars().fill_null(0).cast(pl.Int32).to_numpy()
        return Texts(codes, text.gather(firsts[distinct >= 0]), sizes)

    def fit(self, column: Column, values: Texts, scaling: str, treatment: Treatment) -> list[Input]:
        if values.model is None:
            return []
        parts = ["length", *(f"score {n}" for n in range(1, values.model.width + 1))]
        how = "robust" if scaling == "robust" else "standard"  # They have no units worth keeping.
        scales = {part: Scale.fit(_part(values, part), how) for part in parts}
        numbers = [NumberInput(column.name, part, s) for part, s in scales.items() if s.factor]
        return [*numbers, values.model] if numbers else []

    def encode(
        self, column: Column, fitted: NumberInput, values: Texts, odd: Oddities
    ) -> np.ndarray:
        if fitted.part == "length" and not column.missing:
            blank = ShiftWarning(f"{quoted(column.name)} is blank, unlike in training,")
            odd[blank] += int((values.codes < 0).sum())
        # A length or a score beyond those of training counts as the nearest there.
        scale = fitted.scale
        return apply_scales(_part(values, fitted.part).clip(scale.low, scale.high), [scale])


def _part(values: Texts, part: str) -> np.ndarray:
    if part == "length":
        return np.log1p(values.sizes.astype(np.float64))
    assert values.scores is not None
    return values.scores[:, int(part.removeprefix("score ")) - 1].astype(np.float64)
