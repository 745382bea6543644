"""Finds the numbers that stand for "missing", such as -999, from a column's values.

A marker recurs at an end of the column, apart from the other values, and looks like one. A cap has
values leading up to it, the 0 of a mostly-zero column is never a candidate, and a round price is
not written like a marker.
"""

import re

import numpy as np

from mlpx.data.rows import number_key

FEWEST_ROWS = 3
MOST_MARKERS = 5  # At each end, as in a survey's 995 to 999.
VARIED = 10  # With fewer other values than this, a column's range says little.
FILL_VALUE = 1e19  # Scientific formats write the likes of 1e20 and -3.4e38.
# Nines and their neighbours, repeated digits, and the ends of integer types.
_CLASSIC = re.compile(
    r"-?(9+(\.9+)?|9+[5-8]|99+0|99+\.[5-8]|([5-8])\3+|3276[78]|65535|214748364[78])"
    r"|-111+|4294967295"
)
_ROUND_NEGATIVE = re.compile(r"-[1-9]0*")


def number_markers(values: np.ndarray, target: bool) -> tuple[list[float], list[float]]:
    """The markers, and the values that may be. A target loses rows to them, so it needs more."""
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    if not any(_may_be_marker(end, values) for end in ends):
        return [], []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found: list[float] = []
    doubtful: list[float] = []
    for side in (1, -1):
        inward, rows = distinct[::side], counts[::side]
        for size in range(min(MOST_MARKERS, len(inward) - 2), 0, -1):
            group, rest = inward[:size], _without_far_end(inward[size:], rows[size:])
            looks = all(map(_looks_like_marker, group))
            if rows[:size].sum() < FEWEST_ROWS or not group[0] or (size > 1 and not looks):
                continue
            if size > 1 and abs(group[0] - group[-1]) > 100 * abs(group[-1] - rest[0]):
                continue  # The innermost is nearer to the values than to the markers.
            far, negative = _is_far(group[-1], rest, looks), looks and group[-1] < 0 <= rest[0]
            if size > 1 and not far and not (negative and group[-1] <= -9):
                continue
            spike = rows[size - 1] > 5 * rows[size : size + 3].max()
            if not far and not (negative and _breaks_scale(group[-1], rest, spike and not target)):
                continue
            # A lost stake of -100 recurs in many rows, and is no further from 0 than the winnings.
            usual = far or rows[:size].sum() < rows.sum() / 4 or _is_classic(group[-1])
            if looks and (usual or not target):
                found += group.tolist()
            elif target:
                doubtful += group.tolist()
            break
    return sorted(found), doubtful


def _may_be_marker(end: float, values: np.ndarray) -> bool:
    """A quick test of a column's least or greatest value, which spares most columns a sort."""
    if np.isnan(end) or 0 <= end < 9:
        return False
    return _looks_like_marker(end) or int(np.count_nonzero(values == end)) >= FEWEST_ROWS


def _is_classic(value: float) -> bool:
    return abs(value) >= FILL_VALUE or bool(_CLASSIC.fullmatch(number_key(value)))


def _looks_like_marker(value: float) -> bool:
    return _is_classic(value) or bool(_ROUND_NEGATIVE.fullmatch(number_key(value)))


def _without_far_end(inward: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The other values, without the markers or the few outliers that the other end may have."""
    end = len(inward)
    while end > max(len(inward) - MOST_MARKERS, VARIED) and _looks_like_marker(inward[end - 1]):
        end -= 1
    passed = rows[:end].cumsum()
    return inward[: max(int(passed.searchsorted(passed[-1] * 0.995)) + 1, min(end, VARIED))]


def _is_far(value: float, rest: np.ndarray, looks: bool) -> bool:
    """Whether the gap to the other values, of which `rest[0]` is the nearest, is beyond chance."""
    gap, span = abs(value - rest[0]), abs(rest[0] - rest[-1])
    if not looks:
        outward = abs(value) > abs(rest[0])
        return outward and len(rest) >= VARIED and gap > 20 * max(span, abs(rest[0]))
    if 0 < value < rest[0]:  # A small amount among large ones.
        return False
    if value > 0 and np.mean([number_key(other).endswith("9") for other in rest[:100]]) > 0.5:
        return False  # 999 among prices such as 19.99 and 249.
    if len(rest) < VARIED:
        return gap > 10 * span and abs(value) >= 9
    if value <= -99 and _is_classic(value) and gap > 5 * abs(rest[0] - rest[len(rest) // 4]):
        return True  # The values end sharply on this side, however far they run on the other.
    # In a long tail, neighbours differ by a factor and not by an amount.
    long_tail = value > 0 and rest[-1] >= 0 and rest[0] > 4 * np.median(rest)
    return value > 5 * rest[0] if long_tail else gap > span


def _breaks_scale(value: float, rest: np.ndarray, spike: bool) -> bool:
    """Whether a negative value, below others that are all 0 or more, is no next step of theirs."""
    step = np.median(np.diff(rest[:VARIED]))
    return len(rest) >= VARIED and (spike or rest[0] - value > 4 * step)
