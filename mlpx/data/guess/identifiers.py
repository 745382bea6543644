"""Guesses which columns identify things rather than measure them: IDs, counters and codes."""

import re

import numpy as np

from mlpx.config.guess import Guess
from mlpx.data.rows import EXACT_LIMIT, Coded, Values
from mlpx.data.schema import Column
from mlpx.data.statistics import could_be_codes, spaced_name

# These words identify a group on their own. "Engine" or "meter" does so only with "id" or "no".
GROUP_WORDS = (
    "patient|subj|subject|participant|respondent|person|individual|customer|cust|client|user|member"
    "|employee|worker|student|player|speaker|household|family|child|animal|rat|mouse|chick|device"
    "|sensor|serial|mrn|imei"
)
ID = re.compile(
    r"(.* )?(id|[pug]id|[gu]uid)|id .*"
    rf"|(.* )?({GROUP_WORDS}|account|machine|engine|meter|vehicle) ?(id|no|nr|num|number|code|key)"
)
COUNTER = re.compile(r"(row ?)?(index|idx|no|nr|number|names?)|unnamed|row|obs|s no|sr no|")
CODE = re.compile(r"(?!.*\bof\b)(.* )?(code|zip|zipcode|postcode|postal|fips|sku)")
MIN_ROWS = 10
# With a smaller share of distinct values, a column's IDs repeat enough to be groups.
UNIQUE_IDS = 0.975
UNIQUE_NAMES = 0.9


def is_id_name(name: str) -> bool:
    return bool(ID.fullmatch(spaced_name(name)))


def guess_unique_id(column: Column, values: Values, unnamed: bool) -> Guess | None:
    """Find a column of unique IDs, from which a model could only memorise its training rows."""
    present, named = len(values) - column.missing, is_id_name(column.name)
    if column.type == "categorical":
        assert isinstance(values, Coded)
        unique = len(values.keys) > max(present * (UNIQUE_IDS if named else UNIQUE_NAMES), 5)
        keeps = "dataset.categorical"
    elif column.type == "numeric" and present >= MIN_ROWS and could_be_codes(values):
        if not (named or unnamed or _is_counter_name(column.name)):
            return None
        numbers = np.asarray(values)
        distinct = np.unique(numbers[~np.isnan(numbers)])
        counts = named or unnamed or np.ptp(distinct) < present / UNIQUE_NAMES
        unique = bool(counts) and len(distinct) > present * UNIQUE_IDS
        keeps = "dataset.numeric"
    else:
        return None
    reason = "ignored as an ID, a name or a row number"
    return Guess("dataset.ignore", [column.name], reason, keeps, column.name) if unique else None


def guess_codes(column: Column, values: Values) -> Guess | None:
    """Find whole numbers that are codes, and so categories: shop 17 is not more than shop 16."""
    if column.type != "numeric" or column.units or column.truths:
        return None
    numbers, named = np.asarray(values), is_id_name(column.name)
    if named or CODE.fullmatch(spaced_name(column.name)):
        reason = "read as categories, being named as a code"
    elif np.fmin.reduce(numbers) >= EXACT_LIMIT:
        reason = "read as categories, having more digits than a number holds"
    else:
        return None
    recurs = named or 2 * len(np.unique(numbers)) <= len(numbers)
    if not recurs or not could_be_codes(numbers):
        return None
    return Guess("dataset.categorical", [column.name], reason, "dataset.numeric", column.name)


def _is_counter_name(name: str) -> bool:
    return bool(COUNTER.fullmatch(spaced_name(name))) and not name.isdecimal()
