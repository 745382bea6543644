"""Output layers and losses.

An output layer turns raw outputs into *estimates*: log-probabilities with a column for each class,
or scaled targets. Losses take estimates, as JAX arrays in training and NumPy arrays in scoring.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "softplus": jax.nn.softplus,
    "sigmoid": lambda z: jax.nn.log_sigmoid(z * jnp.array([[-1.0, 1.0]])),
    "softmax": jax.nn.log_softmax,
}


def _huber(error: Any, delta: float) -> Any:
    inner = abs(error).clip(max=delta)
    return inner * (abs(error) - inner / 2)


REGRESSION_LOSSES: dict[str, Callable[[Any, float], Any]] = {
    "mse": lambda error, _: error**2,
    "mae": lambda error, _: abs(error),
    "huber": _huber,
}


@dataclass(frozen=True)
class Objective:
    output: str
    regression_loss: str = "mse"
    huber_delta: float = 1.0
    label_smoothing: float = 0.0
    smoothing_shares: tuple[float, ...] = ()  # What each class gets of it; by default, equal parts.

    @property
    def has_classes(self) -> bool:
        return self.output in ("sigmoid", "softmax")

    def estimates(self, raw: Array) -> Array:
        return OUTPUTS[self.output](raw)

    def losses(self, estimates: Any, targets: Any) -> Any:
        """A loss for each row."""
        if not self.has_classes:
            error = estimates - targets
            return REGRESSION_LOSSES[self.regression_loss](error, self.huber_delta).mean(1)
        classes, smoothing = estimates.shape[1], self.label_smoothing
        truth = targets[:, None] == np.arange(classes, dtype=np.int32)[None]
        spread = smoothing * np.array([self.smoothing_shares or (1 / classes,)], estimates.dtype)
        return -((truth * (1 - smoothing) + spread) * estimates).sum(1)

    def tally(self, estimates: Array, targets: Array) -> Array:
        """What the main metric is a mean of: a row's hit, or each of its squared errors."""
        if self.has_classes:
            return (estimates.argmax(1) == targets)[:, None].astype(jnp.float32)
        return (estimates - targets) ** 2

    def combine(self, members: list[np.ndarray]) -> np.ndarray:
        """An ensemble's estimates: the mean of its members' probabilities, or of their targets."""
        if len(members) == 1:
            return members[0].astype(np.float64)
        stack = np.stack(members, dtype=np.float64)
        if not self.has_classes:
            return stack.mean(0)
        top = stack.max(0)
        return top + np.log(np.exp(stack - top).mean(0))


def common_shares(counts: list[int], class_weights: list[float] | None) -> tuple[float, ...]:
    """Shares of label smoothing that are smaller for rare classes.

    Smoothing puts a floor under each class's probability. An equal floor would lie above most
    of a rare class's true probabilities, and no calibration could bring them back. The shares go
    in powers of two, so that the folds of a table have one compiled program.
    """
    weighted = np.multiply(counts, class_weights or 1.0)
    parts = 2 ** np.log2(weighted / weighted.mean()).round().clip(max=0)
    return tuple((parts / parts.sum()).tolist())
