"""Small statistical helpers for examining a table's structure."""

import math
import re
from dataclasses import replace

import numpy as np

from mlpx.data.rows import Coded, Rows, Values, is_blank

SAMPLE_ROWS = 20_000
MAX_CLASSES = 8  # Only the most common classes are examined.


def sample_rows(count: int) -> np.ndarray:
    """Return sorted row numbers: all of a small table, or a fixed random sample of a large one.

    The sample grows as the square root of the rows, so that it still holds pairs of related rows.
    """
    size = max(SAMPLE_ROWS, 20 * math.isqrt(count))
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def labelled_among(rows: Rows, sample: np.ndarray) -> np.ndarray:
    return sample[replace(rows, targets=[target[sample] for target in rows.targets]).labelled()]


def as_numbers(values: Values) -> np.ndarray:
    """Convert categories to their codes, with NaN for missing."""
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Coded) else values


def could_be_codes(values: Values) -> bool:
    return isinstance(values, Coded) or not (values > np.floor(values)).any()


def dense_codes(values: np.ndarray) -> np.ndarray:
    """Return each value's index among the distinct values. NaNs share the last index."""
    return np.unique(values, return_inverse=True)[1]


def ranks(values: np.ndarray) -> np.ndarray:
    """Rank the values. Ties share their mean rank."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[positions]


def outcomes(rows: Rows, sample: np.ndarray) -> np.ndarray:
    """Return the targets as centred ranks, or an indicator for each class. A blank gives 0."""
    columns = []
    known: list[np.ndarray] = []
    for target in rows.targets[:MAX_CLASSES]:
        if isinstance(values := target[sample], Coded):
            counts = np.bincount(values.codes[values.codes >= 0], minlength=1)
            commonest = np.argsort(-counts, kind="stable")[:MAX_CLASSES]
            columns += [values.codes == code for code in commonest]
        else:
            columns.append(ranks(values) / len(sample))
        known += [~is_blank(values)] * (len(columns) - len(known))
    matrix, mask = np.column_stack(columns).astype(np.float64), np.column_stack(known)
    return (matrix - (matrix * mask).sum(0) / mask.sum(0).clip(1)) * mask


def group_means(codes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the column means of each group. `codes` number the groups without gaps."""
    sums = np.column_stack([np.bincount(codes, column) for column in matrix.T])
    return sums / np.bincount(codes)[:, None]


def spaced_name(name: str) -> str:
    """Split a name into words: "patientID", "Patient id" and "patient_id" give "patient id"."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
