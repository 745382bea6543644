"""Takes a subset of the training rows, and adds label noise.

Each random draw is made once for all the training rows, and a setting takes a prefix of it. So a
smaller subset, or a smaller share of noise, lies inside every larger one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.split.folds import stratified_order
from mlpx.data.split.split import Split
from mlpx.errors import UsageError, counted

Strata = Callable[[list[Values]], np.ndarray | None]
SUBSET, NOISE = 1, 2  # Random streams that are independent of the split's.


def training_subset(
    rows: Rows, train: np.ndarray, strata: Strata, settings: DatasetConfig
) -> np.ndarray:
    """Choose dataset.train_rows rows: one of each class first, and then a stratified sample."""
    wanted, classes = settings.train_rows or 0, strata([column[train] for column in rows.targets])
    if wanted > len(train):
        raise UsageError(
            f"dataset.train_rows={wanted} is more than the {counted(len(train), 'training row')}.",
            "Lower it. For all the rows: dataset.train_rows=null",
        )
    generator = np.random.default_rng([settings.split_seed, SUBSET])
    if classes is None:
        return train[np.sort(generator.permutation(len(train))[:wanted])]
    if wanted < (needed := len(np.unique(classes))):
        raise UsageError(
            f"dataset.train_rows must be at least {needed}, for a row of each class, not {wanted}."
        )
    return train[np.sort(stratified_order(classes, generator)[::-1][:wanted])]


def with_label_noise(
    dataset: Dataset, split: Split, strata: Strata, settings: DatasetConfig
) -> Dataset:
    """Apply dataset.label_noise, and add notes about it and about the subset."""
    rows, train, notes = dataset.rows, split.train, list(dataset.notes)
    if settings.train_rows:
        notes.append(f"training on {len(split.subset):,} of the {len(train):,} training rows")
    if not settings.label_noise:
        return replace(dataset, notes=notes)
    if not rows.targets:
        raise UsageError(
            "dataset.label_noise needs a target.", "For noisy inputs: dataset.augment.noise=0.3"
        )
    classes = strata([column[train] for column in rows.targets])
    generator = np.random.default_rng([settings.split_seed, NOISE])
    turns, chosen = generator.permutation(len(train)), train.searchsorted(split.subset)
    donors = _donors(len(train), classes if len(rows.targets) == 1 else None, generator)
    redrawn = chosen[np.argsort(turns[chosen])[: round(settings.label_noise * len(chosen))]]
    origins = np.arange(rows.count)
    origins[train[redrawn]] = train[donors[redrawn]]
    targets = [column[origins] for column in rows.targets]
    pairs = zip(rows.targets, targets, strict=True)
    changed = np.any([_cells(old)[train] != _cells(new)[train] for old, new in pairs], axis=0)
    notes.append(
        f"{len(redrawn):,} of the {len(chosen):,} training labels are redrawn at random, "
        f"which changes {np.count_nonzero(changed):,}"
    )
    return replace(dataset, noisy_targets=targets, notes=notes)


def _donors(count: int, classes: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Draw, for each row, the row whose targets it would take. All classes are equally likely."""
    if classes is None:
        return generator.integers(count, size=count)
    return generator.choice(np.unique(classes, return_index=True)[1], count)


def _cells(values: Values) -> np.ndarray:
    return values.codes if isinstance(values, Coded) else values
