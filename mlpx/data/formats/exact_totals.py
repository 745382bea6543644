"""Finds the totals of a report in which everything adds up, however small its numbers are.

One small count that equals a sum proves nothing. But it is no chance if rows that are labelled
alike cut the whole table into blocks, and each is the exact sum of its block in every column.
"""

import numpy as np

from mlpx.data.formats.figures import Figures

ADDITIONS = 4  # Totals without a word such as Total must take so many between them.


def exact_totals(figures: Figures, families: list[np.ndarray]) -> np.ndarray:
    """Their places. They stand below their blocks, or all above."""
    places, best = np.arange(len(figures.lines)), np.empty(0, int)
    for order in (places, places[::-1]):
        numbers, worded = figures.numbers[order], figures.worded[order]
        last = places == places[-1]
        # The last row may be a grand total, with a label of its own.
        labels = [family[order] for family in families[1:]]
        for marked in (worded, last, *(last | (own == own[n]) for own in labels for n in (-1, -2))):
            if marked.sum() > len(best) and _adds_up(numbers, marked, worded[marked].all()):
                best = order[marked]
    return best


def _adds_up(numbers: np.ndarray, marked: np.ndarray, worded: bool) -> bool:
    ends, plain = np.flatnonzero(marked), np.where(marked[:, None], 0, np.nan_to_num(numbers))
    if not marked[-1] or len(ends) > len(marked) * 0.6 or (plain < 0).any():
        return False
    starts = np.append(0, ends[:-1] + 1)
    if len(ends) > 1 and starts[-1] == ends[-1]:
        starts[-1] = 0
    totals = numbers[ends]
    running = (np.pad(each.cumsum(0), ((1, 0), (0, 0))) for each in (plain, plain > 0))
    sums, terms = ((each[ends] - each[starts]) * ~np.isnan(totals) for each in running)
    exact = np.isclose(totals, sums, rtol=1e-9, atol=0) | np.isnan(totals)
    if (starts == ends).any() or not exact.all() or np.isnan(totals).all(1).any() or not sums.any():
        return False
    if worded:
        return bool(len(ends) > 1 or terms.max() > 1 or len(marked) > ADDITIONS)
    # A pattern that repeats, such as doses of 1, 2 and 3, counts once.
    distinct = np.unique(sums, axis=0, return_index=True)[1]
    additions = (terms[distinct] - 1).clip(0).sum(0).max()
    # In a series that doubles, the last number is the sum of the others too.
    stands_out = len(ends) > 1 or (sums > 2 * plain.max(0)).any()
    return bool(additions >= ADDITIONS and stands_out)
