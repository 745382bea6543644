"""Decides which rows train, validate and test. A run's seed never changes them."""

from collections.abc import Mapping

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Dataset
from mlpx.data.split.folds import (
    cut_between_times,
    group_classes,
    group_disjoint_fold,
    stratified_order,
)
from mlpx.data.split.subsets import Strata
from mlpx.data.statistics import dense_codes
from mlpx.errors import UsageError, counted

ThreeParts = tuple[np.ndarray, np.ndarray, np.ndarray]  # Training, validation and test rows.


def hold_out(
    dataset: Dataset, strata: Strata, config: Config, excluded: Mapping[str, np.ndarray]
) -> ThreeParts:
    """Split the main file, except for parts that have their own files. See `make_split`."""
    rows, labelled = dataset.rows, dataset.rows.labelled()
    free = np.setdiff1d(labelled, excluded["train"]) if "train" in excluded else labelled
    if not len(free):
        raise UsageError(f"{dataset.name} has no row to split.")
    shares = config.fractions
    drawn = split_rows(
        len(free),
        config.dataset,
        (shares[0] * (dataset.validation is None), shares[1] * (dataset.test is None)),
        classes=strata([column[free] for column in rows.targets]),
        groups=None if dataset.groups is None else dataset.groups[free],
        order=None if dataset.times is None else dataset.times[free],
        plain=dataset.scheme.plain,
    )
    train, validation, test = (free[part] for part in drawn)
    if "train" in excluded:
        train = np.union1d(train, np.intersect1d(labelled, excluded["train"]))
    if dataset.validation:
        validation = np.setdiff1d(dataset.validation.labelled(), excluded.get("validation", []))
    if dataset.test:
        test = np.setdiff1d(dataset.test.labelled(), excluded.get("test", []))
    return train, validation, test


def split_rows(
    count: int,
    settings: DatasetConfig,
    fractions: tuple[float, float],
    *,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    order: np.ndarray | None = None,
    plain: bool = False,
) -> ThreeParts:
    """Split row numbers. Stored runs are rebuilt with this, so its results must not change."""
    shares = fractions[0] * (not settings.folds), fractions[1]
    validation, test = (max(1, round(count * share)) if share else 0 for share in shares)
    generator, is_auto = np.random.default_rng(settings.split_seed), settings.split == "auto"
    groups = None if groups is None else dense_codes(groups)
    if order is not None:
        split = _ordered(
            order, validation, test, settings, whole_times=not plain or groups is not None
        )
        if groups is not None:
            split = _apart(split, groups, generator)
    elif groups is not None:
        split = _by_group(groups, None if plain else classes, validation, test, settings, generator)
    else:
        split = _stratified(count, classes, validation, test, settings, generator)
    no_validation = (validation or settings.folds) and not len(split[1])
    if len(split[0]) < 2 or no_validation or (test and not len(split[2])):
        what = counted(count, "row") if groups is None else counted(groups.max() + 1, "group")
        structured = groups is not None or order is not None
        raise UsageError(
            f"{what} cannot fill a split into training, validation and "
            f"test rows: it would give {', '.join(str(len(part)) for part in split)}.",
            "Bring more, or hold fewer out: dataset.test_fraction=0 dataset.validation_fraction=0",
            "Or split at random: dataset.split=random" if is_auto and structured else None,
        )
    return np.sort(split[0]), np.sort(split[1]), np.sort(split[2])


def _stratified(
    count: int,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    settings: DatasetConfig,
    generator: np.random.Generator,
) -> ThreeParts:
    """Split so that classes keep their shares, and each class has a training row."""
    queue = (
        generator.permutation(count) if classes is None else stratified_order(classes, generator)
    )
    spare = count if classes is None else count - int(np.count_nonzero(np.bincount(classes)))
    test = min(test, spare)
    if not settings.folds:
        held = min(test + validation, spare)
        return (queue[held:], queue[test:held], queue[:test])
    rest = queue[test:]
    if classes is not None:
        rest = rest[np.argsort(classes[rest], kind="stable")]
    chosen = np.arange(len(rest)) % settings.folds == (settings.fold or 0)
    if classes is not None:
        chosen &= np.bincount(classes[rest])[classes[rest]] > 1
    return (rest[~chosen], rest[chosen], queue[:test])


def _ordered(
    times: np.ndarray, validation: int, test: int, settings: DatasetConfig, *, whole_times: bool
) -> ThreeParts:
    """Hold out the last rows. A fold trains on all rows before its validation rows."""
    order = np.argsort(times, kind="stable")

    def cut(at: int, among: int) -> int:
        return cut_between_times(times[order[:among]], at) if whole_times else at

    end = cut(len(order) - test, len(order))
    start, stop = max(end - validation, 0), end
    if settings.folds:
        start, stop = (end * ((settings.fold or 0) + i) // (settings.folds + 1) for i in (1, 2))
    start, stop = cut(start, end), cut(stop, end)
    return (order[:start], order[start:stop], order[end:])


def _apart(by_time: ThreeParts, groups: np.ndarray, generator: np.random.Generator) -> ThreeParts:
    """Drop rows from a split by time until no group is in two parts."""
    untested = np.delete(np.arange(len(groups)), by_time[2])
    kept, test = group_disjoint_fold(groups, untested, by_time[2], generator)
    early, late = (part[np.isin(part, kept)] for part in by_time[:2])
    return (*group_disjoint_fold(groups, early, late, generator), test)


def _by_group(
    groups: np.ndarray,
    classes: np.ndarray | None,
    validation: int,
    test: int,
    settings: DatasetConfig,
    generator: np.random.Generator,
) -> ThreeParts:
    """Split by whole groups. `groups` is each row's group, numbered from 0 without gaps."""
    sizes = np.bincount(groups)
    if classes is None:
        queue = generator.permutation(len(sizes))
    else:
        queue = stratified_order(group_classes(groups, classes), generator)
    position, filled = np.argsort(queue)[groups], np.cumsum(sizes[queue])

    def cut(rows: int, after: int, leave: int) -> int:
        """Return the number of groups whose rows come nearest to `rows`."""
        return max(after + 1, min(int(np.abs(filled - rows).argmin()) + 1, len(sizes) - leave))

    tested = cut(test, 0, settings.folds or 1 + bool(validation)) if test else 0
    if settings.folds:
        chosen = (position >= tested) & (
            (position - tested) % settings.folds == (settings.fold or 0)
        )
    else:
        held = cut(test + validation, tested, 1) if validation else tested
        chosen = (position >= tested) & (position < held)
    train = (position >= tested) & ~chosen
    return np.flatnonzero(train), np.flatnonzero(chosen), np.flatnonzero(position < tested)
