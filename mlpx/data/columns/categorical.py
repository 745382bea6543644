"""Columns of categories."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from mlpx.data.columns.base import ColumnType
from mlpx.data.columns.category_text import (
    TRUTH_WORDS,
    category_keys,
    folded,
    matched,
    merged,
    renamed,
)
from mlpx.data.columns.cells import Cells
from mlpx.data.rows import Coded
from mlpx.data.schema import CategoryInput, Column, Input, Treatment
from mlpx.errors import counted, listed, quoted
from mlpx.warnings import ShiftWarning, add_warning

FEW_VALUES = 20  # This few whole numbers next to text, as in 0, 1, 2, 3+, are categories.
STRAY_SHARE = 0.1  # Text in a smaller share of the cells is a stray error, rather than a category.
MOSTLY = 0.9
MAX_CATEGORIES = 10_000  # The most common are kept. The others share the code of unseen categories.
FEW_CATEGORIES = 32  # With this few categories, even one with a single row is kept.
BLANK = ""
WITH_UNIT = r"^([^\d.,]{1,4} ?\d+[.,][\d.,]+|[-+]?[\d.,]+ ?[^\d\s.,]{1,8})$"


class Categorical(ColumnType):
    """Accepts any cells. The network gets a code, with 0 for rare and unseen categories."""

    name = "categorical"

    def detect(self, cells: Cells, strict: bool) -> tuple[Column, Coded]:
        column, values = self.infer(cells)
        marked = cells.sample.filter(cells.sample.str.contains(WITH_UNIT))
        if marked.n_unique() > max(FEW_VALUES, len(cells.sample) * STRAY_SHARE):
            unit = f"it has a unit or sign beside its numbers, as in {quoted(marked[0])},"
            rows = counted(cells.raw.count(), "row")
            warning = f"{quoted(cells.name)} is read as text, because {unit} in {rows}."
            column = replace(column, warning=warning)
        return column, values

    def infer(self, cells: Cells) -> tuple[Column, Coded]:
        column = Column(cells.name, self.name)
        return self.merging(column, cells, _coded(cells), cased=True)

    def merging(
        self, column: Column, cells: Cells, as_spelt: Coded, cased: bool
    ) -> tuple[Column, Coded]:
        """Merge spellings that differ only in Unicode form or, unless `cased`, in letter case."""
        values = _resolved(column := replace(column, cased=cased), cells, as_spelt)
        if len(values.keys) < len(as_spelt.keys):
            gone = sorted(set(as_spelt.keys) - set(values.keys))
            kept = folded(gone, cased).is_in(folded(values.keys, cased).to_list())
            variants = (*column.variants, *compress(gone, kept))
            column = replace(column, variants=variants[:MAX_CATEGORIES])
        return column, values

    def parse(self, column: Column, cells: Cells) -> Coded:
        return _resolved(column, cells, _coded(cells))

    def fit(self, column: Column, values: Coded, scaling: str, treatment: Treatment) -> list[Input]:
        counts = np.bincount(values.codes + 1, minlength=len(values.keys) + 1)
        distinct, keys = np.count_nonzero(counts), [BLANK, *values.keys]
        kept = np.flatnonzero(counts >= (1 if distinct <= FEW_CATEGORIES else 2)).tolist()
        commonest = sorted(kept, key=lambda code: (-counts[code], keys[code]))[:MAX_CATEGORIES]
        vocabulary = sorted(keys[code] for code in commonest)
        return [CategoryInput(column.name, vocabulary)] if vocabulary and distinct > 1 else []

    def encode(self, column: Column, fitted: CategoryInput, values: Coded) -> np.ndarray:
        known = fitted.codes
        if (
            len(values) == len(values.keys) == 1
            and values.codes[0] == 0
            and values.keys[0] in known
        ):
            return np.array([known[values.keys[0]]], np.int32)  # One row's usual case, for speed.
        used = np.flatnonzero(np.bincount(values.codes + 1)).tolist()
        table = np.zeros(used[-1] + 1, np.int32)
        keys = [values.keys[n - 1] if n else BLANK for n in used]
        keys = keys if column.literal else matched(keys, fitted.keys, column.cased)
        table[used] = [known.get(key, 0) for key in keys]
        codes = table[values.codes + 1]
        unseen = f"{quoted(column.name)} has a category that was unseen or rare in training"
        add_warning(ShiftWarning(unseen), int((codes == 0).sum()))
        return codes

    def json_schema(self, fitted: CategoryInput) -> dict[str, Any]:
        keys = list(filter(None, fitted.keys))
        about = f"A category: {listed(map(quoted, keys), 10)}" if keys else "A category"
        return {
            "type": ["string", "number", "boolean"],
            "description": about,
            "examples": keys[:1] or [""],
        }

    def onnx_input(self, graph: Any, column: Column, missing: tuple[str, ...]) -> Any:
        return graph.column(column.name, object)

    def onnx_encode(
        self, column: Column, fitted: CategoryInput, x: Any, missing: tuple[str, ...]
    ) -> Any:
        """Encode in ONNX. It cannot fold letter case, so list the common spellings."""
        known, others = fitted.codes, [] if column.literal else [*column.variants, *TRUTH_WORDS]
        spelt = sorted({each for key in (*known, *others) for each in _spellings(key, column)})
        keys = category_keys(pl.Series(spelt, dtype=pl.String)).to_list()
        keys = keys if column.literal else matched(keys, fitted.keys, column.cased)
        codes = {each: known[key] for each, key in zip(spelt, keys, strict=True) if key in known}
        codes |= {each: known.get(BLANK, 0) for key in missing for each in _spellings(key, column)}
        return x.codes_of(codes)


def _coded(cells: Cells) -> Coded:
    raw = cells.raw.fill_nan(None) if cells.raw.dtype.is_float() else cells.raw
    text = raw if raw.dtype == pl.String else cells.tidy(raw)
    spellings = text.unique().drop_nulls()
    keys = category_keys(cells.tidy(spellings))
    distinct = keys.drop_nulls().unique().sort()
    positions = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
    codes = positions.gather(text.cast(pl.Enum(spellings)).to_physical()).fill_null(-1)
    return Coded(codes.to_numpy(), distinct.to_list())


def _resolved(column: Column, cells: Cells, values: Coded) -> Coded:
    """Blank the values that mean missing, and give all spellings of a category one key."""
    if words := (*cells.missing, *column.missing_words):
        keys, missing = pl.Series(values.keys, dtype=pl.String), category_keys(pl.Series(words))
        if not column.literal:
            keys, missing = folded(keys, column.cased), folded(missing, column.cased)
        kept = ~keys.is_in(missing.to_list()).to_numpy()
        positions = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        values = Coded(positions[values.codes], list(compress(values.keys, kept)))
    if column.literal:
        return values
    values = merged(values, column.cased)
    if column.labels:
        return renamed(values, matched(values.keys, column.labels, column.cased))
    return values


def _spellings(key: str, column: Column) -> Iterator[str]:
    """Yield the common spellings that the table reader accepts for this category."""
    any_case = key in ("true", "false") or not (column.literal or column.cased)
    cases = key.lower(), key.upper(), key.title(), key.capitalize()
    for each in (key, *cases) if any_case else (key,):
        yield from (each, unicodedata.normalize("NFD", each))
    if re.fullmatch(r"-?\d+", key):
        yield from (f"{key}.0", f"{key}.00", f"{key},0")
    if re.fullmatch(r"-?\d+\.\d\d?", key):
        yield key.replace(".", ",")
