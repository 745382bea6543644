"""A table's columns, as `--columns` picks and labels them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mlpx.comparison.candidates import Entry, check_key
from mlpx.comparison.measures import COUNTS, Measure, find_measure
from mlpx.console import figure
from mlpx.errors import UsageError, listed, nearest, quoted

OWN_COLUMNS = ("rank", "run", "runs")


class Score(NamedTuple):
    """A mean over a candidate's runs, with their standard deviation."""

    mean: float | None
    spread: float | None
    decimals: int | None = None  # By default, as many as suit a score.

    def text(self, plus_minus: str = "±") -> str:
        plain = self.decimals is None or self.mean is None
        text = figure(self.mean) if plain else f"{self.mean:,.{self.decimals}f}"
        if self.spread is None or not (plain or self.spread):
            return text
        # Use as many decimals as the mean has.
        digits = ".2g" if "e" in text else f",.{len(text.partition('.')[2])}f"
        return f"{text} {plus_minus} {self.spread:{digits}}"


class Column(NamedTuple):
    """A setting, a measure, or one of OWN_COLUMNS, with its heading."""

    what: str | Measure
    label: str

    @property
    def is_number(self) -> bool:
        return isinstance(self.what, Measure) or self.what in ("rank", "trial", "runs")


def pick_columns(words: Iterable[str] | Mapping[str, str], runs: Sequence[Entry]) -> list[Column]:
    """Read names such as `test.accuracy=Accuracy`. A word may hold several, parted by commas."""
    columns: list[Column] = []
    records = [run.record for run in runs if run.record]
    texts = (each for word in words for each in re.split(r",(?=[\w.]+(?:[=,]|$))", word))
    pairs = words.items() if isinstance(words, Mapping) else (t.partition("=")[::2] for t in texts)
    for name, label in pairs:
        what = name if name in OWN_COLUMNS else find_measure(name, records) or name
        if isinstance(what, str) and name not in OWN_COLUMNS:
            try:
                check_key(name, runs)
            except UsageError as error:
                others = [*COUNTS, *OWN_COLUMNS, *(m for r in records[:1] for m in r["test"])]
                first = str(error).splitlines()[0]
                raise UsageError(
                    first if "Did you mean" in first else first + nearest(name, others),
                    "A column is a setting, a score such as test.accuracy or train.loss, or: "
                    + listed([*COUNTS, *OWN_COLUMNS]),
                ) from None
        if (label := label or str(what)) in (column.label for column in columns):
            raise UsageError(f"two columns would have the heading {quoted(label)}.")
        columns.append(Column(what, label))
    return columns
