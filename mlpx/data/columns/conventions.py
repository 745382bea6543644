"""Decides a column's decimal mark or date order, where a cell such as 1,234 or 01/02/24 needs it.

The first of these that has an answer decides:
1. the setting, or what an earlier batch of the same file was read by;
2. the column's own cells;
3. what training read the column by, and the file's other columns of that kind, if they agree;
4. for 1.234 alone, that a point is usually a decimal point.
Otherwise the cell is in doubt, and the error names the setting.
"""

from collections.abc import Callable, Sequence

import polars as pl

from mlpx.config.schema import DatasetConfig
from mlpx.data.columns.readings import CERTAIN, Attempt, text_attempt
from mlpx.data.rows import Column
from mlpx.errors import UsageError, quoted
from mlpx.warnings import MlpxWarning, ShiftWarning

SETTINGS = {"numeric": "decimal", "date": "date_order"}
DOUBTS = {
    "numeric": "could have a decimal mark or a thousands mark",
    "date": "could have its day and month in another order",
}


class Conventions:
    def __init__(
        self, dataset: DatasetConfig, separator: str | None, samples: Sequence[pl.Series]
    ) -> None:
        """`samples` are the first cells of the columns whose conventions may speak for others'."""
        self.chosen: dict[str, str] = {}
        self.warnings: list[MlpxWarning] = []
        self._dataset, self._separator, self._samples = dataset, separator, samples
        self._shown: dict[str, set[str]] = {}

    def choose(self, column: Column, attempt: Attempt, cell: Callable[[int], str]) -> str:
        """`cell` describes a cell by its place, for an error."""
        if CERTAIN in attempt.readings:
            return CERTAIN
        fitting, setting = attempt.fitting(), f"dataset.{SETTINGS[column.kind]}"
        if len(fitting) == len(attempt.readings) > 1 and attempt.first_difference(fitting) is None:
            return fitting[0]
        settled = getattr(self._dataset, SETTINGS[column.kind]) or self.chosen.get(column.name)
        if not fitting or (settled and settled not in fitting):
            tried = settled or max(attempt.readings, key=lambda c: attempt.readings[c].count())
            read = attempt.readings.get(tried)
            unread = (
                attempt.text.str.contains(".", literal=True) if read is None else read.is_null()
            )
            misfit = int((attempt.readable & unread.fill_null(False).to_numpy()).argmax())
            raise UsageError(
                f"{cell(misfit)} does not fit {setting}={tried}, which other cells or the "
                "setting call for.",
                "Write the whole column one way.",
            )
        fitting = fitting if settled or column.convention == "ymd" else _likely(attempt, fitting)
        only = fitting[0] if len(fitting) == 1 else None
        chosen = settled or only or self._from_outside(column, attempt)
        if chosen not in fitting:
            doubtful = attempt.first_difference(fitting)
            if doubtful is None:
                return fitting[0]
            raise UsageError(
                f"{cell(doubtful)} {DOUBTS[column.kind]}, and the file does not settle it.",
                "Add " + " or ".join(f"{setting}={each}" for each in fitting),
            )
        if not settled and column.kind == "date" and column.convention not in (None, chosen):
            self.warnings.append(
                ShiftWarning(
                    f"{quoted(column.name)} is read as {chosen}, as its cells demand; in training "
                    f"it was {column.convention}."
                )
            )
        self.chosen[column.name] = chosen
        return chosen

    def _from_outside(self, column: Column, attempt: Attempt) -> str | None:
        votes = self._shown_by_others(column.kind) | ({column.convention} - {None})
        if column.kind == "numeric":
            pointed = attempt.text.str.contains(".", literal=True).any()
            if self._separator is None:
                # Other formats write their own numbers with a point, whatever their text does.
                return "." if pointed else "," if "," in votes else None
            if pointed and self._separator == ",":
                # A decimal comma is rare here, too rare to multiply by 1000 on others' word.
                votes |= {"."} if votes else set()
            # 703 beside 1.084 looks like whole numbers with thousands marks.
            hundreds = attempt.text.str.contains(r"^[1-9]\d\d$").any()
            if pointed and not votes and not hundreds and self._separator != ";":
                return "."
        return votes.pop() if len(votes) == 1 else None

    def _shown_by_others(self, kind: str) -> set[str | None]:
        """The conventions of the columns that are wholly of this kind, and leave no doubt."""
        if kind not in self._shown:
            attempts = (text_attempt(sample, kind) for sample in self._samples)
            fits = (
                _likely(a, a.fitting()) for a in attempts if a.readable.any() and not len(a.stray)
            )
            self._shown[kind] = {fit[0] for fit in fits if len(fit) == 1} - {CERTAIN}
        return set(self._shown[kind])


def _likely(attempt: Attempt, fitting: list[str]) -> list[str]:
    """31/01/24 could be year first too, but is taken so only if that draws the dates together."""
    others = [convention for convention in fitting if convention != "ymd"]
    if "ymd" not in fitting or not others:
        return fitting
    span = {c: attempt.readings[c].drop_nulls().to_numpy().std() for c in fitting}
    return fitting if span["ymd"] < min(span[c] for c in others) else others
