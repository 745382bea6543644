"""Columns of free text."""

from typing import Any

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnType
from mlpx.data.columns.categorical import FEW_VALUES, MOSTLY
from mlpx.data.columns.cells import Cells
from mlpx.data.scaling import Scale, apply_scales
from mlpx.data.schema import Column, Input, NumberInput, Treatment
from mlpx.data.text.values import Texts, texts_of
from mlpx.errors import UsageError, quoted
from mlpx.warnings import ShiftWarning, add_warning

MIN_WORDS, PHRASE, SENTENCE = 3, 4, 8  # Numbers of words in a cell.
LONGEST = 20_000  # The most characters that are read from a cell.
# In scripts without spaces, this many characters count as a word.
UNSPACED = {
    r"[\p{Han}\p{Hiragana}\p{Katakana}]": 2,
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]": 4,
}


class Text(ColumnType):
    """Accepts any cells. The network gets their length, and the scores of a `TextModel`."""

    name = "text"
    can_be_target = False
    why_no_inputs = "free text that does not predict the target"

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Texts] | None:
        if (words := mean_words(cells)) < MIN_WORDS:
            return None
        values = texts_of(readable(cells))
        return (self.column(cells.name, values, False), values) if is_free(words, values) else None

    def infer(self, cells: Cells) -> tuple[Column, Texts]:
        values = texts_of(readable(cells))
        return self.column(cells.name, values, True), values

    def column(self, name: str, values: Texts, asked: bool) -> Column:
        cut = values.sizes.max() == LONGEST
        note = f"only the first {LONGEST:,} characters of a cell" if cut else ""
        return Column(name, self.name, note=note, asked=asked)

    def parse(self, column: Column, cells: Cells) -> Texts:
        return texts_of(readable(cells))

    def fit(self, column: Column, values: Texts, scaling: str, treatment: Treatment) -> list[Input]:
        if values.model is None:
            return []
        parts = ["length", *(f"score {n}" for n in range(1, values.model.width + 1))]
        # These inputs have no units worth keeping.
        how = "robust" if scaling == "robust" else "standard"
        scales = {part: Scale.fit(_part(values, part), how) for part in parts}
        numbers = [NumberInput(column.name, part, s) for part, s in scales.items() if s.factor]
        return [*numbers, values.model] if numbers else []

    def encode(self, column: Column, fitted: NumberInput, values: Texts) -> np.ndarray:
        if fitted.part == "length" and not column.missing:
            blank = ShiftWarning(f"{quoted(column.name)} is missing, unlike in training,")
            add_warning(blank, int((values.codes < 0).sum()))
        # Clip lengths and scores to their training range.
        scale = fitted.scale
        return apply_scales(_part(values, fitted.part).clip(scale.low, scale.high), [scale])

    def json_schema(self, fitted: NumberInput) -> dict[str, Any]:
        return {"type": ["string"], "description": "Free text", "examples": ["some text"]}

    def onnx_input(self, graph: Any, column: Column, missing: tuple[str, ...]) -> Any:
        raise UsageError(
            f"ONNX cannot hold the free text in {quoted(column.name)}: it cannot hash n-grams.",
            f"Train again with dataset.ignore=[{column.name}], or use it through mlpx serve.",
        )


def readable(cells: Cells) -> pl.Series:
    raw = cells.raw.fill_nan(None) if cells.raw.dtype.is_float() else cells.raw
    return cells.tidy(raw).str.head(LONGEST)


def mean_words(cells: Cells) -> float:
    """Return the mean number of words in a sample of the distinct cells."""
    sample = cells.sample.unique()
    words = float(sample.str.count_matches(r"\S+").sum())
    for script, letters in UNSPACED.items():
        words += float(sample.str.count_matches(script).sum()) / letters
    return words / max(len(sample), 1)


def is_free(words: float, values: Texts) -> bool:
    """Return whether this is free text. Longer cells may repeat more before they are categories."""
    counts = np.bincount(values.codes[values.codes >= 0])
    rows, lone = counts.sum(), np.count_nonzero(counts == 1)
    return len(counts) > FEW_VALUES and bool(
        len(counts) > rows * MOSTLY
        or (words >= PHRASE and (len(counts) > rows / 2 or lone > max(rows / 10, FEW_VALUES)))
        or (words >= SENTENCE and len(counts) > 5 * FEW_VALUES)
    )


def _part(values: Texts, part: str) -> np.ndarray:
    if part == "length":
        return np.log1p(values.sizes.astype(np.float64))
    assert values.scores is not None
    return values.scores[:, int(part.removeprefix("score ")) - 1].astype(np.float64)
