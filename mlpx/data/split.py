"""Decides which rows train, validate and test. The seed of a run never moves them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.rows import Coded, Rows, Source, Values
from mlpx.errors import UsageError, counted


class Split(NamedTuple):
    """Row numbers, by part."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


Parts = dict[str, tuple[Rows, np.ndarray]]  # Each part's file, and its rows' places there.


def split_source(
    source: Source, dataset: DatasetConfig, strata: Callable[[list[Values]], np.ndarray | None]
) -> Parts:
    """`strata` takes the targets, and gives the codes whose shares each part should keep."""
    rows, labelled = source.rows, source.rows.labelled()
    by = source.order if source.groups is None else source.groups
    split = split_rows(
        len(labelled),
        dataset,
        classes=strata([column[labelled] for column in rows.targets]),
        by=None if by is None else by[labelled],
        wanted=(source.validation is None, source.test is None),
    )
    parts = {part: (rows, labelled[index]) for part, index in split._asdict().items()}
    given = {"validation": source.validation, "test": source.test}
    return parts | {part: (own, own.labelled()) for part, own in given.items() if own}


def split_rows(
    count: int,
    dataset: DatasetConfig,
    *,
    classes: np.ndarray | None = None,
    by: Values | None = None,
    wanted: tuple[bool, bool] = (True, True),
) -> Split:
    """`wanted` says whether validation and test rows are to be taken from these rows."""
    fractions = dataset.validation_fraction * (not dataset.folds), dataset.test_fraction
    validation, test = (
        max(1, round(count * fraction)) if fraction and want else 0
        for fraction, want in zip(fractions, wanted, strict=True)
    )
    generator = np.random.default_rng(dataset.split_seed)
    if dataset.split == "ordered":
        assert not isinstance(by, Coded)
        split = _ordered(np.arange(count) if by is None else by, validation, test, dataset)
    elif dataset.split == "group":
        assert isinstance(by, Coded)
        split = _by_group(by.codes, validation, test, dataset, generator)
    else:
        split = _stratified(count, classes, validation, test, dataset, generator)
    no_validation = (validation or dataset.folds) and not len(split.validation)
    if len(split.train) < 2 or no_validation or (test and not len(split.test)):
        what = counted(len(np.unique(by.codes)), "group") if isinstance(by, Coded) else ""
        raise UsageError(
            f"{what or counted(count, 'row')} cannot fill a split into training, validation and "
            f"test rows: it would give {', '.join(str(len(part)) for part in split)}.",
            "Bring more, or hold fewer out: dataset.test_fraction=0 dataset.validation_fraction=0",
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
    """Queue the rows so that each class is spread evenly, with one of its rows kept to the end."""
    queue, spare = generator.permutation(count), count
    if classes is not None:
        sizes = np.bincount(classes)
        queue = queue[np.argsort(classes[queue].astype(np.int16), kind="stable")]
        place = np.concatenate([np.append((np.arange(n - 1) + 0.5) / n, 2) for n in sizes if n])
        queue, spare = queue[np.argsort(place, kind="stable")], count - int(np.count_nonzero(sizes))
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


def _ordered(keys: np.ndarray, validation: int, test: int, dataset: DatasetConfig) -> Split:
    """The last rows are held out. A fold trains on all that comes before its validation rows."""
    order = np.argsort(keys, kind="stable")
    end = len(order) - test
    start, stop = max(end - validation, 0), end
    if dataset.folds:
        start, stop = (end * ((dataset.fold or 0) + i) // (dataset.folds + 1) for i in (1, 2))
    return Split(order[:start], order[start:stop], order[end:])


def _by_group(
    groups: np.ndarray,
    validation: int,
    test: int,
    dataset: DatasetConfig,
    generator: np.random.Generator,
) -> Split:
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    queue = generator.permutation(len(sizes))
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
