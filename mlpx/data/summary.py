"""What the training rows looked like, a column at a time. It is stored with the run, as JSON.

It holds no single row's value. A column's values are counted in *bins*:
one for each category, or one at each mark and one between each two. Blanks come last.
"""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mlpx.data.background import LEVELS, typical_values
from mlpx.data.dataset import Source
from mlpx.data.encoder.arrays import WIDEST_ARRAY
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.privacy import blurred, outer_range

# A clock is a date, a year or a counter. Later rows are bound to pass its training range.
Form = Literal["numbers", "clock", "categories", "text"]

TAIL = 0.005  # This share of the values at each end counts as unusual.
SAMPLE_ROWS, SAMPLE_CELLS, FEWEST_ROWS = 20_000, 400_000, 500
STRETCHES = 12  # A series is cut into so many, to see how far its columns move by themselves.
NEIGHBOURHOODS = 100  # And into so many, to see how alike its neighbouring rows are.
DAY = 86_400
YEAR_NAME = re.compile(r"(?i)year|(^|[\W_])yr($|[\W_])")


@dataclass(frozen=True)
class ColumnSummary:
    """One column's training values: numbers in their own units, categories by code."""

    name: str
    form: Form
    marks: list[float]  # Rising. A clock has four: its range, and around that the plausible one.
    counts: list[int]  # Of each bin.
    typical: list[float | None]  # Its values in the made-up rows, with None for a blank.
    clumping: float = 1.0  # So many rows tell as much as one, as a group's rows are alike.
    lasting: float = 1.0  # Likewise in a series, as neighbours are alike.
    wander: dict[str, float] = field(default_factory=dict)  # How far a series moves its shares.

    def bins(self, values: np.ndarray) -> np.ndarray:
        places = values
        if self.form != "categories":
            marks = np.array(self.marks)
            places = marks.searchsorted(values) + marks.searchsorted(values, "right")
        return np.where(np.isnan(values), len(self.counts) - 1, places).astype(np.intp)

    def count(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.bins(values), minlength=len(self.counts))

    def shares(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """What is compared between two sets of rows. All but `blank` are of the filled cells."""
        filled = counts[:-1] / max(counts[:-1].sum(), 1)
        shares = {"blank": counts[-1:] / counts.sum()}
        if self.form == "categories":
            return shares | {"new": filled[:1], "categories": filled[1:]}
        shares["outside"] = filled[:1] + filled[-1:]
        if self.form == "clock":
            return shares
        own = np.array(self.counts[:-1])
        in_tails = np.minimum(own.cumsum(), own[::-1].cumsum()[::-1]) <= TAIL * own.sum()
        return shares | {"tails": filled[in_tails].sum(keepdims=True), "below": filled.cumsum()}


@dataclass(frozen=True)
class Summary:
    """What summary.json holds. Of a large table, a sample of the rows is counted."""

    columns: list[ColumnSummary]
    stretch_rows: int = 0  # In a series, the rows of each stretch behind `wander`.
    median_row: list[float] | None = None  # Of arrays that are summed up as a whole.

    def to_json(self) -> str:
        return json.dumps(self, default=vars, allow_nan=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Summary":
        columns = [ColumnSummary(**each) for each in stored["columns"]]
        return cls(columns, stored["stretch_rows"], stored["median_row"])


def summarise(encoder: Encoder, source: Source, train: Encoded) -> Summary:
    width = train.numbers.shape[1] + train.codes.shape[1]
    size = min(max(SAMPLE_CELLS // width, FEWEST_ROWS), SAMPLE_ROWS, len(train.places))
    sample = np.sort(np.random.default_rng(0).choice(len(train.places), size, replace=False))
    series = source.times is not None
    if source.times is not None:
        sample = sample[np.argsort(source.times[train.places[sample]], kind="stable")]
    index, columns = train.places[sample], []
    groups = None if source.groups is None else source.groups[index]
    measured = encoder.measure(source.rows, index, train.codes[sample])
    kinds, keys = encoder.column_types, encoder.vocabularies
    typical = typical_values(measured, kinds, train.truth[sample])
    for name, values in measured.items():
        column = _column(name, values, typical[name], kinds.get(name), keys.get(name), series)
        if groups is not None:
            column = replace(column, clumping=_clumping(column.bins(values), groups))
        if series:
            alike = _clumping(column.bins(values), np.arange(size) * NEIGHBOURHOODS // size) - 1
            lasting = 1 + alike * len(train.places) / size * (alike > 1)  # Less may be chance.
            column = replace(column, lasting=lasting, wander=_wander(column, values))
        columns.append(column)
    median = None
    if isinstance(features := source.rows.features, np.ndarray) and width > WIDEST_ARRAY:
        flat = features[index].reshape(size, -1)
        median = np.sort(flat.T, kind="stable")[:, size // 2].tolist()
    return Summary(columns, len(train.places) // STRETCHES * series, median)


def _column(
    name: str,
    values: np.ndarray,
    typical: list[float | None],
    kind: str | None,
    keys: list[str] | None,
    series: bool,
) -> ColumnSummary:
    rising = np.sort(values)
    filled = rising[: np.count_nonzero(~np.isnan(rising))]
    form: Form = "categories"
    marks: list[float] = []
    if keys:
        bins = len(keys) + 2
    else:
        if len(filled):
            places = (np.array([TAIL, *LEVELS, 1 - TAIL]) * (len(filled) - 1)).round().astype(int)
            marks = np.unique([*outer_range(filled), *blurred(filled)[places]]).tolist()
        form = "text" if kind == "text" else "numbers"
        if marks and (reach := _clock_reach(name, values, marks, kind, series)):
            form, marks = "clock", [marks[0] - reach, marks[0], marks[-1], marks[-1] + 100 * reach]
        bins = 2 * len(marks) + 2
    column = ColumnSummary(name, form, marks, [0] * bins, typical)
    return replace(column, counts=column.count(rising).tolist())


def _clock_reach(
    name: str, values: np.ndarray, marks: list[float], kind: str | None, series: bool
) -> float:
    """How far before its training range a clock may well be; 0 if the column is no clock."""
    span = marks[-1] - marks[0]
    if kind == "date":
        is_time_of_day = 0 <= marks[0] <= marks[-1] <= DAY
        return 0 if is_time_of_day else max(span, 366 * DAY)
    is_year = YEAR_NAME.search(name) and all(1800 < m < 2200 and m.is_integer() for m in marks)
    return span if is_year or (series and (np.diff(values[~np.isnan(values)]) >= 0).all()) else 0


def _clumping(bins: np.ndarray, groups: np.ndarray) -> float:
    """The design effect: how much more a mean varies than it would over unrelated rows."""
    centred = bins - bins.mean()
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], centred)
    return max(float(by_group @ by_group / (centred @ centred or 1)), 1.0)


def _wander(column: ColumnSummary, values: np.ndarray) -> dict[str, float]:
    """The most by which a stretch of the series differs from the whole, beyond chance."""
    whole = column.shares(np.array(column.counts))
    wander = dict.fromkeys(whole, 0.0)
    for stretch in filter(len, np.array_split(values, STRETCHES)):
        counts = column.count(stretch)
        for kind, shares in column.shares(counts).items():
            if rows := len(stretch) - (kind != "blank") * counts[-1]:
                chance = 3 * np.sqrt((whole[kind] * (1 - whole[kind])).clip(0) / rows)
                wander[kind] = max(wander[kind], float((abs(shares - whole[kind]) - chance).max()))
    return wander
