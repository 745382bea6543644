"""A run's split: its training, validation and test rows, and its cross-validation folds."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.rows import Rows


class Fold(NamedTuple):
    """Row numbers in the main file, ascending."""

    train: np.ndarray
    held: np.ndarray  # Held out from this fold's networks.


@dataclass(frozen=True)
class Split:
    """Row numbers, from 0. A part that has its own file is numbered in that file.

    Each variant of a model is trained once for each fold. Without cross-validation there is one
    fold, which holds out nothing. With it, the folds' held-out rows may serve as the validation
    rows, as the test rows, or as both.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    subset: np.ndarray  # The rows of `train` that dataset.train_rows keeps; by default all.
    folds: list[Fold]
    final_folds: list[int]  # The folds whose networks make up the final model.
    validates: bool = False  # Whether the folds' held-out rows are the validation rows.
    tested: tuple[int, ...] = ()  # The folds whose held-out rows are the test rows.

    @cached_property
    def held(self) -> np.ndarray:
        """The held-out rows of each fold in turn."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def spans(self) -> list[slice]:
        """Each fold's slice of `held`."""
        ends = accumulate((len(fold.held) for fold in self.folds), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def held_for_test(self) -> np.ndarray:
        return np.concatenate([self.folds[fold].held for fold in self.tested])

    @property
    def trains_on_test(self) -> bool:
        """Whether the test rows are folds of the final model, whose other folds train on them."""
        return bool(self.tested) and set(self.tested) <= set(self.final_folds)

    @property
    def nested(self) -> tuple[int, ...]:
        """The folds that both validate and test, and so are scored by nested cross-validation."""
        return self.tested if self.validates else ()

    @property
    def ranked(self) -> slice:
        """The validation rows before the first test fold, or all if there are none."""
        return slice(self.spans[self.nested[0]].start or None if self.nested else None)

    @property
    def ranking_view(self) -> int:
        """The early-stopping view to report: 1 if one fold is kept for the test, else 0."""
        return int(len(self.nested) == 1)

    @property
    def epoch_rows(self) -> int:
        """The rows in an epoch. Smaller folds repeat some, to share one compiled program."""
        return max(len(fold.train) for fold in self.folds)

    @property
    def variance_factor(self) -> float:
        """How much more a test score varies than its rows show, since the folds train on them.

        This is the correction of Nadeau and Bengio (2003) for cross-validation.
        """
        if not self.trains_on_test:
            return 1.0
        held = len(self.held_for_test)
        return 1 + held / (len(self.train) - held / len(self.tested))

    @property
    def fingerprint(self) -> str:
        """A SHA-256 that is equal for splits that validate and test on the same rows."""
        validation = self.held if self.validates else self.validation
        test = self.held_for_test if self.tested else self.test
        rows = np.concatenate([np.sort(validation), [-1], np.sort(test)])
        return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()

    def to_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """Store each set of rows as a bitmap over its file."""
        sets = {"train": self.train, "subset": self.subset}
        for number, fold in enumerate(self.folds):
            sets |= {f"folds/{number}/{name}": rows for name, rows in fold._asdict().items()}
        return {name: _packed(rows, dataset.rows) for name, rows in sets.items()} | {
            "validation": _packed(self.validation, dataset.rows_of("validation")),
            "test": _packed(self.test, dataset.rows_of("test")),
            "folds/count": np.array(len(self.folds)),
            "folds/delivered": np.array(self.final_folds, int),
            "folds/tested": np.array(self.tested, int),
            "folds/validate": np.array(self.validates),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Split":
        def rows(name: str) -> np.ndarray:
            return np.flatnonzero(np.unpackbits(arrays[name]))

        folds = range(int(arrays["folds/count"]))
        return cls(
            train=rows("train"),
            validation=rows("validation"),
            test=rows("test"),
            subset=rows("subset"),
            folds=[Fold(rows(f"folds/{n}/train"), rows(f"folds/{n}/held")) for n in folds],
            final_folds=arrays["folds/delivered"].tolist(),
            validates=bool(arrays["folds/validate"]),
            tested=tuple(arrays["folds/tested"].tolist()),
        )


def _packed(index: np.ndarray, rows: Rows) -> np.ndarray:
    flags = np.zeros(rows.count, bool)
    flags[index] = True
    return np.packbits(flags)
