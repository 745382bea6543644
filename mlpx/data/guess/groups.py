"""Guesses which column identifies groups of rows, such as patients, users or shops.

New data brings new groups, so scores on groups that were seen in training are too optimistic.
"""

import re

import numpy as np

from mlpx.config.guess import Guess
from mlpx.console import for_shell
from mlpx.data.dataset import Dataset
from mlpx.data.guess.identifiers import GROUP_WORDS, UNIQUE_IDS, is_id_name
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

# An ID of one of these is a category, which recurs in new data.
CATEGORY = re.compile(
    r"\b(type|category|class|kind|species|status|level|gender|sex|race|year|month|day)\b"
)
MIN_GROUPS = 8  # Fewer cannot be divided among training, validation and test rows.
# The largest group's share of the rows, if the name says ID, and if it is only a word such as
# "family", which may also be a size.
LARGEST_NAMED, LARGEST_BARE = 0.5, 0.15
MIN_UNNAMED_GROUPS, MIN_VARIANCE_EXPLAINED = 20, 0.5


def may_name_groups(name: str) -> bool:
    words = spaced_name(name)
    return bool(is_id_name(name) or re.fullmatch(GROUP_WORDS, words)) and not CATEGORY.search(words)


def guess_group(dataset: Dataset) -> Guess | None:
    """Find an ID column that repeats. Among several, prefer a person's, and then the finest."""
    found = []
    for name, values in dataset.ignored.items():
        if not isinstance(values, Coded) or not may_name_groups(name):
            continue
        sizes, named = np.bincount(values.codes + 1, minlength=2)[1:], is_id_name(name)
        # A "subject" column without digits may hold school subjects, not people.
        numbered = named or all(re.search(r"\d", key) for key in values.keys[:100])
        small = sizes.max() <= sizes.sum() * (LARGEST_NAMED if named else LARGEST_BARE)
        fewest = MIN_GROUPS if numbered else MIN_UNNAMED_GROUPS
        if small and fewest <= len(sizes) <= UNIQUE_IDS * sizes.sum():
            found.append((bool(re.search(GROUP_WORDS, spaced_name(name))), len(sizes), name))
    if not found:
        return None
    name = max(found)[2]
    reason = f"{quoted(name)} is named as an ID and repeats, so whole groups are held out"
    return Guess("dataset.group", name, reason, "dataset.split=random")


def unnamed_groups(dataset: Dataset) -> list[MlpxWarning]:
    """Warn about a feature that looks like groups: many small sets of rows with similar targets."""
    sample = labelled_among(dataset.rows, sample_rows(dataset.rows.count))
    if len(sample) < 2 * MIN_UNNAMED_GROUPS or not dataset.rows.targets:
        return []
    targets, found = outcomes(dataset.rows, sample), []
    for column in (c for c in dataset.features if c.type in ("numeric", "categorical")):
        values = dataset.rows.columns[column.name][sample]
        if not could_be_codes(values):
            continue
        codes = dense_codes(as_numbers(values))
        if not max(MIN_UNNAMED_GROUPS, len(codes) ** 0.5 / 2) <= codes.max() + 1 <= len(codes) / 2:
            continue
        means = group_means(codes, targets)
        within = ((targets - means[codes]) ** 2).sum() / (len(codes) - len(means))
        # A quantity such as age affects the target smoothly. An ID number does not.
        jumps = (np.diff(means, axis=0) ** 2).mean(0).sum() > 1.4 * means.var(0).sum()
        if within < (1 - MIN_VARIANCE_EXPLAINED) * targets.var(0).sum() and (
            jumps or isinstance(values, Coded)
        ):
            found.append((within, column.name))
    return [
        ScoreWarning(
            f"rows that share a value of {quoted(name)} have similar targets. If new data will "
            "have other values there, as with new patients, the scores are too good. Then add: "
            + for_shell(f"dataset.group={name}")
        )
        for _, name in sorted(found)[:1]
    ]
