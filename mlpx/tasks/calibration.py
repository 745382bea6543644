"""Fits a classifier's probabilities and its threshold to held-out rows."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from mlpx.config.schema import TaskConfig
from mlpx.tasks.metrics import hits_by_threshold

CALIBRATION_ROWS = 100_000
MIN_FOR_THRESHOLD = 10
# Calibrated logits are a weighted sum of three terms: the network's log-probabilities, minus the
# log class weights, and the log class counts. A Gaussian prior holds the three coefficients near
# these values, so that a few rows cannot move them far.
PRIOR_MEAN = np.array([1.0, 1.0, 0.0])
PRIOR_PRECISION = np.array([8.0, 1.0, 20.0])


def is_wanted(config: TaskConfig) -> bool:
    """Return whether to calibrate. With null, only if the loss distorts the probabilities."""
    distorted = bool(config.label_smoothing or config.class_weights)
    return distorted if config.calibrate is None else config.calibrate


def calibrate(
    outputs: Float[np.ndarray, "rows classes"],
    truth: Int[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"],
    counts: Float[np.ndarray, " classes"],
    class_weights: list[float] | None,
) -> tuple[float, list[float]]:
    """Fit the inverse temperature and an offset for each class. `counts` are from training."""
    known = np.flatnonzero(truth >= 0)
    known = known[:: 1 + len(known) // CALIBRATION_ROWS]
    by_class = np.stack([-np.log(class_weights or np.ones(len(counts))), np.log(counts)])
    fit = _fit(outputs[known], by_class, truth[known], weights[known])
    return float(fit[0]), (fit[1:] @ by_class).tolist()


def best_threshold(
    positive: Bool[np.ndarray, " rows"],
    probabilities: Float[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"],
) -> float | None:
    """Return the threshold with the best F1, or None if a class has too few rows.

    The threshold lies halfway between the best probability and the next lower one.
    """
    if min(positive.sum(), (~positive).sum()) < MIN_FOR_THRESHOLD:
        return None
    levels, true, false = hits_by_threshold(positive, probabilities, weights)
    best = np.argmax(true / (true + false + true[-1]))
    return float(np.append(levels, 0)[best : best + 2].mean())


def _fit(
    outputs: np.ndarray, by_class: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Minimise the log loss over the three coefficients, by Newton's method with bounded steps."""
    # Sums over a few classes are far quicker in this layout.
    by_row = np.ascontiguousarray(outputs.T)
    true_terms = np.vstack([by_row[truth, np.arange(len(truth))], by_class[:, truth]]) @ weights
    fit = PRIOR_MEAN
    for _ in range(100):
        probabilities = softmax(fit[0] * by_row + (fit[1:] @ by_class)[:, None], axis=0)
        expected = probabilities * by_row
        means = np.vstack([expected.sum(0), by_class @ probabilities])
        gradient = means @ weights - true_terms + PRIOR_PRECISION * (fit - PRIOR_MEAN)
        # The curvature is the terms' covariance under the probabilities, summed over the rows.
        products = np.empty((3, 3))
        products[0, 0] = (expected * by_row).sum(0) @ weights
        products[0, 1:] = products[1:, 0] = by_class @ (expected @ weights)
        products[1:, 1:] = (by_class * (probabilities @ weights)) @ by_class.T
        hessian = products - (means * weights) @ means.T
        step = np.linalg.solve(hessian + np.diag(PRIOR_PRECISION), gradient)
        fit = fit - step / max(1, 4 * abs(step).max(), 2 * step[0] / fit[0])
        if abs(step).max() < 1e-3:  # The next step would be about its square.
            break
    return fit


def softmax(logits: Any, axis: int = 1) -> Any:
    powers = logits.__array_namespace__().exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
