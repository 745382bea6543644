"""Takes a subset of the training rows, and redraws a share of their labels.

Each draw is made once for all the training rows, and a setting takes the first so many of it. So
a smaller subset, or a smaller share, lies inside every larger one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.split.folds import spread_queue
from mlpx.errors import UsageError, counted

Strata = Callable[[list[Values]], np.ndarray | None]
SUBSET, NOISE = 1, 2  # Each has a stream of random numbers that the split does not use.


class Subset(NamedTuple):
    """The rows that the networks learn from."""

    rows: Rows  # The whole file, with the redrawn labels in place.
    index: np.ndarray  # type: ignore[assignment]  # The subset's places in it, rising.
    notes: list[str]


def training_subset(
    rows: Rows,
    train: np.ndarray,
    strata: Strata,
    dataset: DatasetConfig,
    chosen: np.ndarray | None = None,
) -> Subset:
    """`train` has the places of all the training rows. `strata` gives the classes of targets.

    `chosen` is the subset, by places in `train`, if it was stored with a run.
    """
    if not (dataset.train_rows or dataset.label_noise):
        return Subset(rows, train, [])
    classes, notes = strata([column[train] for column in rows.targets]), []
    if chosen is None:
        chosen = np.arange(len(train))
        if dataset.train_rows:
            chosen = _first_rows(len(train), classes, dataset.train_rows, dataset.split_seed)
    if dataset.train_rows:
        notes.append(f"learning from {len(chosen):,} of the {len(train):,} training rows")
    if dataset.label_noise:
        generator = np.random.default_rng([dataset.split_seed, NOISE])
        turns = generator.permutation(len(train))
        donors = _donors(len(train), classes if len(rows.targets) == 1 else None, generator)
        redrawn = chosen[np.argsort(turns[chosen])[: round(dataset.label_noise * len(chosen))]]
        origins = np.arange(rows.count)
        origins[train[redrawn]] = train[donors[redrawn]]
        targets = [column[origins] for column in rows.targets]
        pairs = zip(rows.targets, targets, strict=True)
        changed = np.any([_cells(old)[train] != _cells(new)[train] for old, new in pairs], axis=0)
        notes.append(
            f"{len(redrawn):,} of the {len(chosen):,} training labels are redrawn at random, "
            f"which changes {np.count_nonzero(changed):,}"
        )
        rows = replace(rows, targets=targets)
    return Subset(rows, train[chosen], notes)


def _first_rows(count: int, classes: np.ndarray | None, wanted: int, seed: int) -> np.ndarray:
    """One row of each class comes first. After those, the classes keep their shares."""
    if wanted > count:
        raise UsageError(
            f"dataset.train_rows={wanted} is more than the {counted(count, 'training row')}.",
            "Lower it. For all the rows: dataset.train_rows=null",
        )
    generator = np.random.default_rng([seed, SUBSET])
    if classes is None:
        return np.sort(generator.permutation(count)[:wanted])
    if wanted < (needed := len(np.unique(classes))):
        raise UsageError(
            f"dataset.train_rows must be at least {needed}, for a row of each class, not {wanted}."
        )
    return np.sort(spread_queue(classes, generator)[::-1][:wanted])


def _donors(count: int, classes: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """For each row, the row whose targets it would take. All classes are equally likely."""
    if classes is None:
        return generator.integers(count, size=count)
    return generator.choice(np.unique(classes, return_index=True)[1], count)


def _cells(values: Values) -> np.ndarray:
    return values.codes if isinstance(values, Coded) else values
