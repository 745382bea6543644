"""Finds target leakage: features that reveal the target, and would make scores misleading."""

from collections.abc import Iterator

import numpy as np

from mlpx.console import for_shell
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded, Values, is_blank
from mlpx.data.statistics import as_numbers, dense_codes, ranks, sample_rows
from mlpx.data.text.values import Texts
from mlpx.errors import quoted
from mlpx.warnings import MlpxWarning, ReadingWarning, ScoreWarning

MIN_ROWS = 20
# A feature is a suspected leak if it explains more than this share of the target.
REGRESSION_LEAK, CLASS_LEAK = 0.995, 0.96
RELABELLED_LEAK = 0.88  # A lower threshold, for a column that has one value for each class.
FEW_VALUES = 12
MAX_LABELS = 50
BLANK_LOOKING = ("?", "na", "n/a", "nan", "null", "#n/a", "-")


def leak_warnings(leaky: list[str], classes: list[str]) -> Iterator[MlpxWarning]:
    """Warn about columns that leak the target, and about classes that look like missing values."""
    for name in leaky:
        yield ScoreWarning(
            f"{quoted(name)} may leak the target: its values or its blanks almost determine it. "
            "If it will not be known when you predict, leave it out with dataset.ignore."
        )
    for label in classes:
        if label.lower() in BLANK_LOOKING:
            yield ReadingWarning(
                f"{quoted(label)} is read as a class. If it means missing, add: "
                + for_shell(f"dataset.missing=[{label}]")
            )


def leaks(dataset: Dataset, train_rows: np.ndarray, truth: np.ndarray) -> list[str]:
    """Return the features that leak the target, by their values or by being missing.

    `truth` has a class number, or a row of amounts or of labels, for each of `train_rows`.
    """
    features = dataset.rows.columns
    if not dataset.schema or len(train_rows) < MIN_ROWS:
        return []
    sample = sample_rows(len(train_rows))
    rows, truth = train_rows[sample], truth[sample]
    exempt = {*dataset.date_columns, *(dataset.schema.split_by or ())}
    if truth.ndim == 1:
        return [
            name
            for name, values in features.items()
            if _column_or_text_leaks_class(values[rows], truth)
        ]
    if truth.dtype.kind == "i":  # Several yes/no labels, with -1 for missing.
        labels = [
            (rows[label >= 0], label[label >= 0].astype(int)) for label in truth.T[:MAX_LABELS]
        ]
        return [
            name
            for name, values in features.items()
            if any(
                len(label) >= MIN_ROWS and _leaks_class(_score_for(values[at], position), label)
                for position, (at, label) in enumerate(labels)
            )
        ]
    found: set[str] = set()
    for position, target in enumerate(truth.T):
        ranked, codes = ranks(target), dense_codes(target)
        # The most common value, such as a claim of 0.
        usual = (codes == np.bincount(codes).argmax()).astype(int)
        for name, column in features.items():
            values = _score_for(column[rows], position)
            # An amount that rises with the date is a trend.
            follows = name not in exempt and _tracks_target(values, target, ranked)
            if follows or _missingness_leaks(is_blank(values), usual):
                found.add(name)
    return [name for name in features if name in found]


def _score_for(values: Values, target: int) -> Values:
    """Replace free text by its out-of-fold score for one target. Other values are unchanged."""
    if not isinstance(values, Texts) or values.scores is None:
        return values
    return np.where(is_blank(values), np.nan, values.scores[:, target])


def _column_or_text_leaks_class(values: Values, truth: np.ndarray) -> bool:
    """Return whether a feature leaks the class. Text is judged by its highest class score."""
    if not isinstance(values, Texts) or values.scores is None or values.scores.shape[1] == 1:
        return _leaks_class(_score_for(values, 0), truth)
    known = ~is_blank(_score_for(values, 0))
    if _leaks_class(values, truth):
        return True
    highest = dense_codes(values.scores[known].argmax(1))
    return known.mean() > 1 / 4 and _impurity_removed(highest, truth[known]) > CLASS_LEAK


def _tracks_target(values: Values, target: np.ndarray, ranked: np.ndarray) -> bool:
    """Return whether numbers are a near copy of the target, or a monotonic function of it."""
    present = ~is_blank(values)
    if isinstance(values, Coded) or present.sum() < max(MIN_ROWS, len(present) / 4):
        return False
    if not present.all():
        values, target, ranked = values[present], target[present], ranks(target[present])
    with np.errstate(all="ignore"):
        by_rank = np.corrcoef(ranks(values), ranked)[0, 1] ** 2
        # One outlier can make any two columns correlate, so the ranks must roughly agree too.
        straight = by_rank > 0.9 and np.corrcoef(values, target)[0, 1] ** 2 > REGRESSION_LEAK
    return bool(by_rank > REGRESSION_LEAK or straight)


def _leaks_class(values: Values, truth: np.ndarray) -> bool:
    blank = is_blank(values)
    if _missingness_leaks(blank, truth):
        return True
    if np.mean(blank) > 3 / 4:
        return False
    codes, truth = dense_codes(as_numbers(values)[~blank]), truth[~blank]
    distinct, classes = int(codes.max()) + 1, len(np.unique(truth))
    if distinct <= max(FEW_VALUES, 2 * classes):
        needed = RELABELLED_LEAK if distinct <= classes else CLASS_LEAK
        return _impurity_removed(codes, truth) > needed
    # Many values that each have one class may be patient IDs, so only their order counts.
    if isinstance(values, Coded):
        return False
    order = np.lexsort((np.random.default_rng(0).random(len(truth)), codes))
    changes = int(np.count_nonzero(np.diff(truth[order]))) - (classes - 1)
    by_chance = _impurity(truth)
    return by_chance > MIN_ROWS and changes < min((1 - CLASS_LEAK) * by_chance, distinct / 10)


def _missingness_leaks(blank: np.ndarray, truth: np.ndarray) -> bool:
    """Return whether being missing, or being present, marks most of one class and little else."""
    sizes = np.bincount(truth)
    for side in (blank, ~blank) if blank.any() else ():
        counts = np.bincount(truth[side], minlength=len(sizes))
        marked, top = counts.sum(), counts.argmax()
        if min(marked, len(truth) - marked) < MIN_ROWS / 2 or counts[top] < sizes[top] / 2:
            continue
        # The other classes would be this many of the marked rows if blanks meant nothing.
        expected = marked * (1 - sizes[top] / len(truth))
        pure = expected > 8 and marked - counts[top] <= 0.05 * expected
        # A legitimate test may rule out a rare class, so the marked class must not dominate.
        if pure and sizes[top] < 0.7 * len(truth):
            return True
    return False


def _impurity_removed(codes: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the Gini impurity that grouping the rows by their codes removes."""
    if (by_chance := _impurity(truth)) <= MIN_ROWS / 2 or len(truth) < 4 * (codes.max() + 1):
        return 0.0
    width = truth.max() + 1
    cells, counts = np.unique(codes * width + truth, return_counts=True)
    left = len(truth) - (counts**2 / np.bincount(codes)[cells // width]).sum()
    return float(1 - left / by_chance)


def _impurity(truth: np.ndarray) -> float:
    """Return the Gini impurity, times the number of rows."""
    return float(len(truth) - (np.bincount(truth) ** 2).sum() / len(truth))
