"""Makes a run's split: sets validation and test rows aside, then cuts the rest into folds."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlpx.config.schema import BASE_ROWS, Config, ModelConfig
from mlpx.data.dataset import Dataset
from mlpx.data.rows import scorable
from mlpx.data.split.folds import cross_folds
from mlpx.data.split.holdout import hold_out
from mlpx.data.split.split import Fold, Split
from mlpx.data.split.subsets import Strata, training_subset
from mlpx.errors import UsageError

MORE_HELD_SHARE = 0.02  # Of the rows beyond `model.held_rows`, this share is held out too.
MAX_HELD_OUTPUTS = 2_000_000  # Rows times classes or targets. Each is stored many times.
MAX_FOLD_SHARE = 0.25  # Of the rows that may be held out, unless the folds hold out every row.
# An ordered split has one span for early stopping and blending, and the newest for testing.
SPANS, SPAN_SHARE = 2, 0.15
NO_ROWS = np.empty(0, int)


def make_split(
    dataset: Dataset,
    strata: Strata,
    config: Config,
    excluded_from_holdout: Mapping[str, np.ndarray] | None = None,
    fold_of_row: np.ndarray | None = None,
) -> Split:
    """Make the split. `strata` returns the classes by which to stratify, if the task has any.

    Fine-tuning names the rows of each file ("train", "validation" or "test") that must not be held
    out. It may also fix the fold that holds out each row of the main file, with -1 for none.
    """
    settings, excluded = config.dataset, excluded_from_holdout or {}
    train, validation, test = hold_out(dataset, strata, config, excluded)
    if not len(weighted := scorable(dataset.rows, train)):
        raise UsageError(f"dataset.weight={settings.weight} is zero in every training row.")
    if config.model.folds or settings.train_rows or settings.label_noise:
        train = weighted
    validation = scorable(dataset.rows_of("validation"), validation)
    test = scorable(dataset.rows_of("test"), test)
    split = Split(train, validation, test, train, [Fold(train, NO_ROWS)], [0])

    if config.model.folds:
        split = _cross_fitted(split, dataset, strata, config, excluded.get("train", NO_ROWS))
    if fold_of_row is not None:
        holds = (fold_of_row[train] == number for number in range(len(split.folds)))
        split = replace(split, folds=[Fold(train[~held], train[held]) for held in holds])
    if settings.train_rows:
        split = _with_subset(split, training_subset(dataset.rows, train, strata, settings))
    return split


def _cross_fitted(
    split: Split, dataset: Dataset, strata: Strata, config: Config, never_held: np.ndarray
) -> Split:
    """Add folds, whose held-out rows validate and test unless the user sets rows aside."""
    model, settings, train = config.model, config.dataset, split.train
    assert model.folds
    free = ~np.isin(train, never_held)
    classes = strata([column[train] for column in dataset.rows.targets])
    outputs = len(dataset.rows.targets) if classes is None else len(np.unique(classes))
    count = fold_count(model, len(train))
    held = _held_rows(model.held_rows, len(train), outputs)
    share = min(held / max(int(free.sum()), 1), 1) / count
    share = share if held == len(train) else min(share, MAX_FOLD_SHARE)

    validates = settings.validation_fraction is None and not (dataset.validation or settings.folds)
    tests = settings.test_fraction is None and not (dataset.test or settings.folds)
    if not (validates or tests):
        return replace(split, folds=split.folds * count, final_folds=list(range(count)))

    def cut(count: int, share: float) -> list[Fold]:
        free_classes = None if classes is None else classes[free]
        given = train[free], dataset.groups, dataset.times, free_classes
        folds = cross_folds(*given, count, share, settings.split_seed)
        if free.all():
            return folds
        return [Fold(np.union1d(fold.train, train[~free]), fold.held) for fold in folds]

    if dataset.times is None:
        folds = cut(count, share)
        scoring = final_folds = list(range(len(folds)))
    else:
        # The final networks train on the newest rows too, so other networks give the scores.
        # A span holds at least one whole period, however few years a table has.
        period = 0 if dataset.scheme.plain else 1 / len(np.unique(dataset.times[train]))
        folds = cut(SPANS, max(SPAN_SHARE, period))
        scoring = list(range(len(folds)))
        folds = folds + split.folds * max(count - SPANS, min(count, 2))
        final_folds = list(range(len(scoring), len(folds)))
    only_last = dataset.times is not None or (validates and model.tested_folds == "last")
    return replace(
        split,
        folds=folds,
        final_folds=final_folds,
        validates=validates and (len(scoring) > 1 or not tests),  # One fold cannot do both.
        tested=tuple(scoring[-1:] if only_last else scoring) if tests else (),
    )


def fold_count(model: ModelConfig, rows: int) -> int:
    assert model.folds
    return max(math.ceil(model.folds * min((BASE_ROWS / rows) ** model.folds_decay, 2)), 2)


def _held_rows(wanted: int | None, rows: int, outputs: int) -> float:
    """Return how many rows the folds hold out in all."""
    if not wanted:
        return rows
    more = max(rows - wanted, 0) * MORE_HELD_SHARE
    return min(rows, wanted + more, MAX_HELD_OUTPUTS / max(outputs, 1))


def _with_subset(split: Split, subset: np.ndarray) -> Split:
    """Train each fold only on the subset's rows. It holds out the same rows as before."""
    folds = [Fold(fold.train[np.isin(fold.train, subset)], fold.held) for fold in split.folds]
    if not all(len(fold.train) for fold in folds):
        raise UsageError(
            f"dataset.train_rows={len(subset)} leaves one of the model's folds no training row.",
            "Raise it, or choose a model without folds: model=mlp",
        )
    return replace(split, subset=subset, folds=folds)
