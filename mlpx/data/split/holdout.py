"""Decides which rows train, validate and test. The seed of a run never moves them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Source
from mlpx.data.leakage.trained_rows import Barred
from mlpx.data.rows import Rows, Values
from mlpx.data.split.folds import (
    Fold,
    apart_in_groups,
    between_times,
    cross_folds,
    group_classes,
    spread_queue,
)
from mlpx.data.split.groups import Holdout
from mlpx.data.statistics import dense_codes
from mlpx.errors import UsageError, counted


class Split(NamedTuple):
    """Row numbers, by part."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


__all__ = ["Fold", "Parts", "Split", "cross_folds", "split_rows", "split_source"]

Parts = dict[str, tuple[Rows, np.ndarray]]  # Each part's file, and its rows' places there.


def split_source(
    source: Source,
    dataset: DatasetConfig,
    holdout: Holdout,
    strata: Callable[[list[Values]], np.ndarray | None],
    fractions: tuple[float, float],
    barred: Barred | None = None,
) -> Parts:
    """`strata` takes the targets, and gives the codes whose shares each part should keep.

    `fractions` are the shares of validation and test rows. A part with its own file takes none.
    Rows that are `barred` are in no held-out part, and those of the main file all train.
    """
    rows, labelled, barred = source.rows, source.rows.labelled(), barred or {}
    always_train = np.intersect1d(labelled, barred["train"]) if "train" in barred else None
    if always_train is not None:
        labelled = np.setdiff1d(labelled, always_train)
    if not len(labelled):
        raise UsageError(f"{source.name} has no row to split.")
    split = split_rows(
        len(labelled),
        dataset,
        (fractions[0] * (source.validation is None), fractions[1] * (source.test is None)),
        classes=strata([column[labelled] for column in rows.targets]),
        groups=None if holdout.groups is None else holdout.groups[labelled],
        order=None if holdout.order is None else holdout.order[labelled],
        plain=holdout.scheme.plain,
    )
    parts = {part: (rows, labelled[index]) for part, index in split._asdict().items()}
    if always_train is not None:
        parts["train"] = rows, np.union1d(parts["train"][1], always_train)
    for part, own in (("validation", source.validation), ("test", source.test)):
        if own:
            index = own.labelled()
            parts[part] = own, np.setdiff1d(index, barred[part]) if part in barred else index
    return parts


def split_rows(
    count: int,
    dataset: DatasetConfig,
    fractions: tuple[float, float],
    *,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    order: np.ndarray | None = None,
    plain: bool = False,
) -> Split:
    """See `Scheme.plain`. The migration of formats 1 and 2 needs the rows that this gives."""
    shares = fractions[0] * (not dataset.folds), fractions[1]
    validation, test = (max(1, round(count * share)) if share else 0 for share in shares)
    generator, found = np.random.default_rng(dataset.split_seed), dataset.split == "auto"
    groups = None if groups is None else dense_codes(groups)
    if order is not None:
        split = _ordered(
            order, validation, test, dataset, whole_times=not plain or groups is not None
        )
        if groups is not None:
            split = _apart(split, groups, generator)
    elif groups is not None:
        split = _by_group(groups, None if plain else classes, validation, test, dataset, generator)
    else:
        split = _stratified(count, classes, validation, test, dataset, generator)
    no_validation = (validation or dataset.folds) and not len(split.validation)
    if len(split.train) < 2 or no_validation or (test and not len(split.test)):
        what = counted(count, "row") if groups is None else counted(groups.max() + 1, "group")
        structured = groups is not None or order is not None
        raise UsageError(
            f"{what} cannot fill a split into training, validation and "
            f"test rows: it would give {', '.join(str(len(part)) for part in split)}.",
            "Bring more, or hold fewer out: dataset.test_fraction=0 dataset.validation_fraction=0",
            "Or split at random: dataset.split=random" if found and structured else None,
        )
    return Split(*map(np.sort, split))


def _stratified(
    count: int,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    dataset: DatasetConfig,
    generator: np.random.Generator,
) -> Split:
    """Classes keep their shares, and each has a row in training."""
    queue = generator.permutation(count) if classes is None else spread_queue(classes, generator)
    spare = count if classes is None else count - int(np.count_nonzero(np.bincount(classes)))
    test = min(test, spare)
    if not dataset.folds:
        held = min(test + validation, spare)
        return Split(queue[held:], queue[test:held], queue[:test])
    rest = queue[test:]
    if classes is not None:
        rest = rest[np.argsort(classes[rest], kind="stable")]
    chosen = np.arange(len(rest)) % dataset.folds == (dataset.fold or 0)
    if classes is not None:
        chosen &= np.bincount(classes[rest])[classes[rest]] > 1
    return Split(rest[~chosen], rest[chosen], queue[:test])


def _ordered(
    times: np.ndarray, validation: int, test: int, dataset: DatasetConfig, *, whole_times: bool
) -> Split:
    """The last rows are held out. A fold trains on all that comes before its validation rows."""
    order = np.argsort(times, kind="stable")

    def cut(at: int, among: int) -> int:
        return between_times(times[order[:among]], at) if whole_times else at

    end = cut(len(order) - test, len(order))
    start, stop = max(end - validation, 0), end
    if dataset.folds:
        start, stop = (end * ((dataset.fold or 0) + i) // (dataset.folds + 1) for i in (1, 2))
    start, stop = cut(start, end), cut(stop, end)
    return Split(order[:start], order[start:stop], order[end:])


def _apart(by_time: Split, groups: np.ndarray, generator: np.random.Generator) -> Split:
    """Thin a split by time until no group is in two parts. Every fold has the same test rows."""
    untested = np.delete(np.arange(len(groups)), by_time.test)
    kept, test = apart_in_groups(groups, untested, by_time.test, generator)
    early, late = (part[np.isin(part, kept)] for part in (by_time.train, by_time.validation))
    return Split(*apart_in_groups(groups, early, late, generator), test)


def _by_group(
    member: np.ndarray,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    dataset: DatasetConfig,
    generator: np.random.Generator,
) -> Split:
    """`member` is each row's group, counted from 0 without gaps."""
    sizes = np.bincount(member)
    if classes is None:
        queue = generator.permutation(len(sizes))
    else:
        queue = spread_queue(group_classes(member, classes), generator)
    place, filled = np.argsort(queue)[member], np.cumsum(sizes[queue])

    def cut(rows: int, after: int, leave: int) -> int:
        """The number of groups whose rows come nearest to `rows`."""
        return max(after + 1, min(int(np.abs(filled - rows).argmin()) + 1, len(sizes) - leave))

    tested = cut(test, 0, dataset.folds or 1 + bool(validation)) if test else 0
    if dataset.folds:
        chosen = (place >= tested) & ((place - tested) % dataset.folds == (dataset.fold or 0))
    else:
        held = cut(test + validation, tested, 1) if validation else tested
        chosen = (place >= tested) & (place < held)
    return Split(*map(np.flatnonzero, ((place >= tested) & ~chosen, chosen, place < tested)))
