"""Learning-rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mlpx.config.schema import OptimizerConfig
from mlpx.plugins import find_part

Scalar = Float[Array, ""]
# Returns the share of the peak rate, given the step and the total, both after the warm-up.
Schedule = Callable[[Scalar, Scalar, OptimizerConfig], Scalar]

SCHEDULES: dict[str, Schedule] = {
    "constant": lambda step, steps, config: jnp.ones_like(step),
    "inverse_time": lambda step, steps, config: 1 / (1 + config.decay * step),
    "cosine": lambda step, steps, config: (1 + jnp.cos(jnp.pi * step / steps)) / 2,
    "linear": lambda step, steps, config: 1 - step / steps,
    "step": lambda step, steps, config: (
        config.gamma ** (step >= jnp.array(config.milestones) * steps).sum(dtype=step.dtype)
    ),
}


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
