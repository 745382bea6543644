"""Which rows a model has trained on, so that no later score is taken on them unawares."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.data.hashing import is_among, matrix_hashes
from mlpx.data.leakage.overlap import matches_beyond_chance
from mlpx.data.privacy import key_name, keyed

PROBES = 1000


@dataclass(frozen=True)
class Learnt:
    """The rows that a run has trained on, with those of the runs that it started from.

    The hashes are of encoded features alone, for a later run may have other targets. They are keyed
    with the user's secret, so on another machine they are of no use.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Sorted.
    in_file: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # A flag for each row.
    # A few rows' places in the file, above their hashes. These show whether its order has changed.
    probes: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.uint64))
    unknown: int = 0  # Further rows, which have no hash under this key.

    def __len__(self) -> int:
        return len(self.hashes) + self.unknown

    @property
    def needs_hashing(self) -> bool:
        return bool(self.in_file.any()) and not len(self.hashes)

    def adding(self, numbers: np.ndarray, codes: np.ndarray, places: np.ndarray) -> "Learnt":
        """With these rows of the run's main file."""
        in_file, unknown = self.in_file.copy(), self.unknown
        if self.needs_hashing:
            in_file, unknown = np.zeros_like(in_file), max(unknown - int(in_file.sum()), 0)
        hashes, some = _hashes(numbers, codes), slice(None, None, 1 + len(places) // PROBES)
        known = np.sort(np.append(self.hashes, hashes[~in_file[places]]))
        in_file[places] = True
        return Learnt(known, in_file, np.stack([places[some].astype("u8"), hashes[some]]), unknown)

    def describes(self, numbers: np.ndarray, codes: np.ndarray) -> bool:
        """Whether these are the rows of the run's main file, each in its place."""
        if len(numbers) != len(self.in_file) or not len(self.hashes):
            return False
        hashes, (places, expected) = _hashes(numbers, codes), self.probes
        in_place = np.array_equal(hashes[places], expected)
        return in_place and bool(is_among(hashes[self.in_file], self.hashes).all())

    def recognise(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Flag the known rows among those of any file. Coarse rows match by chance, and pass."""
        hashes = _hashes(numbers, codes)
        if not matches_beyond_chance(self.hashes, hashes, numbers, codes):
            return np.zeros(len(numbers), bool)
        copies = self.hashes.searchsorted(hashes, "right") - self.hashes.searchsorted(hashes)
        # A common row that was learnt five times accounts for its first five equals, and no more.
        order, earlier_equals = np.argsort(hashes, kind="stable"), np.empty(len(hashes), int)
        earlier_equals[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
        return (copies == 1) | (earlier_equals < copies)

    def to_arrays(self) -> dict[str, np.ndarray]:
        flags = {"in_file": np.packbits(self.in_file), "file_rows": np.array(len(self.in_file))}
        hashes = {"hashes": self.hashes, "probes": self.probes, "key_name": key_name()}
        return {**hashes, **flags, "unknown": np.array(self.unknown)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Learnt":
        in_file = np.unpackbits(arrays["in_file"], count=int(arrays["file_rows"])).astype(bool)
        stored = cls(arrays["hashes"], in_file, arrays["probes"], int(arrays["unknown"]))
        if np.array_equal(arrays["key_name"], key_name()):
            return stored
        return replace(cls(), in_file=in_file, unknown=len(stored))


def _hashes(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return keyed(matrix_hashes(numbers, codes))
