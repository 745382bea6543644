"""The small statistics by which a table's structure is judged."""

import math
import re
from dataclasses import replace

import numpy as np

from mlpx.data.rows import Coded, Rows, Values

SAMPLE_ROWS = 20_000
MOST_CLASSES = 8  # Only the commonest classes are looked at.


def sample_rows(count: int) -> np.ndarray:
    """Rising row numbers: all of a small table, and a fixed random few of a large one.

    The sample grows as the root of the table, so that it goes on holding pairs of related rows.
    """
    size = max(SAMPLE_ROWS, 20 * math.isqrt(count))
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def labelled_among(rows: Rows, sample: np.ndarray) -> np.ndarray:
    return sample[replace(rows, targets=[target[sample] for target in rows.targets]).labelled()]


def as_numbers(values: Values) -> np.ndarray:
    """Categories by their codes. A blank is NaN."""
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Coded) else values


def could_be_codes(values: Values) -> bool:
    return isinstance(values, Coded) or not (values % 1 > 0).any()


def dense_codes(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones. NaNs share the last."""
    return np.unique(values, return_inverse=True)[1]


def ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the middle of their places."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


def outcomes(rows: Rows, sample: np.ndarray) -> np.ndarray:
    """The targets as centred columns that no outlier sways: ranks, or a flag for each class."""
    columns = []
    for target in rows.targets[:MOST_CLASSES]:
        if isinstance(values := target[sample], Coded):
            counts = np.bincount(values.codes[values.codes >= 0], minlength=1)
            commonest = np.argsort(-counts, kind="stable")[:MOST_CLASSES]
            columns += [values.codes == code for code in commonest]
        else:
            columns.append(ranks(values) / len(sample))
    matrix = np.column_stack(columns).astype(np.float64)
    return matrix - matrix.mean(0)


def group_means(codes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A row for each of the dense `codes`."""
    sums = np.column_stack([np.bincount(codes, column) for column in matrix.T])
    return sums / np.bincount(codes)[:, None]


def spaced_name(name: str) -> str:
    """The words of a name: "patientID", "Patient id" and "patient_id" all give "patient id"."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
