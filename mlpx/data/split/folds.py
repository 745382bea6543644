"""Cuts rows into cross-validation folds, each with training rows and held-out rows."""

from itertools import pairwise

import numpy as np

from mlpx.data.split.split import Fold
from mlpx.data.statistics import dense_codes
from mlpx.errors import UsageError, counted

# When splitting by both group and time, the held-out groups fill at least this share of the late
# rows. More would score on more rows, but each such group takes its earlier rows out of training.
LATE_SHARE = 1 / 4


def cross_folds(
    rows: np.ndarray,
    groups: np.ndarray | None,
    times: np.ndarray | None,
    classes: np.ndarray | None,
    count: int,
    share: float,
    seed: int,
) -> list[Fold]:
    """Make up to `count` folds that each hold out about `share` of `rows`, and no row twice.

    `groups` and `times` cover the whole file, and `classes` only `rows`. With times, the folds are
    forward-chained: each trains only on rows that come before those that it holds out.
    """
    generator = np.random.default_rng(seed)
    groups = None if groups is None else dense_codes(groups[rows])
    if len(rows) < 2:
        folds = []
    elif times is None:
        units = np.arange(len(rows)) if groups is None else groups
        folds = _stratified_folds(units, classes, count, share, generator)
    else:
        folds = _forward_chained_folds(times[rows], groups, count, share, generator)
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.held)]):
        within = "" if groups is None else f" in {counted(len(np.unique(groups)), 'group')}"
        raise UsageError(
            f"{counted(len(rows), 'row')}{within} cannot be cut into training and held-out rows.",
            "Bring more, or split the rows otherwise with dataset.split",
        )
    return [Fold(rows[fold.train], rows[fold.held]) for fold in folds]


def group_classes(groups: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return the rarest class in each group, with classes numbered from rare to common."""
    if classes is None:
        return np.zeros(groups.max() + 1, int)
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    rarest = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(rarest, groups, rarity[classes])
    return rarest


def stratified_order(strata: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return a stratified random order: each stratum is spread evenly, with one member last."""
    queue = generator.permutation(len(strata))
    queue = queue[np.argsort(strata[queue].astype(np.int16), kind="stable")]
    positions = [np.append((np.arange(n - 1) + 0.5) / n, 2) for n in np.bincount(strata) if n]
    return queue[np.argsort(np.concatenate(positions), kind="stable")]


def cut_between_times(ordered: np.ndarray, cut: int) -> int:
    """Return the cut nearest to `cut` that keeps equal times together and rows on both sides."""
    if not 0 < cut < len(ordered):
        return cut
    ends = (int(ordered.searchsorted(ordered[cut], side)) for side in ("left", "right"))
    inner = [end for end in ends if 0 < end < len(ordered)]
    return min(inner, key=lambda end: abs(end - cut), default=cut)


def group_disjoint_fold(
    groups: np.ndarray, early: np.ndarray, late: np.ndarray, generator: np.random.Generator
) -> Fold:
    """Hold out the late rows of some groups, and train on the early rows of all the others.

    Groups with no early row cost the training nothing, so all of them are held out.
    """
    if not len(early) or not len(late):
        return Fold(early, late)
    before, after = (np.bincount(groups[r], minlength=groups.max() + 1) for r in (early, late))
    held = (after > 0) & (before == 0)
    if (lacking := LATE_SHARE * len(late) - after[held].sum()) > 0:
        queue = generator.permutation(np.flatnonzero((after > 0) & (before > 0)))
        needed = int(after[queue].cumsum().searchsorted(lacking)) + 1
        held[queue[: min(needed, np.count_nonzero(before) - 1)]] = True
    return Fold(early[~held[groups[early]]], late[held[groups[late]]])


def _stratified_folds(
    units: np.ndarray,
    classes: np.ndarray | None,
    count: int,
    share: float,
    generator: np.random.Generator,
) -> list[Fold]:
    """Assign units, which are groups or single rows, to the folds in turn, class by class."""
    sizes, strata = np.bincount(units), group_classes(units, classes)
    queue = stratified_order(strata, generator)
    if share * count < 1 - 1e-9:
        nearest = int(np.abs(sizes[queue].cumsum() - share * count * len(units)).argmin()) + 1
        spare = len(queue) - np.count_nonzero(np.bincount(strata))
        queue = queue[: max(min(max(nearest, count), spare), 1)]
    queue = queue[np.lexsort((-sizes[queue], strata[queue]))]
    dealt = np.full(len(sizes), -1, np.int32)
    dealt[queue] = np.arange(len(queue)) % count
    fold = dealt[units]
    return [Fold(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(count)]


def _forward_chained_folds(
    times: np.ndarray,
    groups: np.ndarray | None,
    count: int,
    share: float,
    generator: np.random.Generator,
) -> list[Fold]:
    order, span = np.argsort(times, kind="stable"), max(share * len(times), 1)
    ordered = times[order]
    cuts = [
        cut_between_times(ordered, max(round(len(times) - n * span), 0)) for n in range(count + 1)
    ]
    folds = [Fold(np.sort(order[:a]), np.sort(order[a:b])) for a, b in pairwise(cuts[::-1])]
    return folds if groups is None else [group_disjoint_fold(groups, *f, generator) for f in folds]
