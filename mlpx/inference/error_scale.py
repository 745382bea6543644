"""Predicts the size of a regression's errors, from its predictions and its inputs.

It is a small gamma regression with a log link, fitted to the errors on held-out rows.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mlpx.data.privacy import microaggregated

PREDICTION_PIECES, NUMBER_PIECES, MAX_CODES = 8, 4, 8
MAX_TERMS = 40
# An input is used if its correlation with the errors exceeds this many standard errors.
MIN_Z_SCORE = 3.0
RIDGE, STEPS = 30.0, 6
MAX_RESIDUAL = 4  # Clip an error's excess over its expected size to this, so that none dominates.

Inputs = Float[np.ndarray, "rows inputs"]  # The prediction, the network's numbers, and its codes.
# Each term has an input's index, a start and an end. It rises from 0 to 1 between the two or, if
# they are equal, is 1 for just that code.
Terms = Float[np.ndarray, "terms 3"]


class ErrorScale(NamedTuple):
    """The expected size of a row's error, up to a factor."""

    terms: Terms
    weights: Float[np.ndarray, " terms"]

    def __call__(self, inputs: Inputs) -> Float[np.ndarray, " rows"]:
        return np.exp((_values(self.terms, inputs) * self.weights).sum(1))


def fit_error_scale(
    inputs: Inputs, code_count: int, errors: np.ndarray
) -> tuple[ErrorScale, np.ndarray]:
    """Fit the scale, and return it with each row's leave-one-out value.

    The last `code_count` inputs are category codes.
    """
    sizes = np.abs(errors).clip(max=np.sort(np.abs(errors))[len(errors) * 99 // 100])
    sizes = sizes / (sizes.mean() or 1) + 1e-3
    terms = _significant_terms(_candidates(inputs, code_count), inputs, sizes)
    values = _values(terms, inputs)
    centre = values.mean(0)
    design = np.column_stack([values - centre, np.ones(len(values))])
    penalty = np.diag([RIDGE] * len(terms) + [0])
    inverse, weights = np.linalg.inv(design.T @ design + penalty), np.zeros(len(terms) + 1)
    for _ in range(STEPS):  # Fisher scoring, whose matrix is the same at every step.
        residuals = (sizes * np.exp(-design @ weights) - 1).clip(max=MAX_RESIDUAL)
        weights += inverse @ (design.T @ residuals - penalty @ weights)
    leverage = ((design @ inverse) * design).sum(1).clip(max=0.9)
    leave_one_out = values @ weights[:-1] - residuals * leverage / (1 - leverage)
    return ErrorScale(terms, weights[:-1]), np.exp(leave_one_out)


def _candidates(inputs: Inputs, code_count: int) -> Terms:
    terms, rising = [], np.sort(inputs[:: 1 + len(inputs) // 1000].T)
    for position, values in enumerate(rising):
        if position >= len(rising) - code_count:
            counts = np.bincount(values.astype(int))
            terms += [(position, code, code) for code in np.argsort(-counts)[:MAX_CODES]]
            continue
        levels = np.linspace(0.01, 0.99, (NUMBER_PIECES if position else PREDICTION_PIECES) + 1)
        edges = sorted(set(microaggregated(values)[(levels * len(values)).astype(int)].tolist()))
        terms += [(position, *pair) for pair in pairwise(edges)]
    return np.array(terms, float).reshape(-1, 3)


def _significant_terms(terms: Terms, inputs: Inputs, sizes: np.ndarray) -> Terms:
    """Keep the prediction's terms, and the others that correlate most with the errors."""
    values = _values(terms.astype(np.float32), inputs.astype(np.float32))
    values -= values.mean(0)
    centred = (sizes - sizes.mean()).astype(np.float32)
    noise = np.sqrt(np.einsum("rt,rt->t", values, values)) * centred.std()
    z_scores = np.where(terms[:, 0] == 0, np.inf, abs(centred @ values) / (noise + 1e-9))
    best = np.argsort(-z_scores, kind="stable")[:MAX_TERMS]
    return terms[best[z_scores[best] > MIN_Z_SCORE]]


def _values(terms: Terms, inputs: Inputs) -> Float[np.ndarray, "rows terms"]:
    positions, start, end = terms.T
    values, is_code = inputs[:, positions.astype(int)] - start, start == end
    values /= np.where(is_code, 1, end - start)
    return np.where(is_code, values == 0, values.clip(0, 1))
