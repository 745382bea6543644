"""What a split must respect: groups that stay whole, and an order in time."""

from dataclasses import replace

import numpy as np

from mlpx.data.dataset import Dataset, Scheme
from mlpx.data.rows import Coded, Rows, is_blank
from mlpx.data.split.duplicates import duplicate_codes
from mlpx.data.split.times import times_of
from mlpx.data.statistics import dense_codes


def with_scheme(dataset: Dataset, scheme: Scheme) -> Dataset:
    """Return the dataset with each row's group and time under this scheme."""
    groups = duplicate_codes(dataset.rows) if scheme.copies else None
    if scheme.group:
        named = _group_codes(dataset, scheme)
        groups = named if groups is None else _joined(named, groups)
    times = np.arange(dataset.rows.count) if scheme.file_order else dataset.order_column
    if len(scheme.clock) > (times is not None):  # A single typed column has been read already.
        times = times_of(dataset, scheme.clock)
    return replace(dataset, scheme=scheme, groups=groups, times=times)


def without_group(dataset: Dataset, name: str) -> Dataset:
    """Drop the group column from the features, since the held-out rows' IDs are all new."""
    assert dataset.schema

    def without(rows: Rows) -> Rows:
        return replace(rows, features={n: v for n, v in rows.columns.items() if n != name})

    features = [
        column.ignored("identifies the groups") if column.name == name else column
        for column in dataset.schema.features
    ]
    return replace(
        dataset,
        rows=without(dataset.rows),
        validation=dataset.validation and without(dataset.validation),
        test=dataset.test and without(dataset.test),
        schema=replace(dataset.schema, features=features),
    )


def _group_codes(dataset: Dataset, scheme: Scheme) -> np.ndarray:
    typed = dataset.group_column
    values = dataset.every_column[scheme.group or ""] if typed is None else typed
    codes = values.codes.astype(np.int64) if isinstance(values, Coded) else dense_codes(values)
    if not scheme.plain:  # Each row without an ID is a group of its own.
        blank = np.flatnonzero(is_blank(values))
        codes[blank] = codes.max() + 1 + np.arange(len(blank))
    return codes


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Merge groups that share a duplicated row, by propagating the lowest code."""
    joined = groups
    while True:
        before = joined
        for codes in (copies, groups):
            lowest = np.full(codes.max() + 1, joined.max())
            np.minimum.at(lowest, codes, joined)
            joined = lowest[codes]
        if np.array_equal(joined, before):
            return joined
