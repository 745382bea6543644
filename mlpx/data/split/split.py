"""A run's split: each part's rows, and the folds that its networks train and are scored on."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Source
from mlpx.data.leakage.trained_rows import Barred
from mlpx.data.rows import scorable
from mlpx.data.split.folds import Fold, cross_folds
from mlpx.data.split.groups import Holdout
from mlpx.data.split.holdout import Parts, split_source
from mlpx.data.split.subsets import Strata, Subset, training_subset
from mlpx.errors import UsageError

# A large table needs few networks, and few rows to choose and to score them by.
FEW_FOLDS, FEW_FOLDS_SHARE, MOST_HELD_ROWS = 2, 0.1, 25_000
MOST_HELD_OUTPUTS = 1_000_000  # Rows times classes or targets.
FEW_FOLDS_MOST_SHARE = 0.25  # Of the rows that may be held, where those are only some.
# In time's order: one span of rows to stop and blend on, then the newest to test on.
SPANS, SPAN_SHARE = 2, 0.15


@dataclass(frozen=True)
class Folds:
    """A run trains each kind of network once for each fold. Without cross-fitting there is one.

    A fold's `train` counts among the rows that are learnt, and its `held` among all the training
    rows. The two differ under `dataset.train_rows`.
    """

    folds: list[Fold]
    delivered: list[int]  # The folds whose networks make the model.
    validates: bool = False  # Whether held rows stand in for validation rows.
    tested: tuple[int, ...] = ()  # The folds whose held rows stand in for test rows.

    @cached_property
    def held(self) -> np.ndarray:
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def spans(self) -> list[slice]:
        """Where each fold's rows are in `held`."""
        ends = accumulate((len(fold.held) for fold in self.folds), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def nested(self) -> tuple[int, ...]:
        """The folds that test, and so need a stopping point and a blend that never saw them."""
        return self.tested if self.validates else ()

    @property
    def ranked(self) -> slice:
        """The validation rows whose score is reported: those that do not test, if there are any."""
        return slice(self.spans[self.nested[0]].start or None if self.nested else None)

    @property
    def ranking_view(self) -> int:
        """The view of `Stopping` for the validation score. A lone test fold is not in it."""
        return int(len(self.nested) == 1)

    @property
    def epoch_rows(self) -> int:
        """Smaller folds see some rows twice an epoch, so that all share one compiled program."""
        return max(len(fold.train) for fold in self.folds)


class Partition(NamedTuple):
    """Where each part's rows are, how they were kept apart, and the folds of the training rows."""

    source: Source
    parts: Parts
    holdout: Holdout
    folds: Folds
    subset: Subset  # The training rows that are learnt, with the labels that they are given.

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Each set of rows has a bit for every row of its file, packed eight to a byte."""
        (rows, train), learnt, folds = self.parts["train"], self.subset.index, self.folds
        sets = self.parts | {"subset": (rows, learnt)}
        for number, fold in enumerate(folds.folds):
            sets[f"folds/{number}/train"] = rows, learnt[fold.train]
            sets[f"folds/{number}/held"] = rows, train[fold.held]
        arrays = {name: _packed(index, file.count) for name, (file, index) in sets.items()}
        return arrays | {
            "folds/count": np.array(len(folds.folds)),
            "folds/delivered": np.array(folds.delivered, int),
            "folds/tested": np.array(folds.tested, int),
            "folds/validate": np.array(folds.validates),
        }


def _packed(index: np.ndarray, count: int) -> np.ndarray:
    flags = np.zeros(count, bool)
    flags[index] = True
    return np.packbits(flags)


def stored_partition(
    arrays: dict[str, np.ndarray], source: Source, holdout: Holdout, strata: Strata, config: Config
) -> Partition:
    """From what `Partition.to_arrays` gave. Only the noise in the labels is drawn again."""

    def rows(name: str) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(arrays[name]))

    files = {"train": source.rows, "validation": source.validation, "test": source.test}
    parts = {part: (own or source.rows, rows(part)) for part, own in files.items()}
    train, learnt = parts["train"][1], rows("subset")
    each = [
        Fold(
            learnt.searchsorted(rows(f"folds/{n}/train")),
            train.searchsorted(rows(f"folds/{n}/held")),
        )
        for n in range(int(arrays["folds/count"]))
    ]
    roles = bool(arrays["folds/validate"]), tuple(arrays["folds/tested"].tolist())
    folds = Folds(each, arrays["folds/delivered"].tolist(), *roles)
    subset = training_subset(source.rows, train, strata, config.dataset, train.searchsorted(learnt))
    return Partition(replace(source, order=holdout.order), parts, holdout, folds, subset)


def partition(
    source: Source, holdout: Holdout, strata: Strata, config: Config, barred: Barred | None = None
) -> Partition:
    source = replace(source, order=holdout.order)
    parts = split_source(source, config.dataset, holdout, strata, config.fractions, barred)
    for part in ("validation", "test"):
        parts[part] = parts[part][0], scorable(*parts[part])
    dataset, train = config.dataset, parts["train"][1]
    if not len(weighty := scorable(source.rows, train)):
        raise UsageError(f"dataset.weight={dataset.weight} is zero in every training row.")
    if config.model.folds or dataset.train_rows or dataset.label_noise:
        parts["train"] = source.rows, (train := weighty)
    folds = Folds([_all_of(train)], [0])
    if config.model.folds:
        classes = strata([column[train] for column in source.rows.targets])
        free = np.flatnonzero(~np.isin(train, (barred or {}).get("train", [])))
        folds = _plan_folds(source, train, free, holdout, classes, config)
    if barred and "folds" in barred:
        holding, numbers = barred["folds"][train], range(len(folds.folds))
        given = [Fold(np.flatnonzero(holding != n), np.flatnonzero(holding == n)) for n in numbers]
        folds = replace(folds, folds=given)
    subset = training_subset(source.rows, train, strata, dataset)
    if len(subset.index) < len(train):
        folds = _narrowed(folds, np.isin(train, subset.index))
    return Partition(source, parts, holdout, folds, subset)


def _narrowed(folds: Folds, learnt: np.ndarray) -> Folds:
    """Each fold trains on those of its rows that are `learnt`, and holds the same rows as ever."""
    places = np.cumsum(learnt) - 1
    narrow = [Fold(places[fold.train[learnt[fold.train]]], fold.held) for fold in folds.folds]
    if not all(len(fold.train) for fold in narrow):
        raise UsageError(
            f"dataset.train_rows={learnt.sum()} leaves one of the model's folds no row to learn.",
            "Raise it, or choose a model without folds: model=mlp",
        )
    return replace(folds, folds=narrow)


def _all_of(rows: np.ndarray) -> Fold:
    return Fold(np.arange(len(rows)), np.empty(0, int))


def _plan_folds(
    source: Source,
    rows: np.ndarray,
    free: np.ndarray,
    holdout: Holdout,
    classes: np.ndarray | None,
    config: Config,
) -> Folds:
    """Folds stand in for each part that the user has not set.

    `rows` are the training rows, and `free` the positions of those among them that may be held.
    """
    model, dataset, everything = config.model, config.dataset, _all_of(rows)
    assert model.folds
    count, share = model.folds, 1 / model.folds
    # Each held row's outputs are kept many times over, so many classes make a table large too.
    outputs = len(source.rows.targets) if classes is None else len(np.unique(classes))
    large = len(rows) * outputs > MOST_HELD_OUTPUTS
    if model.few_folds_above and (len(rows) > model.few_folds_above or large):
        most = min(MOST_HELD_ROWS, MOST_HELD_OUTPUTS * 2 // outputs)
        count, share = FEW_FOLDS, min(FEW_FOLDS_SHARE, most / len(rows))
        share = min(share * (len(rows) / max(len(free), 1)), FEW_FOLDS_MOST_SHARE)
    validates, tests = _open_parts(source, dataset)
    if not (validates or tests):
        return Folds([everything] * count, list(range(count)))

    def cut(count: int, share: float) -> list[Fold]:
        own = None if classes is None else classes[free]
        folds = cross_folds(rows[free], holdout, own, count, share, dataset.split_seed)
        if len(free) == len(rows):
            return folds
        always = np.delete(everything.train, free)
        return [Fold(np.union1d(free[fold.train], always), free[fold.held]) for fold in folds]

    if holdout.order is None:
        folds = cut(count, share)
        scoring = delivered = list(range(len(folds)))
    else:
        # No network that has learnt the newest rows can be scored, so others are delivered.
        # A span holds at least one whole period, however few years a table has.
        period = 0 if holdout.scheme.plain else 1 / len(np.unique(holdout.order[rows]))
        folds = cut(SPANS, max(SPAN_SHARE, period))
        scoring = list(range(len(folds)))
        folds = folds + [everything] * max(count - SPANS, min(count, 2))
        delivered = list(range(len(scoring), len(folds)))
    only_last = holdout.order is not None or (validates and model.tested_folds == "last")
    tested = scoring[-1:] if only_last else scoring
    # A lone fold cannot both choose and test.
    validates = validates and (len(scoring) > 1 or not tests)
    return Folds(folds, delivered, validates, tuple(tested) if tests else ())


def _open_parts(source: Source, dataset: DatasetConfig) -> tuple[bool, bool]:
    """Whether the validation rows, and the test rows, are left to mlpx."""
    validation = dataset.validation_fraction is None and source.validation is None
    test = dataset.test_fraction is None and source.test is None
    return validation and not dataset.folds, test and not dataset.folds
