"""Finds what reads well but would give a model that misleads, such as a leak of the answer."""

from collections.abc import Iterator

import numpy as np

from mlpx.data.dataset import Source
from mlpx.data.rows import Coded, Values, is_blank
from mlpx.data.statistics import as_numbers, dense_codes, ranks, sample_rows
from mlpx.data.text.values import Texts
from mlpx.errors import quoted
from mlpx.warnings import MlpxWarning, ReadingWarning, ScoreWarning

FEWEST_ROWS = 20
# The share of the target that one feature must explain to be suspect.
AMOUNT_LEAK, CLASS_LEAK = 0.995, 0.96
RELABELLED_LEAK = 0.88  # A column with one value for each class is suspect sooner.
FEW_VALUES = 12
MOST_LABELS = 50
BLANK_LOOKING = ("?", "na", "n/a", "nan", "null", "#n/a", "-")


def suspicions(telling: list[str], classes: list[str]) -> Iterator[MlpxWarning]:
    """`telling` are the columns that give the answer away."""
    for name in telling:
        yield ScoreWarning(
            f"{quoted(name)} all but equals the target, by its values or its blanks. If it will "
            "not be known when you predict, leave it out with dataset.ignore."
        )
    for label in classes:
        if label.lower() in BLANK_LOOKING:
            yield ReadingWarning(
                f"{quoted(label)} is taken for a class. If not, add: dataset.missing=[{label}]"
            )


def giveaways(source: Source, train_rows: np.ndarray, truth: np.ndarray) -> list[str]:
    """The features that give the answer away, by their values or by their blanks.

    `truth` has a class number, or a row of amounts or of labels, for each of `train_rows`.
    """
    features = source.rows.columns
    if not source.layout or len(train_rows) < FEWEST_ROWS:
        return []
    sample = sample_rows(len(train_rows))
    rows, truth = train_rows[sample], truth[sample]
    dates = {*source.date_columns, *(source.layout.split_by or ())}
    if truth.ndim == 1:
        return [name for name, values in features.items() if _tells_classes(values[rows], truth)]
    if truth.dtype.kind == "i":  # Several yes/no labels, with -1 for a blank.
        labels = [(rows[own >= 0], own[own >= 0].astype(int)) for own in truth.T[:MOST_LABELS]]
        return [
            name
            for name, values in features.items()
            if any(
                len(own) >= FEWEST_ROWS and _tells_class(_score_for(values[at], place), own)
                for place, (at, own) in enumerate(labels)
            )
        ]
    found: set[str] = set()
    for place, amounts in enumerate(truth.T):
        ranked, codes = ranks(amounts), dense_codes(amounts)
        usual = (codes == np.bincount(codes).argmax()).astype(int)  # Such as a claim of 0.
        for name, column in features.items():
            values = _score_for(column[rows], place)
            # An amount that rises with the date is a trend.
            follows = name not in dates and _follows(values, amounts, ranked)
            if follows or _blanks_tell(is_blank(values), usual):
                found.add(name)
    return [name for name in features if name in found]


def _score_for(values: Values, target: int) -> Values:
    """Free text is judged by its held-out score for a target. Other values stay as they are."""
    if not isinstance(values, Texts) or values.scores is None:
        return values
    return np.where(is_blank(values), np.nan, values.scores[:, target])


def _tells_classes(values: Values, truth: np.ndarray) -> bool:
    """Of more than two classes, free text has a score for each, and is judged by the highest."""
    if not isinstance(values, Texts) or values.scores is None or values.scores.shape[1] == 1:
        return _tells_class(_score_for(values, 0), truth)
    known = ~is_blank(_score_for(values, 0))
    if _tells_class(values, truth):
        return True
    highest = dense_codes(values.scores[known].argmax(1))
    return known.mean() > 1 / 4 and _explained_by_value(highest, truth[known]) > CLASS_LEAK


def _follows(values: Values, amounts: np.ndarray, ranked: np.ndarray) -> bool:
    """Whether numbers are a near copy of the target, or a rising or falling function of it."""
    present = ~is_blank(values)
    if isinstance(values, Coded) or present.sum() < max(FEWEST_ROWS, len(present) / 4):
        return False
    if not present.all():
        values, amounts, ranked = values[present], amounts[present], ranks(amounts[present])
    with np.errstate(all="ignore"):
        by_rank = np.corrcoef(ranks(values), ranked)[0, 1] ** 2
        # One far row can make any two columns correlate, so the ranks must roughly agree too.
        straight = by_rank > 0.9 and np.corrcoef(values, amounts)[0, 1] ** 2 > AMOUNT_LEAK
    return bool(by_rank > AMOUNT_LEAK or straight)


def _tells_class(values: Values, truth: np.ndarray) -> bool:
    blank = is_blank(values)
    if _blanks_tell(blank, truth):
        return True
    if np.mean(blank) > 3 / 4:
        return False
    codes, truth = dense_codes(as_numbers(values)[~blank]), truth[~blank]
    distinct, classes = int(codes.max()) + 1, len(np.unique(truth))
    if distinct <= max(FEW_VALUES, 2 * classes):
        needed = RELABELLED_LEAK if distinct <= classes else CLASS_LEAK
        return _explained_by_value(codes, truth) > needed
    # Many values with a class each may be the names of patients, so only their order counts.
    if isinstance(values, Coded):
        return False
    order = np.lexsort((np.random.default_rng(0).random(len(truth)), codes))
    changes = int(np.count_nonzero(np.diff(truth[order]))) - (classes - 1)
    by_chance = _mismatches(truth)
    return by_chance > FEWEST_ROWS and changes < min((1 - CLASS_LEAK) * by_chance, distinct / 10)


def _blanks_tell(blank: np.ndarray, truth: np.ndarray) -> bool:
    """Whether being blank, or being filled, marks most of one class and next to nothing else."""
    sizes = np.bincount(truth)
    for side in (blank, ~blank) if blank.any() else ():
        counts = np.bincount(truth[side], minlength=len(sizes))
        marked, top = counts.sum(), counts.argmax()
        if min(marked, len(truth) - marked) < FEWEST_ROWS / 2 or counts[top] < sizes[top] / 2:
            continue
        # The other classes would be this many of the marked rows if blanks meant nothing.
        expected = marked * (1 - sizes[top] / len(truth))
        pure = expected > 8 and marked - counts[top] <= 0.05 * expected
        # Ruling out a rare class is what an honest test does, so the marked class may not dominate.
        if pure and sizes[top] < 0.7 * len(truth):
            return True
    return False


def _explained_by_value(codes: np.ndarray, truth: np.ndarray) -> float:
    """The share of the classes' disorder that goes once rows are parted by their codes."""
    if (by_chance := _mismatches(truth)) <= FEWEST_ROWS / 2 or len(truth) < 4 * (codes.max() + 1):
        return 0.0
    width = truth.max() + 1
    cells, counts = np.unique(codes * width + truth, return_counts=True)
    left = len(truth) - (counts**2 / np.bincount(codes)[cells // width]).sum()
    return float(1 - left / by_chance)


def _mismatches(truth: np.ndarray) -> float:
    """How many rows differ in class from a partner that is drawn at random."""
    return float(len(truth) - (np.bincount(truth) ** 2).sum() / len(truth))
