"""Partial dependence: the mean prediction when every row is given each value of one column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float

from mlpx.data.background import cycle_of, in_phase
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import Rows
from mlpx.data.summary import DAY, TAIL, ColumnSummary, Summary
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.inference.background import encoded, input_owners
from mlpx.inference.drift_text import spell
from mlpx.inference.explain import values_of
from mlpx.inference.explained import Explained
from mlpx.inference.new_rows import encoded_batches
from mlpx.inference.predictor import Predictor
from mlpx.inference.shapley import Inputs
from mlpx.nn.backends.numpy import NUMPY
from mlpx.tables.frames import Given
from mlpx.tables.sheet import folded

MAX_ROWS = 2000  # More rows are sampled at random.
MAX_CATEGORIES, MAX_CURVES, MAX_LINES = 20, 6, 6


@dataclass(frozen=True)
class Curve:
    """One column's partial dependence curve."""

    column: str
    values: list[Any]  # Numbers, dates or text.
    axis_label: str  # The label of the means' axis.
    means: dict[str, np.ndarray]  # By class or by target.


def dependence(
    predictor: Predictor,
    explained: Explained,
    given: Given | Rows,
    name: str,
) -> pl.DataFrame:
    """Return a row for each value of the column, with the mean predictions."""
    summary = predictor.require_summary("explain")
    column = _find(predictor.encoder, summary, name)
    batches = encoded_batches(predictor, given, MAX_ROWS, watch_drift=True)
    generator = np.random.default_rng(0)
    sample: list[np.ndarray] = []  # A reservoir sample: numbers, codes and random keys.
    for numbers, codes, _ in batches:
        new = [numbers, codes, generator.random(len(codes))]
        sample = [np.concatenate(pair) for pair in zip(sample, new, strict=True)] if sample else new
        sample = [each[np.argsort(sample[2])[:MAX_ROWS]] for each in sample]
    values, means = _curve(predictor, explained, summary, column, (sample[0], sample[1]))
    titles = list(predictor.task.value_columns.values())
    shown = range(len(titles)) if explained.fixed is None else [explained.fixed]
    values = values.alias("value" if column.name in titles else column.name)
    return pl.DataFrame([values, *(pl.Series(titles[n], means[:, n]) for n in shown)])


def leading_curves(
    predictor: Predictor, summary: Summary, importance: dict[str, float], rows: Inputs
) -> list[Curve]:
    """Return the curves of the most important columns. Missing is drawn only among categories."""
    explained, curves = Explained.choose(predictor.task), []
    columns = [
        each for each in summary.columns if each.form != "text" and importance[each.name] > 0
    ]
    columns = [each for each in columns if any(each.counts[:-1])]
    for column in sorted(columns, key=lambda each: -importance[each.name])[:MAX_CURVES]:
        values, means = _curve(predictor, explained, summary, column, rows)
        if column.form == "categories":
            values = values.fill_null("(blank)")
        elif values.dtype == pl.String:  # Durations and times of day.
            values = pl.Series(_grid(column) / 3600, nan_to_null=True)
            column = replace(column, name=f"{column.name}, in hours")
        means, names = means[values.is_not_null().to_numpy()], explained.names
        if explained.fixed is not None or not explained.are_classes:
            # Targets have different units, so they share no chart.
            shown = [explained.default if explained.fixed is None else explained.fixed]
        else:
            shown = sorted(np.argsort(-np.ptp(means, axis=0))[:MAX_LINES].tolist())
        axis_label = "mean probability" if explained.are_classes else "mean prediction"
        axis_label += f" of {names[shown[0]]}" if len(shown) == 1 else ""
        lines = {names[position]: means[:, position] for position in shown}
        curves.append(Curve(column.name, values.drop_nulls().to_list(), axis_label, lines))
    return curves


def _curve(
    predictor: Predictor,
    explained: Explained,
    summary: Summary,
    column: ColumnSummary,
    rows: Inputs,
) -> tuple[pl.Series, Float[np.ndarray, "values names"]]:
    """Return the column's values in the user's units, and the mean predictions at each."""
    encoder, grid = predictor.encoder, _grid(column)
    given, typical = grid[:, None], np.array(column.typical, float)
    if encoder.column_types.get(column.name) == "date" and (period := cycle_of(typical)):
        # Average each date over its week, or one weekday's level would look like a trend.
        given = in_phase(given, typical[None, ~np.isnan(typical)], period)
    count, phases = len(rows[0]), given.shape[1]
    repeats = phases if count < 10 * phases else 1  # With few rows, each gets every phase.
    rows = rows[0].repeat(repeats, 0), rows[1].repeat(repeats, 0)
    blanks = {each.name: np.full(given.size, np.nan) for each in summary.columns}
    points = encoded(encoder, encoder.from_summary_values(blanks | {column.name: given.ravel()}))
    chosen = np.arange(len(grid))[:, None] * phases + np.arange(count * repeats) % phases
    names = encoder.column_names
    numbers, codes = (
        np.where(
            owners == names.index(column.name), new[chosen], NUMPY.as_floats(inputs)[None]
        ).reshape(chosen.size, -1 if len(owners) else 0)
        for owners, new, inputs in zip(input_owners(encoder, names), points, rows, strict=True)
    )
    values = np.concatenate([*values_of(predictor, explained, (numbers, codes))])
    return _in_units(encoder, column, grid), values.reshape(len(grid), len(rows[0]), -1).mean(1)


def _grid(column: ColumnSummary) -> np.ndarray:
    """Return the most common categories, or the training quantiles. Missing comes last."""
    counts = np.array(column.counts)
    if column.form == "categories":
        commonest = np.argsort(-counts[1:-1], kind="stable")[:MAX_CATEGORIES] + 1
        values = sorted(code for code in commonest if counts[code])
    elif column.form == "clock":
        values = sorted({*column.marks[1:3], *(v for v in column.typical if v is not None)})
    else:  # Skip the minimum and the maximum, which may be outliers, unless they are common.
        low, high = (counts[end] > TAIL * counts.sum() for end in (1, -3))
        values = column.marks[0 if low else 1 : None if high else -1] or column.marks
    return np.array(values + [np.nan] * bool(counts[-1]), float)


def _in_units(encoder: Encoder, column: ColumnSummary, grid: np.ndarray) -> pl.Series:
    values, type_name = pl.Series(grid, nan_to_null=True), encoder.column_types.get(column.name)
    if column.form == "categories":
        return pl.Series(encoder.vocabularies[column.name]).gather(values.cast(pl.Int64) - 1)
    if type_name == "date" and column.form == "clock":
        times = (values * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
        return times.dt.date() if (values % DAY == 0).all() else times
    if type_name in ("date", "duration"):
        return pl.Series(
            [None if v is None else spell(v, type_name) for v in values], dtype=pl.String
        )
    whole = ((values == values.round()) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if whole else values


def _find(encoder: Encoder, summary: Summary, name: str) -> ColumnSummary:
    if summary.median_row:
        raise UsageError(
            "--column is for tables and narrow arrays, and these rows are wide arrays."
        )
    columns = {column.name: column for column in summary.columns}
    alike = [each for each in summary.columns if folded(each.name) == folded(name)]
    column = columns.get(name) or (alike[0] if len(alike) == 1 else None)
    if column and column.form == "text":
        raise UsageError(f"{quoted(name)} is free text, which has no values to go through.")
    if column:
        return column

    why = next((f" It is ignored: {c.reason}." for c in encoder.columns if c.name == name), None)
    raise UsageError(
        f"the model uses no column {quoted(name)}.{why or nearest(name, columns)}",
        f"It uses: {listed(columns)}",
    )
