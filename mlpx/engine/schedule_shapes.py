"""The built-in learning-rate schedules. They import no JAX, so that `mlpx help` can list them."""

import math
from collections.abc import Callable
from typing import Any

from jaxtyping import Float

from mlpx.config.schema import OptimizerConfig

Scalar = Float[Any, ""]
# Returns the share of the peak rate, given the step and the total, both after the warm-up.
Schedule = Callable[[Scalar, Scalar, OptimizerConfig], Scalar]


def _xp(step: Scalar) -> Any:
    return step.__array_namespace__()


SCHEDULES: dict[str, Schedule] = {
    "constant": lambda step, steps, config: _xp(step).ones_like(step),
    "inverse_time": lambda step, steps, config: 1 / (1 + config.decay * step),
    "cosine": lambda step, steps, config: (1 + _xp(step).cos(math.pi * step / steps)) / 2,
    "linear": lambda step, steps, config: 1 - step / steps,
    "step": lambda step, steps, config: (
        config.gamma ** (step >= _xp(step).asarray(config.milestones) * steps).sum(dtype=step.dtype)
    ),
}
