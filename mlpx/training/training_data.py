"""A run's rows once they are split and encoded, with what its folder stores about them."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mlpx.config.guess import GuessRecord
from mlpx.config.schema import Config
from mlpx.config.settings import values_of
from mlpx.config.stages import Stage
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.split.split import Split
from mlpx.runs.records import DataRecord
from mlpx.tasks import Task


@dataclass(frozen=True)
class Prepared:
    """All of a run's data, ready to train on. Cross-fitted parts are copies of training rows."""

    encoder: Encoder
    task: Task
    train: Encoded
    validation: Encoded
    test: Encoded
    numbers_as_new: np.ndarray  # Of `train`, as `evaluate` would encode them. Text differs.
    split: Split
    test_units: tuple[np.ndarray | None, np.ndarray | None]  # The test rows' groups, and times.
    on_disk: bool
    record: DataRecord
    guesses: list[GuessRecord]
    split_arrays: dict[str, np.ndarray]
    summary_json: str
    learnt_before: Learnt  # By the run that this one starts from.
    # Until a fine-tuned run has a checkpoint: the earlier fold that each fold starts from,
    start_folds: list[int] | None = None
    keeps_head: bool = False  # and whether it keeps the earlier output layer.

    @cached_property
    def encoder_json(self) -> str:
        stored = self.encoder.to_json() | {"targets": self.task.to_json()}
        return json.dumps(stored, allow_nan=False)

    @property
    def rows(self) -> dict[str, int]:
        parts = {
            "train": self.train,
            "validation": self.validation.take(self.split.ranked),
            "test": self.test,
        }
        return {name: len(part.places) for name, part in parts.items()}

    def fold_positions(self) -> list[np.ndarray]:
        """For each fold, where in `train` its training rows are."""
        return [self.split.subset.searchsorted(fold.train) for fold in self.split.folds]

    @cached_property
    def fold_mean_weights(self) -> np.ndarray | None:
        if (weights := self.train.sample_weights) is None:
            return None
        return np.array([weights[own].mean() for own in self.fold_positions()])

    @property
    def test_by_fold(self) -> list[Encoded]:
        """The test rows of each fold in `folds.tested`."""
        ends = accumulate((len(self.split.folds[f].held) for f in self.split.tested), initial=0)
        return [self.test.take(slice(*pair)) for pair in pairwise(ends)]

    @property
    def _weighty(self) -> np.ndarray | slice:
        """Rows of weight 0 are not learnt."""
        return slice(None) if self.train.weights is None else self.train.weights > 0

    @cached_property
    def learnt(self) -> Learnt:
        rows = self.numbers_as_new, self.train.codes, self.train.places
        return self.learnt_before.adding(*(each[self._weighty] for each in rows))

    @property
    def learnt_rows(self) -> int:
        before = self.learnt_before
        return len(before) + int((~before.in_file[self.train.places[self._weighty]]).sum())


def prepared_key(config: Config) -> str:
    """Equal for configs that prepare the same arrays."""
    return values_of(config, Stage.PREPARING)
