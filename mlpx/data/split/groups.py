"""What a split must respect: groups that stay whole, and an order in time."""

from dataclasses import replace

import numpy as np

from mlpx.data.dataset import Scheme, Source
from mlpx.data.rows import Coded, Rows, is_blank
from mlpx.data.split.duplicates import copy_codes
from mlpx.data.split.times import times_of
from mlpx.data.statistics import dense_codes


def with_scheme(source: Source, scheme: Scheme) -> Source:
    """The dataset with the group and the time of each row under this scheme."""
    groups = copy_codes(source.rows) if scheme.copies else None
    if scheme.group:
        named = _group_codes(source, scheme)
        groups = named if groups is None else _joined(named, groups)
    times = np.arange(source.rows.count) if scheme.file_order else source.order_column
    if len(scheme.clock) > (times is not None):  # The reader has read a column that was typed.
        times = times_of(source, scheme.clock)
    return replace(source, scheme=scheme, groups=groups, times=times)


def without_group(source: Source, name: str) -> Source:
    """The IDs of groups are no feature: those of held-out rows are all new."""
    assert source.layout

    def without(rows: Rows) -> Rows:
        return replace(rows, features={n: v for n, v in rows.columns.items() if n != name})

    features = [
        column.ignored("names the groups") if column.name == name else column
        for column in source.layout.features
    ]
    return replace(
        source,
        rows=without(source.rows),
        validation=source.validation and without(source.validation),
        test=source.test and without(source.test),
        layout=replace(source.layout, features=features),
    )


def _group_codes(source: Source, scheme: Scheme) -> np.ndarray:
    typed = source.group_column
    values = source.every_column[scheme.group or ""] if typed is None else typed
    codes = values.codes.astype(np.int64) if isinstance(values, Coded) else dense_codes(values)
    if not scheme.plain:  # Nothing says that the rows without an ID belong together.
        blank = np.flatnonzero(is_blank(values))
        codes[blank] = codes.max() + 1 + np.arange(len(blank))
    return codes


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Groups that share a copied row become one. Each takes the lowest code that it can reach."""
    joined = groups
    while True:
        before = joined
        for codes in (copies, groups):
            lowest = np.full(codes.max() + 1, joined.max())
            np.minimum.at(lowest, codes, joined)
            joined = lowest[codes]
        if np.array_equal(joined, before):
            return joined
