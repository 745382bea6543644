"""Guesses which column names the patients, users or shops whose rows belong together.

New data brings new individuals, so a model that recognises the old ones flatters itself.
"""

import re

import numpy as np

from mlpx.config.guess import Guess
from mlpx.console import for_shell
from mlpx.data.dataset import Source
from mlpx.data.guess.identifiers import INDIVIDUAL, UNIQUE_IDS, is_id_name
from mlpx.data.rows import Coded
from mlpx.data.statistics import (
    as_numbers,
    could_be_codes,
    dense_codes,
    group_means,
    labelled_among,
    outcomes,
    sample_rows,
    spaced_name,
)
from mlpx.errors import quoted
from mlpx.warnings import MlpxWarning, ScoreWarning

# An ID of one of these names a category, which new data brings again.
CATEGORY = re.compile(
    r"\b(type|category|class|kind|species|status|level|gender|sex|race|year|month|day)\b"
)
FEWEST_GROUPS = 8  # Fewer cannot be shared among training, validation and test rows.
# The largest group's share of the rows. A bare word may also name a size, as a family of 2 does.
LARGEST_NAMED, LARGEST_BARE = 0.5, 0.15
FEWEST_UNNAMED, ALIKE = 20, 0.5


def may_name_groups(name: str) -> bool:
    words = spaced_name(name)
    return bool(is_id_name(name) or re.fullmatch(INDIVIDUAL, words)) and not CATEGORY.search(words)


def guess_group(source: Source) -> Guess | None:
    """A column that is named as an ID, and recurs. Of several: a person's, and then the finest."""
    found = []
    for name, values in source.ignored.items():
        if not isinstance(values, Coded) or not may_name_groups(name):
            continue
        sizes, named = np.bincount(values.codes + 1, minlength=2)[1:], is_id_name(name)
        # Without numbers in them, subjects may be Maths and Latin.
        numbered = named or all(re.search(r"\d", key) for key in values.keys[:100])
        small = sizes.max() <= sizes.sum() * (LARGEST_NAMED if named else LARGEST_BARE)
        fewest = FEWEST_GROUPS if numbered else FEWEST_UNNAMED
        if small and fewest <= len(sizes) <= UNIQUE_IDS * sizes.sum():
            found.append((bool(re.search(INDIVIDUAL, spaced_name(name))), len(sizes), name))
    if not found:
        return None
    name = max(found)[2]
    reason = f"{quoted(name)} is named as an ID and recurs, so whole groups are held out"
    return Guess("dataset.group", name, reason, "dataset.split=random")


def unnamed_groups(source: Source) -> list[MlpxWarning]:
    """Warns of a feature whose many small sets of rows have alike targets, as individuals do."""
    sample = labelled_among(source.rows, sample_rows(source.rows.count))
    if len(sample) < 2 * FEWEST_UNNAMED:
        return []
    targets, found = outcomes(source.rows, sample), []
    for column in (c for c in source.features if c.kind in ("numeric", "categorical")):
        values = source.rows.columns[column.name][sample]
        if not could_be_codes(values):
            continue
        codes = dense_codes(as_numbers(values))
        if not max(FEWEST_UNNAMED, len(codes) ** 0.5 / 2) <= codes.max() + 1 <= len(codes) / 2:
            continue
        means = group_means(codes, targets)
        within = ((targets - means[codes]) ** 2).sum() / (len(codes) - len(means))
        # An amount, such as an age, bears on the target smoothly. The number of an ID does not.
        jumps = (np.diff(means, axis=0) ** 2).mean(0).sum() > 1.4 * means.var(0).sum()
        if within < (1 - ALIKE) * targets.var(0).sum() and (jumps or isinstance(values, Coded)):
            found.append((within, column.name))
    return [
        ScoreWarning(
            f"rows that share a value of {quoted(name)} have alike targets. If new data will have "
            "other values there, as it does with new patients, the scores flatter. Then add: "
            + for_shell(f"dataset.group={name}")
        )
        for _, name in sorted(found)[:1]
    ]
