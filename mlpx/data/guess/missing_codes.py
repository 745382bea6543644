"""Finds missing-value codes, or sentinels, such as -999.

A code repeats at one end of its column, far from the other values, and looks like a code. A price
of 999 passes that test too. So in a feature it gets its own indicator, from which a network can
learn either reading, and in a target it is left out only where no other reading is plausible.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.columns.cells import FileContext
from mlpx.data.columns.date import DAY, PERIODS
from mlpx.data.columns.registry import COLUMN_TYPES
from mlpx.data.columns.targets import CLASS_WORDS
from mlpx.data.rows import Coded, Values, number_key
from mlpx.data.schema import Column
from mlpx.errors import UsageError, counted, listed, quoted
from mlpx.tables.sheet import MISSING_WORDS

SETTING, OVERRULE = "dataset.find_markers", "dataset.find_markers=false"
FEW_LABELS = 0.1  # In a larger share of the targets, NA may well mean North America.
MIN_ROWS = 3
MAX_CODES = 5  # At each end, as in a survey's 995 to 999.
VARIED = 10  # With fewer other values than this, a column's range says little.
FILL_VALUE = 1e19  # Scientific formats use fill values such as 1e20 and -3.4e38.
# Nines and their neighbours, repeated digits, and the ends of integer types.
_CLASSIC = re.compile(
    r"-?(9+(\.9+)?|9+[5-8]|99+0|99+\.[5-8]|([5-8])\3+|3276[78]|65535|214748364[78])"
    r"|-111+|4294967295"
)
_ROUND_NEGATIVE = re.compile(r"-[1-9]0*")
# Programs count days from these, or end their calendars with them.
EPOCHS = ("1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "2099-12-31")


def guess_in_feature(
    column: Column, values: Values, file: FileContext
) -> tuple[Column, Guess | None]:
    if file.settings.find_markers is False or not (codes := _codes(column, values)):
        return column, None
    reason = "may mean missing, and so gets its own indicator input"
    guess = Guess(SETTING, True, reason, OVERRULE, _spelt(column, codes))
    return replace(column, possible_codes=codes), guess


def guess_in_target(
    column: Column, values: Values, file: FileContext, in_features: Collection[float]
) -> tuple[Column, Guess | None]:
    """Find the target's codes. Read the features first, as they may use the same ones."""
    if (typed := file.settings.find_markers) is False:
        return column, None
    if isinstance(values, Coded):
        words = _missing_labels(values, MISSING_WORDS if typed else file.missing_words)
        if not words or column.missing_words:
            return column, None
        rows = int(np.isin(values.codes, list(map(values.keys.index, words))).sum())
        found = f"{listed(map(quoted, words))} in {quoted(column.name)}"
        # If all labels are codes such as EU and AS, NA may be a real class even if it is rare.
        spelt_alike = all(key.isupper() and len(key) == len(words[0]) for key in values.keys)
        certain = rows < max(FEW_LABELS * len(values) * (not spelt_alike), MIN_ROWS)
        changed = replace(column, missing_words=words)
    else:
        if not (codes := _codes(column, values)):
            return column, None
        rows, found = int((coded := np.isin(values, codes)).sum()), _spelt(column, codes)
        # A round negative may be real, so it counts only if a feature uses the same code.
        written = all(code < 0 and (_is_classic(code) or code in in_features) for code in codes)
        certain = written and np.nanmin(values[~coded]) >= 0
        changed = replace(column, missing_codes=codes)
    if typed or (certain and not file.sheet.frame):
        reason = f"{found} means missing, which leaves out {counted(rows, 'row')}"
        return changed, Guess(SETTING, True, reason, OVERRULE)
    warning = f"{found}, the target, may be real or may mean missing ({counted(rows, 'row')})."
    leave_out = f"To leave those rows out, add: {SETTING}=true"
    if file.sheet.frame:
        return replace(column, warning=f"{warning} It is taken as real. {leave_out}"), None
    raise UsageError(f"{file.sheet.path}: {warning}", leave_out, f"If it is real, add: {OVERRULE}")


def _missing_labels(values: Coded, written: Collection[str]) -> tuple[str, ...]:
    known = {word.lower() for word in written} - set(CLASS_WORDS)
    words = tuple(key for key in values.keys if key.lower() in known)
    return words if len(values.keys) - len(words) >= 2 else ()


def _spelt(column: Column, codes: Collection[float]) -> str:
    spell = getattr(COLUMN_TYPES[column.type], "spell", number_key)
    return f"{listed(map(spell, codes))} in {quoted(column.name)}"


def _codes(column: Column, values: Values) -> tuple[float, ...]:
    find = {"numeric": _number_codes, "date": _date_codes}.get(column.type)
    return tuple(find(np.asarray(values))) if find else ()


def _date_codes(values: np.ndarray) -> list[float]:
    suspect = np.isin(values, np.array(EPOCHS, "datetime64[s]").astype(float))
    others = values[~suspect & ~np.isnan(values)]
    if not suspect.any() or not len(others) or others.max() <= DAY:
        return []
    found, counts = np.unique(values[suspect], return_counts=True)
    gap = np.maximum(others.min() - found, found - others.max())
    return found[(counts >= MIN_ROWS) & (gap > 20 * PERIODS["year"])].tolist()


def _number_codes(values: np.ndarray) -> list[float]:
    if not any(_looks_like_code(end.reduce(values)) for end in (np.fmin, np.fmax)):
        return []  # This saves sorting most columns.
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found: list[float] = []
    for side in (1, -1):
        inward, rows = distinct[::side], counts[::side]
        for size in range(min(MAX_CODES, len(inward) - 2), 0, -1):
            group, rest = inward[:size], _without_far_end(inward[size:], rows[size:])
            if rows[:size].sum() < MIN_ROWS or not all(map(_looks_like_code, group)):
                continue
            if size > 1 and abs(group[0] - group[-1]) > 100 * abs(group[-1] - rest[0]):
                continue  # The innermost is nearer to the values than to the codes.
            negative = group[-1] < 0 <= rest[0] and (size == 1 or group[-1] <= -9)
            spike = rows[size - 1] > 5 * rows[size : size + 3].max()
            if _is_far(group[-1], rest) or (negative and _breaks_scale(group[-1], rest, spike)):
                found += group.tolist()
                break
    return sorted(found)


def _is_classic(value: float) -> bool:
    return abs(value) >= FILL_VALUE or bool(_CLASSIC.fullmatch(number_key(value)))


def _looks_like_code(value: float) -> bool:
    return _is_classic(value) or bool(_ROUND_NEGATIVE.fullmatch(number_key(value)))


def _without_far_end(inward: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Drop the codes or the few outliers at the other end of the values."""
    end = len(inward)
    while end > max(len(inward) - MAX_CODES, VARIED) and _looks_like_code(inward[end - 1]):
        end -= 1
    passed = rows[:end].cumsum()
    return inward[: max(int(passed.searchsorted(passed[-1] * 0.995)) + 1, min(end, VARIED))]


def _is_far(value: float, rest: np.ndarray) -> bool:
    """Return whether a value is too far from the `rest`, nearest first, to be one of them."""
    gap, span = abs(value - rest[0]), abs(rest[0] - rest[-1])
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
    """Return whether a negative value is too far below non-negative ones to be their next step."""
    step = np.median(np.diff(rest[:VARIED]))
    return len(rest) >= VARIED and (spike or rest[0] - value > 4 * step)
