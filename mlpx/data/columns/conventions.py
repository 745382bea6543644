"""Decides a column's decimal mark or date order, where a cell such as 1,234 or 01/02/24 needs it.

The first of these that settles it decides:
1. the setting, or what an earlier batch of the same file was read by;
2. the column's own cells;
3. what training read the column by, and the file's other columns of that type, if they agree;
4. for 1.234 alone, that a point is usually a decimal point.
Otherwise the cell is ambiguous, and the error names the setting.
"""

from collections.abc import Callable

import polars as pl

from mlpx.data.columns.cells import Cells
from mlpx.data.columns.readings import CERTAIN, Readings
from mlpx.data.schema import Column
from mlpx.errors import UsageError, quoted
from mlpx.warnings import ShiftWarning


class Conventions:
    """The formats in which one type of column can be written, and the choice among them."""

    setting: str  # The `dataset` setting that fixes it.
    ambiguity: str  # What an error says of a cell that could be read in several ways.

    def choose(
        self,
        column: Column,
        cells: Cells,
        readings: Readings,
        read_text: Callable[[pl.Series], Readings],
    ) -> str:
        if CERTAIN in readings.values:
            return CERTAIN
        file, fitting, key = cells.file, readings.fitting(), f"dataset.{self.setting}"
        if len(fitting) == len(readings.values) > 1 and readings.first_difference(fitting) is None:
            return fitting[0]
        fixed = getattr(file.settings, self.setting) or file.conventions.get(column.name)
        if not fitting or (fixed and fixed not in fitting):
            tried = fixed or max(readings.values, key=lambda c: readings.values[c].count())
            read = readings.values.get(tried)
            unread = readings.text.str.contains(r"\.") if read is None else read.is_null()
            misfit = int((readings.readable & unread.fill_null(False).to_numpy()).argmax())
            raise UsageError(
                f"{cells.describe(misfit)} does not fit {key}={tried}, which other cells or the "
                "setting call for.",
                "Write the whole column one way.",
            )
        fitting = fitting if fixed else self.likely(readings, column.convention)
        chosen = fixed or (fitting[0] if len(fitting) == 1 else None)
        if not chosen:
            if self.setting not in file.shown:
                clean = (r for r in map(read_text, file.heads) if not len(r.stray))
                fits = (self.likely(r, None) for r in clean if r.readable.any())
                file.shown[self.setting] = {fit[0] for fit in fits if len(fit) == 1} - {CERTAIN}
            votes = file.shown[self.setting] | ({column.convention} if column.convention else set())
            chosen = self.from_votes(votes, readings, file.sheet.separator)
        if chosen not in fitting:
            if (doubtful := readings.first_difference(fitting)) is None:
                return fitting[0]
            raise UsageError(
                f"{cells.describe(doubtful)} {self.ambiguity}, and the file does not settle it.",
                "Add " + " or ".join(f"{key}={each}" for each in fitting),
            )
        if not fixed and column.convention not in (None, chosen):
            self.note_change(column, cells, chosen)
        file.conventions[column.name] = chosen
        return chosen

    def likely(self, readings: Readings, trained: str | None) -> list[str]:
        return readings.fitting()

    def from_votes(self, votes: set[str], readings: Readings, separator: str | None) -> str | None:
        """Decide from `votes`: the conventions of training and of the file's other columns."""
        return min(votes) if len(votes) == 1 else None

    def note_change(self, column: Column, cells: Cells, chosen: str) -> None:
        """Warn that the cells need a different convention than in training."""


class DecimalMarks(Conventions):
    """A point or a comma."""

    setting, ambiguity = "decimal", "could have a decimal mark or a thousands mark"

    def from_votes(self, votes: set[str], readings: Readings, separator: str | None) -> str | None:
        text = readings.text if readings.bare is None else readings.bare
        pointed = text.str.contains(".", literal=True).any()
        if separator is None:
            # Other formats write numbers with a point, whatever their text does. So next to text
            # with decimal commas, 1.234 is ambiguous.
            if "," in votes:
                return None if pointed else ","
            return "." if pointed else None
        if pointed and separator == "," and votes:
            # Decimal commas are rare in a comma-separated file, so 1.234 must not become 1234.
            votes = votes | {"."}
        # 703 next to 1.084 suggests whole numbers with thousands separators.
        hundreds = text.str.contains(r"^[1-9]\d\d$").any()
        if pointed and not votes and not hundreds and separator != ";":
            return "."
        return super().from_votes(votes, readings, separator)


class DateOrders(Conventions):
    """Day, month or year first."""

    setting, ambiguity = "date_order", "could have its day and month in another order"

    def likely(self, readings: Readings, trained: str | None) -> list[str]:
        """Drop the year-first reading of 31/01/24, unless it gives a narrower span."""
        fitting = readings.fitting()
        others = [order for order in fitting if order != "ymd"]
        if (
            "ymd" not in fitting
            or not others
            or trained == "ymd"
            or readings.first_difference(fitting) is None
        ):
            return fitting
        span = {
            order: readings.values[order].drop_nulls().drop_nans().to_numpy().std()
            for order in fitting
        }
        return fitting if span["ymd"] < min(span[order] for order in others) else others

    def note_change(self, column: Column, cells: Cells, chosen: str) -> None:
        now = f"{quoted(column.name)} is read as {chosen}, as its cells demand"
        cells.file.collector.add(ShiftWarning(f"{now}; in training it was {column.convention}."))
