"""Which rows a model has learnt, so that a run that starts from it never scores on them."""

from dataclasses import dataclass, field

import numpy as np

from mlpx.data.encoder import Encoded
from mlpx.data.hashing import is_among, matrix_hashes
from mlpx.data.overlap import count_seen

PROBES = 1000

# How an earlier run limits a split. For "train" (the main file), "validation" and "test": the
# places of rows that must not be held out. For "folds": the fold that holds each row, or -1.
Barred = dict[str, np.ndarray]


@dataclass(frozen=True)
class Learnt:
    """The rows that a run has learnt, with those of the runs that it started from.

    The hashes are of encoded features alone, for a later run may have other targets.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Sorted.
    in_file: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # A flag for each row.
    barred: Barred = field(default_factory=dict)
    # A few rows' places in the file, above their hashes. These show whether its order has changed.
    probes: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.uint64))

    def adding(self, rows: Encoded) -> "Learnt":
        """With these rows of the run's main file. Those of weight 0 are not learnt."""
        new, hashes = ~self.in_file[rows.places], matrix_hashes(rows.numbers, rows.codes)
        if rows.weights is not None:
            new &= rows.weights > 0
        in_file = self.in_file.copy()
        in_file[rows.places[new]] = True
        some = slice(None, None, 1 + len(hashes) // PROBES)
        probes = np.stack([rows.places[some].astype(np.uint64), hashes[some]])
        return Learnt(np.sort(np.append(self.hashes, hashes[new])), in_file, self.barred, probes)

    def describes(self, numbers: np.ndarray, codes: np.ndarray) -> bool:
        """Whether these are the rows of the run's main file, each in its place."""
        if len(numbers) != len(self.in_file):
            return False
        hashes, (places, expected) = matrix_hashes(numbers, codes), self.probes
        in_place = np.array_equal(hashes[places], expected)
        return in_place and bool(is_among(hashes[self.in_file], self.hashes).all())

    def recognise(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Flag the learnt rows among those of any file. Coarse rows match by chance, and pass."""
        if not count_seen(self.hashes, numbers, codes, np.empty((len(numbers), 0))):
            return np.zeros(len(numbers), bool)
        hashes = matrix_hashes(numbers, codes)
        copies = self.hashes.searchsorted(hashes, "right") - self.hashes.searchsorted(hashes)
        # A common row that was learnt five times accounts for its first five equals, and no more.
        order, earlier_equals = np.argsort(hashes, kind="stable"), np.empty(len(hashes), int)
        earlier_equals[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
        return (copies == 1) | (earlier_equals < copies)

    def to_arrays(self) -> dict[str, np.ndarray]:
        flags = {"in_file": np.packbits(self.in_file), "file_rows": np.array(len(self.in_file))}
        barred = {f"barred/{part}": places for part, places in self.barred.items()}
        return {"hashes": self.hashes, "probes": self.probes, **flags, **barred}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Learnt":
        in_file = np.unpackbits(arrays["in_file"], count=int(arrays["file_rows"])).astype(bool)
        barred = {k.removeprefix("barred/"): v for k, v in arrays.items() if "barred/" in k}
        return cls(arrays["hashes"], in_file, barred, arrays["probes"])
