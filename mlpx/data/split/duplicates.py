"""Tells duplicated rows from rows that are equal by chance, as coarse rows often are."""

from collections.abc import Mapping

import numpy as np

from mlpx.data.hashing import cell_hashes, named_columns, row_hashes
from mlpx.data.rows import Rows, Values
from mlpx.data.statistics import dense_codes, sample_rows

MIN_DUPLICATE_SHARE = 0.03  # A smaller share of duplicates hardly moves a score.
MIN_DUPLICATES = 5
MIN_DISTINCT = 20  # Fewer rows do not show how common their values are.
CHANCE = 0.02  # A row that expects fewer equal rows than this does not repeat by chance.
UNEXPLAINED_SHARE = 2 / 3
LARGEST_SET = 0.1  # A row that fills more of the table than this is a common case, not a duplicate.


def has_duplicates(rows: Rows) -> bool:
    """Return whether enough rows are duplicated, beyond chance, to move a score."""
    columns, sample = named_columns(rows), sample_rows(rows.count)
    hashes = _hashes_of(columns, sample)
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    repeats = len(sample) - len(firsts)
    # A sample shows a duplicate only if it holds the original too.
    if repeats < max(MIN_DUPLICATES, MIN_DUPLICATE_SHARE * len(sample) ** 2 / rows.count):
        return False
    return beyond_chance(columns, sample[firsts], counts > 1, rows.count)


def duplicate_codes(rows: Rows) -> np.ndarray:
    """Return a group code for each row, which its duplicates share."""
    codes = dense_codes(row_hashes(rows))
    common = np.flatnonzero((np.bincount(codes) > max(LARGEST_SET * rows.count, 20))[codes])
    codes[common] = codes.max() + 1 + np.arange(len(common))
    return codes


def beyond_chance(
    columns: Mapping[str, Values], distinct: np.ndarray, repeated: np.ndarray, population: int
) -> bool:
    """Return whether most `repeated` rows are too unusual to repeat by chance.

    Chance explains a repeat in two ways. The row's values are all so common that `population` rows
    would combine them again. Or, where columns depend on each other, the row has near misses that
    differ from it in one coarse column: chance makes those too, and copying does not.
    """
    if len(distinct) < MIN_DISTINCT or not repeated.any():
        return False
    whole_rows = _hashes_of(columns, distinct)
    expected = np.full(np.count_nonzero(repeated), float(population))
    nearly = np.zeros(len(expected), bool)
    for name, values in columns.items():
        cells = cell_hashes(values[distinct], name)
        share = _others_alike(cells, repeated) / len(distinct)
        expected *= np.maximum(share, 1 / len(distinct) ** 2)
        nearly |= _others_alike(whole_rows - cells, repeated) * share > CHANCE
    return bool(np.mean((expected < CHANCE) & ~nearly) >= UNEXPLAINED_SHARE)


def _hashes_of(columns: Mapping[str, Values], rows: np.ndarray) -> np.ndarray:
    total = np.zeros(len(rows), np.uint64)
    for name, values in columns.items():
        total += cell_hashes(values[rows], name)
    return total


def _others_alike(hashes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Count, for each chosen row, the other rows with the same hash."""
    ordered, sought = np.sort(hashes), hashes[chosen]
    return ordered.searchsorted(sought, "right") - ordered.searchsorted(sought) - 1
