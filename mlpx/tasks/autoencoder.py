"""Reconstructing the inputs. It needs no target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mlpx.config.guess import Guess
from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import Rows, Values, scaled_pixels
from mlpx.errors import UsageError, counted, listed, quoted
from mlpx.records import RunRecord, TargetRecord
from mlpx.tasks.base import Outputs, PerRow, Targets, Truth
from mlpx.tasks.metrics import Predictions
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression
from mlpx.warnings import MlpxWarning, ScoreWarning


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoencoder(Regression):
    """A regression whose targets are the numeric inputs, scaled as the encoder scales them."""

    name = "autoencoder"
    target_type = "none"
    output_layers = ("identity",)
    settings = ("huber_delta",)
    metrics = ("rmse", "mae")
    headline_metrics = metrics
    charts = ()
    has_conformal_intervals = False

    positions: list[int] = field(default_factory=list)  # Of the reconstructed inputs.
    left_out: list[str] = field(default_factory=list)  # The columns that are only inputs.

    @classmethod
    def suits(cls, profile: TargetProfile) -> bool:
        return False

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray, config: TaskConfig) -> Self:
        cls._check_settings(vars(config))
        if (
            config.output not in (None, "identity")
            or config.loss == "poisson"
            or config.non_negative
        ):
            raise UsageError(
                "an autoencoder has plain outputs, and the loss mse, mae, huber or your own."
            )
        if texts := [column.name for column in dataset.features if column.type == "text"]:
            raise UsageError(
                f"{quoted(texts[0])} is text, which cannot be encoded without a target.",
                "Name it in dataset.ignore.",
            )
        return cls(config=config, names=[], output="identity")

    def with_encoder(self, encoder: Encoder) -> Self:
        if not (inputs := encoder.numeric_inputs):
            raise UsageError(
                "task=autoencoder reconstructs numeric columns, and the data has none."
            )
        positions, scales = zip(*inputs.values(), strict=True)
        return replace(
            self,
            names=list(inputs),
            positions=list(positions),
            centre=[scale.centre for scale in scales],
            unit=[scale.factor and 1 / scale.factor for scale in scales],
            left_out=[name for name in encoder.column_names if name not in inputs],
        )

    def guesses(self, columns: list[Values]) -> list[Guess]:
        return []

    def _truth_and_targets(
        self, rows: Rows, index: np.ndarray, numbers: np.ndarray
    ) -> tuple[Truth, Targets]:
        whole = self.positions == list(range(numbers.shape[1]))
        targets = numbers if whole else numbers[:, self.positions]
        if targets.dtype == np.uint8:
            return targets, targets
        unit, centre = np.array([self.unit, self.centre], np.float32)
        return targets * unit + centre, targets

    def loss(self, outputs: Outputs, targets: Targets) -> PerRow:
        return super().loss(outputs, scaled_pixels(targets))

    def metric_terms(self, outputs: Outputs, targets: Targets) -> Any:
        return super().metric_terms(outputs, scaled_pixels(targets))

    def constant_predictions(self, truth: Truth, weights: PerRow) -> Predictions:
        """Use the scored rows' own mean, as the run stores no other."""
        return Predictions(truth, np.broadcast_to(np.average(truth, 0, weights), truth.shape))

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], record: RunRecord) -> Predictions:
        """A run stores only which rows it held out, since their targets are the rows themselves."""
        return Predictions(nothing := np.empty((len(arrays["row"]), 0)), nothing)

    @classmethod
    def describe(cls, target: TargetRecord) -> str:
        return f"reconstructs {counted(len(target['names']), 'number')}"

    def setting_warnings(self, validation_rows: int) -> list[MlpxWarning]:
        if not (names := listed(map(quoted, self.left_out))):
            return []
        return [ScoreWarning(f"only numeric columns are reconstructed, and not {names}.")]
