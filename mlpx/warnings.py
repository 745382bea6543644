"""The kinds of warning. Code tells them apart by their class, never by their text."""

from collections import Counter
from dataclasses import dataclass

from mlpx.errors import counted


@dataclass(unsafe_hash=True)
class MlpxWarning(UserWarning):
    """Something that a user should know, and that does not stop the command."""

    text: str


class ReadingWarning(MlpxWarning):
    """A file was read in a way that its author may not have meant."""


class ShiftWarning(MlpxWarning):
    """Rows are unlike those that the model was trained on."""


class UnseenLabelWarning(MlpxWarning):
    """A label is none of the training classes."""


class ScoreWarning(MlpxWarning):
    """A model or its scores deserve less trust than they seem to."""


# How many rows each warning holds for. Its text is a clause, to which the count is added.
Oddities = Counter[MlpxWarning]


def describe_oddities(odd: Oddities, rows: str = "row") -> list[MlpxWarning]:
    return [type(what)(f"{what} in {counted(n, rows)}.") for what, n in odd.items() if n]
