"""Targets that are several yes/no labels: the words for them, and arrays of them."""

from dataclasses import replace

import numpy as np

from mlpx.data.rows import Coded, Rows, Values, number_key
from mlpx.errors import UsageError, quoted

TRUTH_PAIRS = (("false", "true"), ("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))
PAIR_OF = {word: pair for pair in TRUTH_PAIRS for word in pair}


def as_flags(name: str, values: Values) -> np.ndarray:
    """Convert a label to 1 for yes, 0 for no and -1 for missing."""
    if not isinstance(values, Coded):
        distinct = np.unique(values[~np.isnan(values)])
        codes = np.where(np.isnan(values), -1, distinct.searchsorted(values))
        values = Coded(codes, [number_key(number) for number in distinct])
    words = [key.lower() for key in values.keys]
    flags = [PAIR_OF[word].index(word) if word in PAIR_OF else -2 for word in words]
    found = np.array([*flags, -1], np.int8)[values.codes]
    if len(wrong := np.flatnonzero(found < -1)):
        raise not_yes_or_no(f"{quoted(values.keys[values.codes[wrong[0]]])} in {quoted(name)}")
    return found


def not_yes_or_no(cell: str) -> UsageError:
    return UsageError(
        f"{cell} is neither yes nor no.",
        "With task=multilabel, each target holds 0/1, true/false or yes/no, or is blank.",
    )


def is_multi_hot(y: np.ndarray) -> bool:
    """Return whether an array has columns of 0 and 1 that are not just one-hot classes."""
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "biuf":
        return False
    blank = np.isnan(y)
    return bool((np.isin(y, (0, 1)) | blank).all() and (blank.any() or (y.sum(1) > 1).any()))


def with_yes_no_targets(rows: Rows, booleans: bool) -> Rows:
    """Convert the targets of array rows, which were read as numbers, to yes/no labels."""
    words = ["false", "true"] if booleans else ["0", "1"]
    flags = (as_flags(f"y{position}", column) for position, column in enumerate(rows.targets))
    return replace(rows, targets=[Coded(each.astype(np.int32), words) for each in flags])
