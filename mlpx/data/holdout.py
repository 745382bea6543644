"""Chooses how rows are held out, so that they differ from the training rows as new data will."""

from dataclasses import dataclass

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.copies import find_copies
from mlpx.data.evidence import labelled_among, sample_rows
from mlpx.data.individuals import find_individuals
from mlpx.data.rows import Source
from mlpx.data.series import clocks, direction, find_series
from mlpx.errors import UsageError, quoted

FEWEST_ROWS = 20  # Fewer show no structure for sure.


@dataclass(frozen=True, eq=False)
class Holdout:
    """What a split must respect. With neither groups nor an order, it is random."""

    groups: np.ndarray | None = None  # A code for every row. Rows with one code stay on one side.
    order: np.ndarray | None = None  # A time for every row. The latest rows are held out.
    group_column: str | None = None  # None also when the groups are sets of copies.
    order_column: str | None = None  # None also when the order is the file's.
    description: str = ""  # A clause for the run's summary.


def choose_holdout(source: Source, dataset: DatasetConfig) -> Holdout:
    if dataset.split in ("ordered", "group"):
        return _as_asked(source, dataset)
    if dataset.split == "auto" and source.layout and isinstance(source.rows.features, dict):
        return _as_found(source)
    return Holdout()


def check_order(source: Source, dataset: DatasetConfig) -> None:
    """Refuse to hold out the end of a file whose end is its oldest part."""
    if dataset.split != "ordered" or dataset.order_by or not source.layout:
        return
    dates = [clock for clock in clocks(source, sample_rows(source.rows.count)) if clock.dated]
    ways = {clock.name: direction(clock.times) for clock in dates}
    backward = [name for name, way in ways.items() if way < 0]
    if backward and 1 not in ways.values():
        name = backward[0]
        known = source.layout.names
        raise UsageError(
            f"{source.name} has its newest rows first, by {quoted(name)}, so "
            "dataset.split=ordered would test on the oldest.",
            f"To test on the newest, add: dataset.order_by={name}"
            if name in known
            else "To test on the newest, drop dataset.split, or name a column in dataset.order_by",
        )


def _as_asked(source: Source, dataset: DatasetConfig) -> Holdout:
    groups, order, clauses = None, source.order, []
    if source.groups is not None:
        groups = source.groups.codes
        clauses.append(f"by {quoted(dataset.group)}")
    if order is not None:
        clauses.append(f"in order of {quoted(dataset.order_by)}")
    elif dataset.split == "ordered":
        order = np.arange(source.rows.count)
        clauses.append("in order of the file")
    return Holdout(groups, order, dataset.group, dataset.order_by, " and ".join(clauses))


def _as_found(source: Source) -> Holdout:
    sample = labelled_among(source.rows, sample_rows(source.rows.count))
    if len(sample) < FEWEST_ROWS:
        return Holdout()
    groups, clauses = find_copies(source.rows), []
    if groups is not None:
        # Copies would make any fine column look like one of individuals.
        sample = sample[np.sort(np.unique(groups[sample], return_index=True)[1])]
        clauses.append("with copies of a row kept together")
    group_column = order_column = order = None
    if individuals := find_individuals(source, sample):
        group_column, codes = individuals
        groups = codes if groups is None else _joined(codes, groups)
        clauses = [f"by {quoted(group_column)}, as its rows recur"]
    if series := find_series(source, sample):
        order_column, order = series
        clauses.append(f"in order of {quoted(order_column)}, as the rows are a series")
    if not clauses:
        return Holdout()
    description = f"{', and '.join(clauses)}; dataset.split=random overrules"
    return Holdout(groups, order, group_column, order_column, description)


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
