"""From a classifier's log-probabilities to calibrated probabilities and to classes."""

from dataclasses import dataclass, replace

import numpy as np

from mlpx.learn.metrics import hits_by_threshold

CALIBRATION_ROWS = 100_000


@dataclass(frozen=True)
class Decision:
    positive: int | None = None  # For two classes, with the threshold on its probability.
    threshold: float | None = None
    class_weights: list[float] | None = None
    sharpness: float = 1.0  # One over the temperature.
    unweighting: float = 0.0  # How much of the class weights' pull is taken back.

    def probabilities(self, estimates: np.ndarray) -> np.ndarray:
        return _softmax(self.sharpness * estimates - self.unweighting * self.log_weights)

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        if self.positive is None:
            return (probabilities * self.choice_weights).argmax(1)
        chosen = probabilities[:, self.positive] >= self.threshold
        return np.where(chosen, self.positive, 1 - self.positive)

    def calibrated(self, estimates: np.ndarray, truth: np.ndarray) -> "Decision":
        """Fit the sharpness and the unweighting to held-out rows, by Newton's method.

        A weak pull towards 1 for both keeps a few easy rows from driving them to extremes.
        """
        known = np.flatnonzero(truth >= 0)
        known = known[:: 1 + len(known) // CALIBRATION_ROWS]
        terms = np.stack(np.broadcast_arrays(estimates[known], -self.log_weights))
        true_terms = terms[:, np.arange(len(known)), truth[known]].sum(1)
        fit = np.ones(2)
        for _ in range(30 if len(known) else 0):
            chances = _softmax(np.tensordot(fit, terms, 1))
            means = (terms * chances).sum(2)
            curvature = np.einsum("arc,brc->ab", terms * chances, terms) - means @ means.T
            step = np.linalg.solve(curvature + np.eye(2), means.sum(1) - true_terms + fit - 1)
            fit = np.clip(fit - step, fit / 2, fit * 2)
            if abs(step).max() < 1e-6:
                break
        return replace(self, sharpness=float(fit[0]), unweighting=float(fit[1]))

    def with_weighted_threshold(self) -> "Decision":
        """The threshold at which calibrated probabilities minimise the weighted errors."""
        if self.positive is None or not self.class_weights:
            return self
        return replace(
            self, threshold=self.class_weights[1 - self.positive] / sum(self.class_weights)
        )

    def with_best_threshold(self, estimates: np.ndarray, truth: np.ndarray) -> "Decision":
        """The threshold with the best F1, halfway to the next probability down."""
        chances = self.probabilities(estimates)[:, self.positive]
        levels, true, false = hits_by_threshold(truth == self.positive, chances)
        if not true[-1]:
            return self
        best = np.argmax(true / (true + false + true[-1]))
        return replace(self, threshold=float(np.append(levels, 0)[best : best + 2].mean()))

    @property
    def choice_weights(self) -> np.ndarray:
        """What calibration took out of the probabilities still guides the choice of a class."""
        return np.array(self.class_weights if self.class_weights and self.unweighting else 1.0)

    @property
    def log_weights(self) -> np.ndarray:
        return np.log(self.class_weights) if self.class_weights else np.zeros(1)


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
