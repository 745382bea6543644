"""From a classifier's log-probabilities to calibrated probabilities and to classes."""

from dataclasses import dataclass, replace

import numpy as np

from mlpx.learn.metrics import hits_by_threshold

CALIBRATION_ROWS = 100_000
# Calibration weighs three terms: the estimates, the class weights' pull, and the classes' shares.
# These are their coefficients with no rows to go by, and how firmly a few rows are held to them.
USUAL = np.array([1.0, 1.0, 0.0])
FIRMNESS = np.array([8.0, 1.0, 20.0])


@dataclass(frozen=True)
class Decision:
    positive: int | None = None  # For two classes, with the threshold on its probability.
    threshold: float | None = None
    class_weights: list[float] | None = None
    sharpness: float = 1.0  # One over the temperature.
    offsets: list[float] | None = None  # For each class, once calibrated.

    def probabilities(self, estimates: np.ndarray) -> np.ndarray:
        return _softmax(self.sharpness * estimates + (self.offsets or 0))

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        if self.positive is None:
            return (probabilities * self.choice_weights).argmax(1)
        chosen = probabilities[:, self.positive] >= self.threshold
        return np.where(chosen, self.positive, 1 - self.positive)

    def calibrated(
        self, estimates: np.ndarray, truth: np.ndarray, counts: np.ndarray, weights: np.ndarray
    ) -> "Decision":
        """Fit to held-out rows with their sample weights, given the classes' training counts."""
        known = np.flatnonzero(truth >= 0)
        known = known[:: 1 + len(known) // CALIBRATION_ROWS]
        by_class = np.stack([-np.log(self.class_weights or np.ones(len(counts))), np.log(counts)])
        terms = np.stack(np.broadcast_arrays(estimates[known], *by_class))
        fit = _fit(terms, truth[known], weights[known])
        return replace(self, sharpness=float(fit[0]), offsets=(fit[1:] @ by_class).tolist())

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
        return np.array(self.class_weights if self.class_weights and self.offsets else 1.0)


def _fit(terms: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The terms' coefficients with the least log loss, by Newton's method in bounded steps."""
    true_terms, fit = terms[:, np.arange(len(truth)), truth] @ weights, USUAL
    for _ in range(100):
        chances = _softmax(np.tensordot(fit, terms, 1))
        means = (terms * chances).sum(2)
        slope = means @ weights - true_terms + FIRMNESS * (fit - USUAL)
        curvature = np.einsum("arc,brc->ab", terms * (chances * weights[:, None]), terms)
        curvature -= (means * weights) @ means.T
        step = np.linalg.solve(curvature + np.diag(FIRMNESS), slope)
        if abs(step).max() < 1e-6:
            break
        fit = fit - step / max(1, 4 * abs(step).max(), 2 * step[0] / fit[0])
    return fit


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
