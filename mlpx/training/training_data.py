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
from mlpx.config.variants import has_cross
from mlpx.data.encoder.base import Encoded, Encoder
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.split.split import Split
from mlpx.records import DataRecord
from mlpx.tasks import Task
from mlpx.tasks.intervals import jackknife_blocks


@dataclass(frozen=True)
class TrainingData:
    """A run's encoded data. In cross-validation, the held-out parts are copies of training rows."""

    encoder: Encoder
    task: Task
    train: Encoded
    validation: Encoded
    test: Encoded
    # The training rows as `evaluate` would encode them. Only text scores differ.
    inference_numbers: np.ndarray
    split: Split
    test_units: tuple[np.ndarray | None, np.ndarray | None]  # The test rows' groups and times.
    on_disk: bool
    record: DataRecord
    guesses: list[GuessRecord]
    split_arrays: dict[str, np.ndarray]
    summary_json: str
    trained_before: TrainedRows  # The rows that the run in `model.init_from` has trained on.
    # For fine-tuning: the earlier run's fold that each fold starts from.
    start_folds: list[int] | None = None
    # For fine-tuning: a SHA-256 of the earlier weights, whose run may later be extended.
    starting_weights: str | None = None
    keeps_head: bool = False  # For fine-tuning: whether the earlier output layer is kept.

    @cached_property
    def test_blocks(self) -> np.ndarray:
        return jackknife_blocks(len(self.test.truth), *self.test_units).astype(np.int8)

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
        return {name: len(part.positions) for name, part in parts.items()}

    def fold_positions(self) -> list[np.ndarray]:
        """Return each fold's training rows, as positions in `train`."""
        found = (self.split.subset.searchsorted(fold.train) for fold in self.split.folds)
        return [positions.astype(np.int32) for positions in found]

    @cached_property
    def fold_mean_weights(self) -> np.ndarray | None:
        if (weights := self.train.sample_weights) is None:
            return None
        return np.array([weights[fold_rows].mean() for fold_rows in self.fold_positions()])

    @property
    def test_by_fold(self) -> list[Encoded]:
        """The test rows of each fold in `split.tested`."""
        ends = accumulate((len(self.split.folds[f].held) for f in self.split.tested), initial=0)
        return [self.test.take(slice(*pair)) for pair in pairwise(ends)]

    @property
    def _weighted_rows(self) -> np.ndarray | slice:
        """Select the rows with a weight above 0. The others are not trained on."""
        return slice(None) if self.train.weights is None else self.train.weights > 0

    @cached_property
    def trained_row_arrays(self) -> dict[str, np.ndarray]:
        rows = self.inference_numbers, self.train.codes, self.train.positions
        return self.trained_before.adding(*(each[self._weighted_rows] for each in rows)).to_arrays()

    @property
    def trained_row_count(self) -> int:
        before = self.trained_before
        return len(before) + int((~before.in_file[self.train.positions[self._weighted_rows]]).sum())


def prepared_key(config: Config) -> str:
    """Return a key that is equal for configs that prepare the same arrays."""
    # The encoder holds the crosses, and any one variant can ask for them.
    return values_of(config, Stage.PREPARING) + str(has_cross(config))
