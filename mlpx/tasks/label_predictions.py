"""Answers for several yes/no labels. A metric is the mean of each label's, as a binary task."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpx.tasks.metrics import METRICS, Answers, PerDraw

OVER_ALL_LABELS = ("exact_match", "micro_f1")


@dataclass(frozen=True)
class LabelAnswers(Answers):
    """Each array has a column for each label. A truth of -1 is a blank, which counts nowhere.

    `costs` are those of missing each label. A false alarm costs 1.
    """

    @cached_property
    def by_label(self) -> list[Answers]:
        return [self._label(place) for place in range(self.truth.shape[1])]

    def _label(self, place: int) -> Answers:
        known = self.truth[:, place] >= 0
        chances = self.probabilities[known, place].astype(np.float64)
        return Answers(
            self.truth[known, place],
            self.predicted[known, place],
            np.column_stack([1 - chances, chances]),
            positive=1,
            resamples=self.draws[:, known],
            costs=[1.0, self.costs[place]] if self.costs else None,
        )

    def measure(self, metric: str) -> PerDraw:
        if metric in OVER_ALL_LABELS:
            return METRICS[metric].formula(self)
        if metric == "cost":
            missed, false = (self.truth == 1) * self.costs, self.truth == 0
            return self.mean(np.where(self.predicted, false, missed).sum(1))
        each = np.array([label.measure(metric) for label in self.by_label])
        if metric in ("precision", "recall"):  # As for classes: 0 if the label occurs at all.
            occurs = np.isfinite([label.measure("f1") for label in self.by_label])
            each = np.where(occurs, np.nan_to_num(each), np.nan)
        return np.nansum(each, 0) / np.isfinite(each).sum(0)
