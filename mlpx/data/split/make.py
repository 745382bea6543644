"""Makes a run's split: sets validation and test rows aside, then cuts the rest into folds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.data.dataset import Source
from mlpx.data.rows import scorable
from mlpx.data.split.folds import cross_folds
from mlpx.data.split.holdout import hold_out
from mlpx.data.split.split import Fold, Split
from mlpx.data.split.subsets import Strata, training_subset
from mlpx.errors import UsageError

# A large table needs few networks, and few rows to choose and to score them by.
FEW_FOLDS, FEW_FOLDS_SHARE, MOST_HELD_ROWS = 2, 0.1, 25_000
MOST_HELD_OUTPUTS = 1_000_000  # Rows times classes or targets.
FEW_FOLDS_MOST_SHARE = 0.25  # Of the rows that may be held out, where those are only some.
# An ordered split has one span of rows to stop and blend on, and then the newest to test on.
SPANS, SPAN_SHARE = 2, 0.15
NO_ROWS = np.empty(0, int)


def make_split(
    source: Source,
    strata: Strata,
    config: Config,
    excluded_from_holdout: Mapping[str, np.ndarray] | None = None,
    fold_of_row: np.ndarray | None = None,
) -> Split:
    """`strata` gives the classes by which to stratify, if the task has any.

    Fine-tuning names the rows of each file ("train", "validation" or "test") that must not be held
    out. It may also fix the fold that holds out each row of the main file, with -1 for none.
    """
    dataset, excluded = config.dataset, excluded_from_holdout or {}
    train, validation, test = hold_out(source, strata, config, excluded)
    if not len(weighted := scorable(source.rows, train)):
        raise UsageError(f"dataset.weight={dataset.weight} is zero in every training row.")
    if config.model.folds or dataset.train_rows or dataset.label_noise:
        train = weighted
    validation = scorable(source.rows_of("validation"), validation)
    test = scorable(source.rows_of("test"), test)
    split = Split(train, validation, test, train, [Fold(train, NO_ROWS)], [0])

    if config.model.folds:
        split = _cross_fitted(split, source, strata, config, excluded.get("train", NO_ROWS))
    if fold_of_row is not None:
        holds = (fold_of_row[train] == number for number in range(len(split.folds)))
        split = replace(split, folds=[Fold(train[~held], train[held]) for held in holds])
    if dataset.train_rows:
        split = _with_subset(split, training_subset(source.rows, train, strata, dataset))
    return split


def _cross_fitted(
    split: Split, source: Source, strata: Strata, config: Config, never_held: np.ndarray
) -> Split:
    """With folds whose held-out rows stand in for each part that the user has not set."""
    model, dataset, train = config.model, config.dataset, split.train
    assert model.folds
    free = ~np.isin(train, never_held)
    classes = strata([column[train] for column in source.rows.targets])
    count, share = model.folds, 1 / model.folds
    # Each held-out row's outputs are kept many times over, so many classes make a table large too.
    outputs = len(source.rows.targets) if classes is None else len(np.unique(classes))
    large = len(train) * outputs > MOST_HELD_OUTPUTS
    if model.few_folds_above and (len(train) > model.few_folds_above or large):
        most = min(MOST_HELD_ROWS, MOST_HELD_OUTPUTS * 2 // outputs)
        count, share = FEW_FOLDS, min(FEW_FOLDS_SHARE, most / len(train))
        share = min(share * (len(train) / max(int(free.sum()), 1)), FEW_FOLDS_MOST_SHARE)

    validates = dataset.validation_fraction is None and not (source.validation or dataset.folds)
    tests = dataset.test_fraction is None and not (source.test or dataset.folds)
    if not (validates or tests):
        return replace(split, folds=split.folds * count, delivered=list(range(count)))

    def cut(count: int, share: float) -> list[Fold]:
        own = None if classes is None else classes[free]
        given = train[free], source.groups, source.times, own
        folds = cross_folds(*given, count, share, dataset.split_seed)
        if free.all():
            return folds
        return [Fold(np.union1d(fold.train, train[~free]), fold.held) for fold in folds]

    if source.times is None:
        folds = cut(count, share)
        scoring = delivered = list(range(len(folds)))
    else:
        # The final networks train on the newest rows too, so other networks give the scores.
        # A span holds at least one whole period, however few years a table has.
        period = 0 if source.scheme.plain else 1 / len(np.unique(source.times[train]))
        folds = cut(SPANS, max(SPAN_SHARE, period))
        scoring = list(range(len(folds)))
        folds = folds + split.folds * max(count - SPANS, min(count, 2))
        delivered = list(range(len(scoring), len(folds)))
    only_last = source.times is not None or (validates and model.tested_folds == "last")
    return replace(
        split,
        folds=folds,
        delivered=delivered,
        validates=validates and (len(scoring) > 1 or not tests),  # One fold cannot do both.
        tested=tuple(scoring[-1:] if only_last else scoring) if tests else (),
    )


def _with_subset(split: Split, subset: np.ndarray) -> Split:
    """Each fold trains only on rows of the subset, and holds out the same rows as before."""
    folds = [Fold(fold.train[np.isin(fold.train, subset)], fold.held) for fold in split.folds]
    if not all(len(fold.train) for fold in folds):
        raise UsageError(
            f"dataset.train_rows={len(subset)} leaves one of the model's folds no row to learn.",
            "Raise it, or choose a model without folds: model=mlp",
        )
    return replace(split, subset=subset, folds=folds)
