"""A histogram of each column of the training rows, which is stored with the run as JSON.

It holds no single row's value. There is a bin for each category, or else one at each cut point
(`marks`) and one between each two. The last bin counts missing values.
"""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mlpx.data.background import LEVELS, background_values
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.arrays import WIDEST_ARRAY
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.privacy import microaggregated, outer_range
from mlpx.data.stored_names import from_stored, to_stored

# A "clock" is a date, a year or a counter, which later rows are expected to pass.
Form = Literal["numbers", "clock", "categories", "text"]

TAIL = 0.005  # This share of the values at each end counts as unusual.
SAMPLE_ROWS, SAMPLE_CELLS, MIN_ROWS = 20_000, 400_000, 500
# A time series is cut into this many windows, to see how far its columns move on their own.
WINDOWS = 12
NEIGHBOURHOODS = 100  # It is cut into this many blocks to measure its autocorrelation.
DAY = 86_400
YEAR_NAME = re.compile(r"(?i)year|(^|[\W_])yr($|[\W_])")


@dataclass(frozen=True)
class ColumnSummary:
    """One column's training values: numbers in their own units, categories by code."""

    name: str
    form: Form
    # The cut points, ascending. A clock has four: its range, inside its plausible range.
    marks: list[float]
    counts: list[int]  # The rows in each bin.
    typical: list[float | None]  # Its values in the background rows, with None for missing.
    # The rows that are worth one independent row, as rows of a group are alike.
    design_effect: float = 1.0
    # The same for a time series, as neighbouring rows are alike.
    autocorrelation_factor: float = 1.0
    # How far each of `shares` moves within a time series.
    max_window_shift: dict[str, float] = field(default_factory=dict)

    def bins(self, values: np.ndarray) -> np.ndarray:
        positions = values
        if self.form != "categories":
            marks = np.array(self.marks)
            positions = marks.searchsorted(values) + marks.searchsorted(values, "right")
        return np.where(np.isnan(values), len(self.counts) - 1, positions).astype(np.intp)

    def count(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.bins(values), minlength=len(self.counts))

    def shares(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return the shares that drift is tested on. All but `blank` skip missing cells."""
        filled = counts[:-1] / max(counts[:-1].sum(), 1)
        shares = {"blank": counts[-1:] / counts.sum()}
        if self.form == "categories":
            return shares | {"new": filled[:1], "categories": filled[1:]}
        shares["outside"] = filled[:1] + filled[-1:]
        if self.form == "clock":
            return shares
        training_counts = np.array(self.counts[:-1])
        in_tails = (
            np.minimum(training_counts.cumsum(), training_counts[::-1].cumsum()[::-1])
            <= TAIL * training_counts.sum()
        )
        return shares | {"tails": filled[in_tails].sum(keepdims=True), "below": filled.cumsum()}


@dataclass(frozen=True)
class Summary:
    """The content of summary.json. For a large table, it counts a sample of the rows."""

    columns: list[ColumnSummary]
    stretch_rows: int = 0  # In a time series, the rows in each window of `max_window_shift`.
    median_row: list[float] | None = None  # For wide arrays, which are summarised as a whole.

    def to_json(self) -> str:
        return json.dumps(
            self,
            default=lambda each: to_stored(vars(each).items()),
            allow_nan=False,
            separators=(",", ":"),
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Summary":
        columns = [ColumnSummary(**from_stored(each)) for each in stored["columns"]]
        return cls(columns, stored["stretch_rows"], stored["median_row"])


def summarise(encoder: Encoder, dataset: Dataset, train: Encoded) -> Summary:
    width = train.numbers.shape[1] + train.codes.shape[1]
    size = min(max(SAMPLE_CELLS // width, MIN_ROWS), SAMPLE_ROWS, len(train.positions))
    sample = np.sort(np.random.default_rng(0).choice(len(train.positions), size, replace=False))
    series = dataset.times is not None
    if dataset.times is not None:
        sample = sample[np.argsort(dataset.times[train.positions[sample]], kind="stable")]
    index, columns = train.positions[sample], []
    groups = None if dataset.groups is None else dataset.groups[index]
    measured = encoder.summary_values(dataset.rows, index, train.codes[sample])
    types, keys = encoder.column_types, encoder.vocabularies
    typical = background_values(measured, types, train.truth[sample])
    for name, values in measured.items():
        column = _column(name, values, typical[name], types.get(name), keys.get(name), series)
        if groups is not None:
            column = replace(column, design_effect=_design_effect(column.bins(values), groups))
        if series:
            alike = (
                _design_effect(column.bins(values), np.arange(size) * NEIGHBOURHOODS // size) - 1
            )
            # A smaller effect may be chance.
            autocorrelation_factor = 1 + alike * len(train.positions) / size * (alike > 1)
            column = replace(
                column,
                autocorrelation_factor=autocorrelation_factor,
                max_window_shift=_max_window_shift(column, values),
            )
        columns.append(column)
    median = None
    if isinstance(features := dataset.rows.features, np.ndarray) and width > WIDEST_ARRAY:
        flat = features[index].reshape(size, -1)
        median = np.sort(flat.T, kind="stable")[:, size // 2].tolist()
    return Summary(columns, len(train.positions) // WINDOWS * series, median)


def _column(
    name: str,
    values: np.ndarray,
    typical: list[float | None],
    type_name: str | None,
    keys: list[str] | None,
    series: bool,
) -> ColumnSummary:
    ascending = np.sort(values)
    filled = ascending[: np.count_nonzero(~np.isnan(ascending))]
    form: Form = "categories"
    marks: list[float] = []
    if keys:
        bins = len(keys) + 2
    else:
        if len(filled):
            positions = (
                (np.array([TAIL, *LEVELS, 1 - TAIL]) * (len(filled) - 1)).round().astype(int)
            )
            marks = np.unique([*outer_range(filled), *microaggregated(filled)[positions]]).tolist()
        form = "text" if type_name == "text" else "numbers"
        if marks and (reach := _clock_reach(name, values, marks, type_name, series)):
            form, marks = "clock", [marks[0] - reach, marks[0], marks[-1], marks[-1] + 100 * reach]
        bins = 2 * len(marks) + 2
    column = ColumnSummary(name, form, marks, [0] * bins, typical)
    return replace(column, counts=column.count(ascending).tolist())


def _clock_reach(
    name: str, values: np.ndarray, marks: list[float], type_name: str | None, series: bool
) -> float:
    """Return how far before its training range a clock may plausibly be, or 0 for other columns."""
    span = marks[-1] - marks[0]
    if type_name == "date":
        is_time_of_day = 0 <= marks[0] <= marks[-1] <= DAY
        return 0 if is_time_of_day else max(span, 366 * DAY)
    is_year = YEAR_NAME.search(name) and all(1800 < m < 2200 and m.is_integer() for m in marks)
    return span if is_year or (series and (np.diff(values[~np.isnan(values)]) >= 0).all()) else 0


def _design_effect(bins: np.ndarray, groups: np.ndarray) -> float:
    """Return how much more a mean varies than it would over independent rows."""
    centred = bins - bins.mean()
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], centred)
    return max(float(by_group @ by_group / (centred @ centred or 1)), 1.0)


def _max_window_shift(column: ColumnSummary, values: np.ndarray) -> dict[str, float]:
    """Return the most by which a window of the series differs from the whole, beyond chance."""
    whole = column.shares(np.array(column.counts))
    max_window_shift = dict.fromkeys(whole, 0.0)
    for window in filter(len, np.array_split(values, WINDOWS)):
        counts = column.count(window)
        for aspect, shares in column.shares(counts).items():
            if rows := len(window) - (aspect != "blank") * counts[-1]:
                chance = 3 * np.sqrt((whole[aspect] * (1 - whole[aspect])).clip(0) / rows)
                max_window_shift[aspect] = max(
                    max_window_shift[aspect], float((abs(shares - whole[aspect]) - chance).max())
                )
    return max_window_shift
