"""Learning-rate schedules: finding one, and applying it after the warm-up."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mlpx.config.schema import OptimizerConfig
from mlpx.engine.schedule_shapes import SCHEDULES, Scalar, Schedule
from mlpx.plugins import find_part


@dataclass(frozen=True)
class UserSchedule:
    """Wraps a user's schedule, which takes no settings."""

    function: Callable[[Scalar, Scalar], Scalar]

    def __call__(self, step: Scalar, steps: Scalar, config: OptimizerConfig) -> Scalar:
        return jnp.asarray(self.function(step, steps), jnp.float32)


def find_schedule(name: str) -> Schedule:
    return SCHEDULES.get(name) or UserSchedule(find_part("optimizer.schedule", name, SCHEDULES))


def rate_multipliers(
    schedule: Schedule, config: OptimizerConfig, step: Float[Array, " steps"], planned: Scalar
) -> Float[Array, " steps"]:
    """The share of the peak learning rate at each step, counted from 0."""
    warmup = jnp.floor(config.warmup * planned)
    after = jax.vmap(lambda each: schedule(each, planned - warmup, config))(step - warmup)
    return jnp.where(step < warmup, (step + 1) / (warmup + 1), after)
