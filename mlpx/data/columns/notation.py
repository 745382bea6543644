"""Keeps a column of numbers to one notation: one unit, one currency, percentages or none."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.columns.cells import Cells
from mlpx.data.columns.number_text import LIMIT, is_currency, unit_key, units_of
from mlpx.data.columns.readings import Readings
from mlpx.data.schema import Column
from mlpx.errors import UsageError, quoted
from mlpx.warnings import ReadingWarning, ShiftWarning

SHARED = 0.8  # A unit is the column's if this share of its numbers carry it.
MULTIPLIERS = ("k", "m", "b", "bn", "mn", "mio")
NO_UNITS = ("th", "am", "pm")  # As in 12th and 3 pm.
DASHES = ("-", "–", "—")
# A value matches training's notation if it is at most this many times training's largest.
HEADROOM = 2


def shared_unit(sample: pl.Series) -> tuple[str, ...]:
    """Return the unit that the cells share, as in 908 CC, if there is one."""
    figures = sample.filter(sample.str.contains(r"\d"))
    if figures.str.contains(r"\D[23]?$").sum() < max(len(figures) * SHARED, 1):
        return ()
    units = units_of(figures).drop_nulls().to_list()
    for key, count in Counter(map(unit_key, units)).most_common(1):
        # In a column with 900 and 1.2K, the K is a multiplier and not a unit.
        if key not in NO_UNITS and count >= len(figures) * (1 if key in MULTIPLIERS else SHARED):
            return (next(unit for unit in units if unit_key(unit) == key),)
    return ()


def with_notation(column: Column, readings: Readings, values: np.ndarray) -> Column:
    """Record in the column the notation that its training cells use."""
    column = replace(column, fractions=_largest(values[:100]) <= 1 and _largest(values) <= 1)
    if readings.bare is None:
        return column
    written, text = _units(readings), readings.text
    units = {unit_key(unit): unit for unit in written.drop_nulls().unique(maintain_order=True)}
    percentages = (written == "%").fill_null(False).to_numpy()
    # An accounting format brackets what is negative, and never writes a 0.
    accounting = text.str.contains(r"\(.*\d.*\)").any() and not (values == 0).any()
    return replace(
        column,
        units=tuple(sorted(units.values())),
        largest_percent=_largest(values[percentages]),
        zero_dash=accounting and text.is_in(DASHES).any(),
    )


def apply_notation(column: Column, cells: Cells, readings: Readings, values: np.ndarray) -> None:
    """Refuse the cells whose notation would put them on another scale than the column's."""
    name, unmarked = quoted(column.name), np.ones(len(values), bool)
    if column.zero_dash and readings.text.dtype == pl.String:
        values[readings.text.is_in(DASHES).fill_null(False).to_numpy()] = 0
    if readings.bare is not None:
        limits = readings.text.filter(readings.readable).str.contains(LIMIT).sum()
        at_limit = f"{name} gives a limit, with < or >, and is read as that limit"
        cells.file.collector.add(ReadingWarning(at_limit), int(limits))
        if column.units is not None:
            written = _units(readings)
            unmarked = written.is_null().to_numpy()
            _check_units(column, cells, written, values)
    if column.units == ("%",):
        points = unmarked & (np.abs(values) > column.largest_percent * HEADROOM)
        if points.any():
            raise UsageError(
                f"{cells.describe(int(points.argmax()))} has no percent sign, and the column holds "
                "percentages.",
                "Write 30% as 30% or as 0.3. If the value means missing, add it to dataset.missing",
            )


def _check_units(column: Column, cells: Cells, written: pl.Series, values: np.ndarray) -> None:
    name, trained = quoted(column.name), column.units or ()
    found = written.drop_nulls().unique(maintain_order=True).to_list()
    currencies = [unit for unit in (*found, *trained) if is_currency(unit)]
    for unit in found:
        rows = (written == unit).fill_null(False).to_numpy()
        others = [other for other in currencies if unit_key(other) != unit_key(unit)]
        if is_currency(unit) and others:
            raise UsageError(
                f"{cells.describe(int(rows.argmax()))} is in {unit}, and the column has amounts "
                f"in {others[0]}.",
                "Convert them to one currency. To train without a feature, name it in "
                "dataset.ignore.",
            )
        if unit_key(unit) in map(unit_key, trained):
            continue
        # If training had fractions, 0.3% could be what it wrote as 0.3.
        fractions = column.fractions and _largest(values[rows]) * 100 > HEADROOM
        if trained or (unit == "%" and not fractions):
            had = f"was in {trained[0]}" if trained else "had plain numbers"
            raise UsageError(
                f"{cells.describe(int(rows.argmax()))} is in {unit}, and in training the column "
                f"{had}.",
                "Write it as the training file did.",
            )
        how = "is read as hundredths" if unit == "%" else "is dropped"
        changed = ShiftWarning(f"{name} has a {unit}, unlike in training, which {how}")
        cells.file.collector.add(changed, int(rows.sum()))


def _units(readings: Readings) -> pl.Series:
    return units_of(readings.text).set(pl.Series(~readings.readable), None)


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
