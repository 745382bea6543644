"""Makes a run's split: sets validation and test rows aside, then cuts the rest into folds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.rows import scorable
from mlpx.data.split.folds import cross_folds
from mlpx.data.split.holdout import hold_out
from mlpx.data.split.split import Fold, Split
from mlpx.data.split.subsets import Strata, training_subset
from mlpx.errors import UsageError

# A large table needs fewer folds, and a smaller share of its rows held out.
FEW_FOLDS, FEW_FOLDS_SHARE, MAX_HELD_ROWS = 2, 0.1, 25_000
MAX_HELD_OUTPUTS = 1_000_000  # Rows times classes or targets.
# The largest share of the eligible rows, when only some rows may be held out.
FEW_FOLDS_MAX_SHARE = 0.25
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
    count, share = model.folds, 1 / model.folds
    # Each held-out row's outputs are stored many times, so many classes also make a table large.
    outputs = len(dataset.rows.targets) if classes is None else len(np.unique(classes))
    large = len(train) * outputs > MAX_HELD_OUTPUTS
    if model.few_folds_above and (len(train) > model.few_folds_above or large):
        most = min(MAX_HELD_ROWS, MAX_HELD_OUTPUTS * 2 // outputs)
        count, share = FEW_FOLDS, min(FEW_FOLDS_SHARE, most / len(train))
        share = min(share * (len(train) / max(int(free.sum()), 1)), FEW_FOLDS_MAX_SHARE)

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


def _with_subset(split: Split, subset: np.ndarray) -> Split:
    """Train each fold only on the subset's rows. It holds out the same rows as before."""
    folds = [Fold(fold.train[np.isin(fold.train, subset)], fold.held) for fold in split.folds]
    if not all(len(fold.train) for fold in folds):
        raise UsageError(
            f"dataset.train_rows={len(subset)} leaves one of the model's folds no training row.",
            "Raise it, or choose a model without folds: model=mlp",
        )
    return replace(split, subset=subset, folds=folds)
