"""Finds overlap: rows that are given for scoring although they are also training rows.

Rows of coarse features repeat naturally. New rows match a training row about as often as training
rows match each other, so that rate is the baseline, unless the training rows hold duplicates.
"""

from collections.abc import Mapping

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.hashing import is_among, matrix_hashes, named_columns, row_hashes, table_hashes
from mlpx.data.rows import Coded, Rows, Values
from mlpx.data.split.duplicates import beyond_chance
from mlpx.data.statistics import sample_rows
from mlpx.errors import UsageError, counted

MIN_OVERLAP_SHARE = 0.5
MIN_Z_SCORE = 3.5  # In standard errors.
GLANCE_COLUMNS = 32


def check_overlap(dataset: Dataset) -> None:
    """Refuse validation or test rows that are wholly or largely the training rows."""
    for part, held in (("validation", dataset.validation), ("test", dataset.test)):
        if held is not None and (seen := _overlap(dataset.rows, held)):
            raise UsageError(
                f"the {part} rows overlap the training rows: {seen:,} of "
                f"{counted(held.count, 'row')} are also in {dataset.name}.",
                f"Their scores would be too good. Give dataset.{part}_path other rows, or drop it.",
            )


def matches_beyond_chance(
    known: np.ndarray, hashes: np.ndarray, numbers: np.ndarray, codes: np.ndarray
) -> bool:
    """Return whether more of these `hashes` are among the sorted `known` than chance explains."""
    if not len(known) or not (matched := is_among(hashes, known)).any():
        return False
    if np.array_equal(np.sort(hashes), known) or _excess(matched, known):
        return True
    columns = {str(n): values for n, values in enumerate([*numbers.T, *codes.T])}
    return _are_duplicates(columns, hashes, matched, len(known))


def _overlap(train: Rows, held: Rows) -> int:
    """Count the held-out rows that are training rows, or 0 if they match only by chance."""
    if not held.count or not _may_overlap(train, held):
        return 0
    held = _in_terms_of(train, held)
    known, hashes = row_hashes(train), row_hashes(held)
    same_file = len(known) == len(hashes) and np.mean(known == hashes) > 0.99
    known.sort()
    matched = is_among(hashes, known)
    if matched.mean() < MIN_OVERLAP_SHARE:
        return 0
    if isinstance(held.features, dict):
        columns = named_columns(held)
    else:
        flat = held.features.reshape(held.count, -1)
        columns = {str(n): values for n, values in enumerate([*flat.T, *held.targets])}
    overlaps = (
        same_file
        or _excess(matched, known) >= MIN_OVERLAP_SHARE
        or _are_duplicates(columns, hashes, matched, train.count)
    )
    return int(matched.sum()) if overlaps else 0


def _may_overlap(train: Rows, held: Rows) -> bool:
    """Compare a few columns, which clears most files at a fraction of the cost."""
    if isinstance(train.features, dict) and isinstance(held.features, dict):
        names = [n for n, v in train.features.items() if not isinstance(v, Coded)][:4]
        if not names:
            return True
        known, hashes = (
            table_hashes({name: features[name] for name in names})
            for features in (train.features, held.features)
        )
    else:
        arrays = [np.asarray(rows.features).reshape(rows.count, -1) for rows in (train, held)]
        if arrays[0].shape[1] != arrays[1].shape[1]:
            return False
        start = max(arrays[0].shape[1] - GLANCE_COLUMNS, 0) // 2  # Images are blank at their edges.
        glimpses = [array[:, start : start + GLANCE_COLUMNS] for array in arrays]
        dtype = np.result_type(*glimpses)
        known, hashes = (matrix_hashes(each.astype(dtype, copy=False)) for each in glimpses)
    return bool(is_among(np.sort(hashes), np.sort(known)).mean() >= MIN_OVERLAP_SHARE)


def _in_terms_of(train: Rows, held: Rows) -> Rows:
    """Convert held-out rows to the training file's category codes, or to its dtype."""

    def recoded(like: Values, values: Values) -> Values:
        if not isinstance(like, Coded) or not isinstance(values, Coded):
            return values
        positions = {key: n for n, key in enumerate(like.keys)}
        codes = [positions.get(key, len(positions) + n) for n, key in enumerate(values.keys)]
        return Coded(np.array([*codes, -1])[values.codes], like.keys)

    features = held.features
    if isinstance(train.features, dict) and isinstance(features, dict):
        features = {name: recoded(like, features[name]) for name, like in train.features.items()}
    elif isinstance(train.features, np.ndarray) and isinstance(features, np.ndarray):
        features = features.astype(train.features.dtype, copy=False)
    return Rows(held.count, features, list(map(recoded, train.targets, held.targets)))


def _excess(matched: np.ndarray, known: np.ndarray) -> float:
    """Return the share of matches beyond the natural rate, or 0 if that is not significant."""
    repeat = known[1:] == known[:-1]
    repeated = np.count_nonzero(np.append(repeat, False) | np.append(False, repeat))
    natural = (repeated + 1) / (len(known) + 2)
    error = np.sqrt(natural * (1 - natural) * (1 / len(matched) + 2 / len(known)))
    above = matched.mean() - natural
    return float(above / (1 - natural)) if above > MIN_Z_SCORE * error else 0.0


def _are_duplicates(
    columns: Mapping[str, Values], hashes: np.ndarray, matched: np.ndarray, population: int
) -> bool:
    """Return whether the matched rows are too unusual to match by chance."""
    sample = sample_rows(len(hashes))
    distinct = sample[np.unique(hashes[sample], return_index=True)[1]]
    return beyond_chance(columns, distinct, matched[distinct], population)
