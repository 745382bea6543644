"""Decides which spellings are one category."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mlpx.data.rows import Coded
from mlpx.data.yes_no import TRUTH_PAIRS

TRUTH_WORDS = {word: truth for pair in TRUTH_PAIRS[:3] for truth, word in enumerate(pair)}


def category_keys(text: pl.Series) -> pl.Series:
    """Normalise spellings that mean the same: 1 and 1.0, TRUE and True, é in two Unicode forms."""
    keys = text.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    keys = keys.str.replace(r"^(-?\d+),(\d\d?)$", "${1}.${2}")
    return keys.str.to_lowercase().zip_with(keys.str.contains("(?i)^(true|false)$"), keys)


def folded(keys: Sequence[str] | pl.Series, cased: bool) -> pl.Series:
    """Fold keys by Unicode form and, unless `cased`, by letter case."""
    forms = pl.Series(keys, dtype=pl.String).str.normalize("NFKC")
    return forms if cased else forms.str.to_uppercase().str.to_lowercase()


def merged(values: Coded, cased: bool) -> Coded:
    """Merge the spellings of each category under the most common one."""
    forms = folded(values.keys, cased)
    if forms.n_unique() == len(forms):
        return values
    names = forms.to_list()
    commonest_last = np.argsort(-_counts(values), kind="stable")[::-1]
    chosen = {names[position]: values.keys[position] for position in commonest_last}
    return renamed(values, [chosen[name] for name in names])


def renamed(values: Coded, keys: list[str]) -> Coded:
    """Replace each key by a new one. Equal keys are merged."""
    positions = {key: position for position, key in enumerate(sorted(set(keys)))}
    return Coded(np.array([*map(positions.get, keys), -1], np.int32)[values.codes], list(positions))


def matched(keys: list[str], known: Sequence[str], cased: bool) -> list[str]:
    """Map each key to its spelling in training. A key that matches none of `known` is unchanged."""
    exact = set(known)
    if exact.issuperset(keys):
        return keys
    by_form = dict(zip(folded(known, cased), known, strict=True))
    truths = {form.lower(): key for form, key in by_form.items() if form}
    if pair := next((pair for pair in TRUTH_PAIRS if set(pair) == set(truths)), None):
        by_form = {word: truths[pair[truth]] for word, truth in TRUTH_WORDS.items()} | by_form
    return [
        key if key in exact else by_form.get(form, key)
        for key, form in zip(keys, folded(keys, cased), strict=True)
    ]


def _counts(values: Coded) -> np.ndarray:
    return np.bincount(values.codes + 1, minlength=len(values.keys) + 1)[1:]
