"""64-bit hashes of rows that are the same on every machine. Run folders depend on their values."""

import zlib
from collections.abc import Mapping

import numpy as np

from mlpx.data.rows import Coded, Rows, Values

BLOCK_CELLS = 2**17


def named_columns(rows: Rows) -> dict[str, Values]:
    """Return a table's features and targets, under names that cannot clash."""
    features = {f"feature {name}": values for name, values in rows.columns.items()}
    return features | {f"target {n}": values for n, values in enumerate(rows.targets)}


def cell_hashes(values: Values, name: str = "") -> np.ndarray:
    """Hash each cell with its column's name. All missing values have the same hash."""
    numbers = (values.codes if isinstance(values, Coded) else values).astype(np.float64)
    numbers += 0.0  # Turns -0.0 into 0.0.
    numbers[np.isnan(numbers)] = np.inf
    return mixed(numbers.view(np.uint64) ^ mixed(np.array([zlib.crc32(name.encode())], "u8")))


def table_hashes(columns: Mapping[str, Values]) -> np.ndarray:
    """Sum each row's cell hashes, so that the order of the columns does not matter."""
    total = np.zeros(len(next(iter(columns.values()))), np.uint64)
    for start in range(0, len(total), BLOCK_CELLS):
        block = slice(start, start + BLOCK_CELLS)
        for name, values in columns.items():
            total[block] += cell_hashes(values[block], name)
    return total


def matrix_hashes(*matrices: np.ndarray) -> np.ndarray:
    """Hash each row of arrays that are side by side. This is quick on wide rows."""
    total = np.zeros(len(matrices[0]), np.uint64)
    for matrix in filter(np.size, matrices):
        step = 1 + BLOCK_CELLS // matrix[0].size
        for start in range(0, len(matrix), step):
            words = _words(matrix[start : start + step])
            factors = mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64))
            total[start : start + step] += np.einsum("ij,j->i", words, factors)
        total = mixed(total)
    return total


def row_hashes(rows: Rows) -> np.ndarray:
    """Hash each row's features and targets."""
    if isinstance(rows.features, dict):
        return table_hashes(named_columns(rows))
    targets = {str(n): values for n, values in enumerate(rows.targets)}
    return matrix_hashes(rows.features) + table_hashes(targets)


def is_among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Like `np.isin`, for a second array that is sorted and not empty."""
    return ordered[ordered.searchsorted(hashes).clip(max=len(ordered) - 1)] == hashes


def _words(block: np.ndarray) -> np.ndarray:
    """View each row as 32-bit words: four bytes to a word, or two words to a number."""
    block = block.reshape(len(block), -1)
    if block.dtype == np.uint8:
        block = np.pad(block, ((0, 0), (0, -block.shape[1] % 4)))
    else:
        block = block.astype("<f8") + 0.0
    return np.ascontiguousarray(block).view("<u4").astype(np.uint64)


def mixed(words: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser, by which each input bit flips about half of the output bits."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
