"""Finds a column that names people or devices whose rows recur.

New data brings new individuals, so a model that recognises the old ones flatters itself. An
ordinary category, such as a region, comes back in new data, and knowing it is fair.
"""

import re
from typing import NamedTuple

import numpy as np

from mlpx.data.evidence import (
    are_even,
    as_numbers,
    could_be_codes,
    dense_codes,
    group_means,
    name_words,
    outcomes,
    ranks,
)
from mlpx.data.rows import Coded, Source, Values, is_blank

PERSON = (
    "patient|subj|participant|respondent|person|individual|customer|cust|client|user|member"
    "|employee|worker|student|player|speaker|household|serial|mrn|imei"
)
# Each of these may name one thing or a kind of thing: a device can be "D17" or "tablet".
THING = "subject|child|family|account|animal|device|sensor|machine|engine|meter|vehicle"
NUMBER = " ?(id|no|nr|num|number|code|key|name|ref|uuid|hash)"
CATEGORY = re.compile(
    r"(.* )?(zip|postal|post|region|state|county|country|city|town|district|area|neighbou?rhood"
    r"|type|category|class|kind|group|segment|brand|make|model|product|item|sku|store|shop|branch"
    r"|department|dept|occupation|industry|species|year|month|week|day|hour)"
    f"({NUMBER})?"
)
ID_WORDS = ("id", "pid", "uid", "uuid", "guid")
FEWEST_NAMED, FEWEST_UNNAMED = 8, 20  # Individuals in a column.
# How alike the targets of one individual's rows are, as an intraclass correlation.
ALIKE, SAME = 0.3, 0.9
SURE = 3.5  # Standard errors.
MOST_TRAITS = 50  # Columns that are tried as an individual's traits.


class Candidate(NamedTuple):
    """A column that passes for one of individuals. Of several, the greatest is taken."""

    named: bool
    likeness: float
    individuals: int
    name: str


def find_individuals(source: Source, sample: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The column's name, and a code for each row. `sample` holds labelled rows without copies."""
    assert source.layout and isinstance(source.rows.features, dict)
    times = {c.name for c in source.layout.features if c.kind in ("date", "duration")}
    columns = source.every_column
    targets = outcomes(source.rows, sample)
    judged = (
        _judge(name, values, sample, targets, source.rows.features)
        for name, values in columns.items()
        if name not in times and could_be_codes(values[sample[:200]])
    )
    if not (found := max(filter(None, judged), default=None)):
        return None
    values = columns[found.name]
    codes = values.codes.astype(np.int64) if isinstance(values, Coded) else dense_codes(values)
    blank = np.flatnonzero(is_blank(values))  # Nothing says that these rows belong together.
    codes[blank] = codes.max() + 1 + np.arange(len(blank))
    return found.name, codes


def _judge(
    name: str, column: Values, sample: np.ndarray, targets: np.ndarray, features: dict[str, Values]
) -> Candidate | None:
    words = name_words(name)
    if CATEGORY.fullmatch(" ".join(words)):
        return None
    values = as_numbers(column[sample])
    present = ~np.isnan(values)
    rows, codes, targets = sample[present], dense_codes(values[present]), targets[present]
    sizes, scale = np.bincount(codes), len(column) / len(sample)
    if len(sizes) < FEWEST_NAMED:
        return None
    in_blocks = int(np.count_nonzero(np.diff(codes))) < 1.1 * len(sizes)
    roughness = np.inf if isinstance(column, Coded) else _roughness(codes, targets)
    named = _is_named(" ".join(words), column, roughness > 0.35 or in_blocks or are_even(sizes))
    if not named and len(sizes) < FEWEST_UNNAMED:
        return None
    # In a thin sample most individuals show one row, however often they recur.
    recurring = sizes[sizes > 1].sum() / len(sample) * (scale if scale > 4 else 1)
    if recurring < (0.05 if named else 0.5) or sizes.max() > len(rows) * (0.5 if named else 0.15):
        return None
    likeness = _likeness(codes, targets)
    if named:
        matters = likeness > 0.02 or _traits(name, codes, rows, features) > 0
        return Candidate(True, likeness, len(sizes), name) if matters else None
    has_id = bool(words) and words[-1] in ID_WORDS
    if likeness < ALIKE or not (has_id or roughness > 0.7):
        return None
    signs = [
        has_id,
        likeness > SAME,
        are_even(sizes),
        likeness > 0.5 and in_blocks,
        _traits(name, codes, rows, features) >= 2,
    ]
    # Categories are few and large, and individuals many and small. The former need more proof.
    needed = 1 if len(sizes) ** 2 >= len(rows) * scale else 3
    return Candidate(False, likeness, len(sizes), name) if sum(signs) >= needed else None


def _is_named(spelt: str, column: Values, could_be_ids: bool) -> bool:
    """Whether the name says individuals. A bare word, such as "family", must fit the values."""
    if re.fullmatch(f"(.* )?({PERSON}|{THING}){NUMBER}", spelt):
        return True
    if isinstance(column, Coded):
        numbered = all(re.search(r"\d\w*$", key) for key in column.keys[:100])
        words = f"{PERSON}|{THING}" if numbered else PERSON
        return bool(re.fullmatch(f"(.* )?({words})", spelt))
    return could_be_ids and bool(re.fullmatch(f"({PERSON}|{THING})", spelt))


def _likeness(codes: np.ndarray, matrix: np.ndarray) -> float:
    """The share of the variance that lies between groups, or 0 if chance could give as much."""
    rows, groups = len(codes), codes.max() + 1
    total = matrix.var(0).sum() * rows / (rows - 1)
    if not total or rows == groups:
        return 0.0
    within = ((matrix - group_means(codes, matrix)[codes]) ** 2).sum() / (rows - groups)
    error = np.sqrt(2 * (groups - 1) / ((rows - groups) * (rows + 1)))
    likeness = float(1 - within / total)
    return likeness if likeness > SURE * error else 0.0


def _roughness(codes: np.ndarray, targets: np.ndarray) -> float:
    """How unlike the targets of neighbouring numbers are: near 1 for codes, near 0 for amounts."""
    means = group_means(codes, targets)
    return float((np.diff(means, axis=0) ** 2).mean(0).sum() / (2 * means.var(0).sum() + 1e-12))


def _traits(name: str, codes: np.ndarray, rows: np.ndarray, features: dict[str, Values]) -> int:
    """How many other columns keep to one value within a group, as a person's sex does."""
    others = [features[other][rows] for other in sorted(features)[:MOST_TRAITS] if other != name]
    return sum(_likeness(codes, ranks(as_numbers(each))[:, None]) > 0.95 for each in others)
