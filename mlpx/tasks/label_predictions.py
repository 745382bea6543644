"""Predictions for several yes/no labels. Most metrics are the mean of each label's binary one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpx.tasks.metrics import METRICS, PerDraw, Predictions

OVER_ALL_LABELS = ("exact_match", "micro_f1")


@dataclass(frozen=True)
class LabelPredictions(Predictions):
    """Each array has a column for each label. A truth of -1 is missing, and is not scored.

    `costs` are those of a false negative for each label. A false positive costs 1.
    """

    @cached_property
    def by_label(self) -> list[Predictions]:
        return [self._label(position) for position in range(self.truth.shape[1])]

    def _label(self, position: int) -> Predictions:
        known = self.truth[:, position] >= 0
        probabilities = self.probabilities[known, position].astype(np.float64)
        return Predictions(
            self.truth[known, position],
            self.predicted[known, position],
            np.column_stack([1 - probabilities, probabilities]),
            positive=1,
            resamples=self.draws[:, known],
            costs=[1.0, self.costs[position]] if self.costs else None,
        )

    def measure(self, metric: str) -> PerDraw:
        if metric in OVER_ALL_LABELS:
            return METRICS[metric].formula(self)
        if metric == "cost":
            missed, false = (self.truth == 1) * self.costs, self.truth == 0
            return self.mean(np.where(self.predicted, false, missed).sum(1))
        each = np.array([label.measure(metric) for label in self.by_label])
        # As for classes, an undefined value is 0 if the label occurs.
        if metric in ("precision", "recall"):
            occurs = np.isfinite([label.measure("f1") for label in self.by_label])
            each = np.where(occurs, np.nan_to_num(each), np.nan)
        return np.nansum(each, 0) / np.isfinite(each).sum(0)
