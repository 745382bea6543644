"""Guesses what a numeric target is: classes or a quantity, and whether it can be negative."""

import re

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.statistics import spaced_name

# Up to this many distinct whole numbers are classes, unless the name says they are counts.
FEW_CLASSES = 5
CLASS_NAME = re.compile(
    r"(.* )?(class(es)?|labels?|digits?|categor(y|ies)|type|cluster|code|segment|species|stage)"
    r"( (id|no|nr|index|idx))?"
)
BARE_NAME = re.compile(r"y|target|output|column|v")  # As in column_24 and V10.
COUNT_NAME = re.compile(r"\b(counts?|num|number of|qty|quantity)\b|^n ")
SIGNED_NAME = re.compile(
    r"\b(margin|profit|net|balance|change|diff|difference|delta|returns?|growth|gain|loss|temp"
    r"|temperature|residual|delay|log|ln)s?\b"
)
AMOUNT_NAME = re.compile(
    r"\b(price|cost|amount|sale|revenue|spend|income|salary|wage|vote|visit|claim|demand|age|weight"
    r"|height|length|area|volume|distance|duration|population|concentration|rainfall)s?\b"
)


def are_classes(name: str, values: np.ndarray, rows: int, arrays: bool) -> tuple[bool, str]:
    """Return whether a target with these sorted, distinct numbers holds classes, and why."""
    words = spaced_name(name)
    if len(values) == 2:
        return True, ""
    if (values % 1 != 0).any() or rows < 3 * len(values):
        return False, ""
    if CLASS_NAME.fullmatch(words):
        return True, ", and is named as a class"
    if COUNT_NAME.search(words):
        return False, ", and is named as a count"
    # A small set of images may lack a few of its classes.
    numbered = values[0] in (0, 1) and np.ptp(values) < len(values) * (1.2 if arrays else 1)
    if numbered and BARE_NAME.fullmatch(words) and len(values) > FEW_CLASSES:
        return True, f" that run from {values[0]:.0f} to {values[-1]:.0f}"
    return len(values) <= FEW_CLASSES, ""


def guess_floor(name: str, values: np.ndarray) -> Guess | None:
    """Guess whether to clip predictions at zero. Having no negative training row is not enough."""
    words = spaced_name(name)
    if values.min() < 0 or SIGNED_NAME.search(words):
        return None
    if AMOUNT_NAME.search(words) or COUNT_NAME.search(words):
        why = "is named as an amount"
    elif np.mean(values == 0) > 0.02 or values.std() > 1.5 * values.mean():
        why = "is often at or near zero"
    else:
        return None
    reason = f"predictions stop at zero, for a target that {why} and is never negative"
    return Guess("task.non_negative", True, reason, "task.non_negative=false", name)
