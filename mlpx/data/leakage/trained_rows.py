"""Records which rows a model has trained on, so that later scores can exclude them."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.data.hashing import is_among, matrix_hashes
from mlpx.data.leakage.overlap import matches_beyond_chance
from mlpx.data.privacy import key_name, keyed

PROBES = 1000


@dataclass(frozen=True)
class TrainedRows:
    """The rows that a run has trained on, including those of the runs that it started from.

    The hashes cover only the encoded features, since a later run may have other targets. They are
    keyed with the user's secret, so they are useless on another machine.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Sorted.
    # A flag for each row of the main file.
    in_file: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    # The positions and the hashes of a few rows, which show whether the file has been reordered.
    probes: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.uint64))
    unknown: int = 0  # The number of further trained rows, which have no hash under this key.

    def __len__(self) -> int:
        return len(self.hashes) + self.unknown

    @property
    def needs_hashing(self) -> bool:
        return bool(self.in_file.any()) and not len(self.hashes)

    def adding(
        self, numbers: np.ndarray, codes: np.ndarray, positions: np.ndarray
    ) -> "TrainedRows":
        """Return a copy that includes these rows of the run's main file."""
        in_file, unknown = self.in_file.copy(), self.unknown
        if self.needs_hashing:
            in_file, unknown = np.zeros_like(in_file), max(unknown - int(in_file.sum()), 0)
        hashes, some = _hashes(numbers, codes), slice(None, None, 1 + len(positions) // PROBES)
        known = np.sort(np.append(self.hashes, hashes[~in_file[positions]]))
        in_file[positions] = True
        return TrainedRows(
            known, in_file, np.stack([positions[some].astype("u8"), hashes[some]]), unknown
        )

    def describes(self, numbers: np.ndarray, codes: np.ndarray) -> bool:
        """Return whether these are the rows of the run's main file, in the same order."""
        if len(numbers) != len(self.in_file) or not len(self.hashes):
            return False
        hashes, (positions, expected) = _hashes(numbers, codes), self.probes
        in_place = np.array_equal(hashes[positions], expected)
        return in_place and bool(is_among(hashes[self.in_file], self.hashes).all())

    def recognise(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Flag the trained rows in any file. Rows that match only by chance are not flagged."""
        hashes = _hashes(numbers, codes)
        if not matches_beyond_chance(self.hashes, hashes, numbers, codes):
            return np.zeros(len(numbers), bool)
        copies = self.hashes.searchsorted(hashes, "right") - self.hashes.searchsorted(hashes)
        # A row that was trained on k > 1 times flags its first k matches; otherwise it flags all.
        order, earlier_equals = np.argsort(hashes, kind="stable"), np.empty(len(hashes), int)
        earlier_equals[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
        return (copies == 1) | (earlier_equals < copies)

    def to_arrays(self) -> dict[str, np.ndarray]:
        flags = {"in_file": np.packbits(self.in_file), "file_rows": np.array(len(self.in_file))}
        hashes = {"hashes": self.hashes, "probes": self.probes, "key_name": key_name()}
        return {**hashes, **flags, "unknown": np.array(self.unknown)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "TrainedRows":
        in_file = np.unpackbits(arrays["in_file"], count=int(arrays["file_rows"])).astype(bool)
        stored = cls(arrays["hashes"], in_file, arrays["probes"], int(arrays["unknown"]))
        if np.array_equal(arrays["key_name"], key_name()):
            return stored
        return replace(cls(), in_file=in_file, unknown=len(stored))


def _hashes(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return keyed(matrix_hashes(numbers, codes))
