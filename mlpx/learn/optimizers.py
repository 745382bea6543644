"""Optimizers and learning-rate schedules."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from mlpx.config.schema import ModelConfig, OptimizerConfig
from mlpx.learn.network import Arrays


def _momentum(config: OptimizerConfig) -> optax.GradientTransformation:
    return optax.trace(config.momentum, config.nesterov) if config.momentum else optax.identity()


def _adam(config: OptimizerConfig) -> optax.GradientTransformation:
    return optax.scale_by_adam(config.beta1, config.beta2, config.epsilon, nesterov=config.nesterov)


def _rmsprop(config: OptimizerConfig) -> optax.GradientTransformation:
    return optax.chain(optax.scale_by_rms(config.beta2, config.epsilon), _momentum(config))


# Each turns gradients into a direction, from a state that starts at zero.
DIRECTIONS: dict[str, Callable[[OptimizerConfig], optax.GradientTransformation]] = {
    "sgd": _momentum,
    "rmsprop": _rmsprop,
    "adam": _adam,
    "adamw": _adam,
}

# The share of the peak rate, from the steps taken and the steps planned after the warm-up.
SCHEDULES: dict[str, Callable[[Array, Array, OptimizerConfig], Array]] = {
    "constant": lambda step, steps, config: jnp.ones_like(step),
    "inverse_time": lambda step, steps, config: 1 / (1 + config.decay * step),
    "cosine": lambda step, steps, config: (1 + jnp.cos(jnp.pi * step / steps)) / 2,
}


def direction(config: OptimizerConfig) -> optax.GradientTransformation:
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    return optax.chain(clip, DIRECTIONS[config.name](config))


def schedule(config: OptimizerConfig, step: Array, steps: Array) -> Array:
    """The share of the peak learning rate at a step, counted from 0."""
    warmup = jnp.floor(config.warmup * steps)
    after = SCHEDULES[config.schedule](step - warmup, steps - warmup, config)
    return jnp.where(step < warmup, (step + 1) / (warmup + 1), after)


def update(
    config: OptimizerConfig,
    model: ModelConfig,
    learnt: Arrays,
    gradients: Arrays,
    state: Any,
    rate: Array,
    weight_decay: Array,
) -> tuple[Arrays, Any]:
    """One step. Decay is decoupled, and spares biases, scales and slopes."""
    directions, state = direction(config).update(gradients, state)

    def moved(name: str) -> Array:
        decays = name.endswith((".kernel", ".table"))
        pull = directions[name] + weight_decay * learnt[name] if decays else directions[name]
        factor = 1.0
        if name == "inputs.scale":
            factor = model.scale_rate
        elif name.startswith("inputs."):
            factor = model.embedding_rate
        return learnt[name] - (rate * factor) * pull

    return {name: moved(name) for name in learnt}, state
