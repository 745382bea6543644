"""Decides which rows train, validate and test. The seed of a run never moves them."""

from collections.abc import Mapping

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Source
from mlpx.data.split.folds import (
    apart_in_groups,
    between_times,
    group_classes,
    spread_queue,
)
from mlpx.data.split.subsets import Strata
from mlpx.data.statistics import dense_codes
from mlpx.errors import UsageError, counted

ThreeParts = tuple[np.ndarray, np.ndarray, np.ndarray]  # Training, validation and test rows.


def hold_out(
    source: Source, strata: Strata, config: Config, excluded: Mapping[str, np.ndarray]
) -> ThreeParts:
    """A part with its own file takes no rows from the main one. `excluded` is from `make_split`."""
    rows, labelled = source.rows, source.rows.labelled()
    free = np.setdiff1d(labelled, excluded["train"]) if "train" in excluded else labelled
    if not len(free):
        raise UsageError(f"{source.name} has no row to split.")
    shares = config.fractions
    drawn = split_rows(
        len(free),
        config.dataset,
        (shares[0] * (source.validation is None), shares[1] * (source.test is None)),
        classes=strata([column[free] for column in rows.targets]),
        groups=None if source.groups is None else source.groups[free],
        order=None if source.times is None else source.times[free],
        plain=source.scheme.plain,
    )
    train, validation, test = (free[part] for part in drawn)
    if "train" in excluded:
        train = np.union1d(train, np.intersect1d(labelled, excluded["train"]))
    if source.validation:
        validation = np.setdiff1d(source.validation.labelled(), excluded.get("validation", []))
    if source.test:
        test = np.setdiff1d(source.test.labelled(), excluded.get("test", []))
    return train, validation, test


def split_rows(
    count: int,
    dataset: DatasetConfig,
    fractions: tuple[float, float],
    *,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    order: np.ndarray | None = None,
    plain: bool = False,
) -> ThreeParts:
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
    no_validation = (validation or dataset.folds) and not len(split[1])
    if len(split[0]) < 2 or no_validation or (test and not len(split[2])):
        what = counted(count, "row") if groups is None else counted(groups.max() + 1, "group")
        structured = groups is not None or order is not None
        raise UsageError(
            f"{what} cannot fill a split into training, validation and "
            f"test rows: it would give {', '.join(str(len(part)) for part in split)}.",
            "Bring more, or hold fewer out: dataset.test_fraction=0 dataset.validation_fraction=0",
            "Or split at random: dataset.split=random" if found and structured else None,
        )
    return np.sort(split[0]), np.sort(split[1]), np.sort(split[2])


def _stratified(
    count: int,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    dataset: DatasetConfig,
    generator: np.random.Generator,
) -> ThreeParts:
    """Classes keep their shares, and each has a row in training."""
    queue = generator.permutation(count) if classes is None else spread_queue(classes, generator)
    spare = count if classes is None else count - int(np.count_nonzero(np.bincount(classes)))
    test = min(test, spare)
    if not dataset.folds:
        held = min(test + validation, spare)
        return (queue[held:], queue[test:held], queue[:test])
    rest = queue[test:]
    if classes is not None:
        rest = rest[np.argsort(classes[rest], kind="stable")]
    chosen = np.arange(len(rest)) % dataset.folds == (dataset.fold or 0)
    if classes is not None:
        chosen &= np.bincount(classes[rest])[classes[rest]] > 1
    return (rest[~chosen], rest[chosen], queue[:test])


def _ordered(
    times: np.ndarray, validation: int, test: int, dataset: DatasetConfig, *, whole_times: bool
) -> ThreeParts:
    """The last rows are held out. A fold trains on all that comes before its validation rows."""
    order = np.argsort(times, kind="stable")

    def cut(at: int, among: int) -> int:
        return between_times(times[order[:among]], at) if whole_times else at

    end = cut(len(order) - test, len(order))
    start, stop = max(end - validation, 0), end
    if dataset.folds:
        start, stop = (end * ((dataset.fold or 0) + i) // (dataset.folds + 1) for i in (1, 2))
    start, stop = cut(start, end), cut(stop, end)
    return (order[:start], order[start:stop], order[end:])


def _apart(by_time: ThreeParts, groups: np.ndarray, generator: np.random.Generator) -> ThreeParts:
    """Thin a split by time until no group is in two parts. Every fold has the same test rows."""
    untested = np.delete(np.arange(len(groups)), by_time[2])
    kept, test = apart_in_groups(groups, untested, by_time[2], generator)
    early, late = (part[np.isin(part, kept)] for part in by_time[:2])
    return (*apart_in_groups(groups, early, late, generator), test)


def _by_group(
    member: np.ndarray,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    dataset: DatasetConfig,
    generator: np.random.Generator,
) -> ThreeParts:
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
    train = (place >= tested) & ~chosen
    return np.flatnonzero(train), np.flatnonzero(chosen), np.flatnonzero(place < tested)
