"""What one network in training consists of, and how it starts."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from mlpx.config.schema import Config
from mlpx.engine.optimizers import Optimizer
from mlpx.model.architecture import Architecture
from mlpx.model.initialisers import Initialiser
from mlpx.model.weights import Arrays, Weights, weights_of
from mlpx.tasks import Task

# Each use of randomness has a stream of its own.
WEIGHTS, SHUFFLE, DROPOUT, BLOCKS, FLAX = range(5)


@dataclass(frozen=True)
class Program:
    """All that is compiled into training. Trials with equal programs share the compiled code."""

    architecture: Architecture
    optimizer: Optimizer
    task: Task = field(compare=False)  # Only its loss is compiled, for which `loss_key` stands.
    loss_key: Hashable

    @classmethod
    def of(cls, config: Config, architecture: Architecture, task: Task) -> "Program":
        return cls(architecture, Optimizer.of(config), task, task.loss_key)


class State(NamedTuple):
    """All that training changes."""

    weights: Weights
    optimizer: Any
    average: Arrays  # Of the parameters; empty without optimizer.averaging.
    step: Int[Any, ""]

    @property
    def delivered(self) -> Weights:
        return Weights(self.average or self.weights.params, self.weights.batch_stats)


class Traced(NamedTuple):
    """The settings that reach the program as arguments."""

    learning_rate: Float[Any, ""]
    weight_decay: Float[Any, ""]
    dropout_rates: Float[Any, " places"]
    dropout_key: UInt32[Any, ""]
    steps: Float[Any, ""]  # Planned, in all.


def generator(seed: int, stream: int, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *place)))


def traced_of(config: Config, member: int, steps: int) -> Traced:
    return Traced(
        learning_rate=np.float32(config.optimizer.learning_rate * config.model.rate_multiplier),
        weight_decay=np.float32(config.optimizer.weight_decay),
        dropout_rates=np.array(config.model.dropout_rates, np.float32),
        dropout_key=generator(config.seed, DROPOUT, member).integers(2**32, dtype=np.uint32),
        steps=np.float32(steps),
    )


def first_state(
    program: Program, config: Config, member: int, sample: Float[np.ndarray, "rows numbers"] | None
) -> State:
    initialiser = Initialiser(generator(config.seed, WEIGHTS, member), sample)
    seed = int(generator(config.seed, FLAX, member).integers(2**31))
    weights = weights_of(program.architecture.build(initialiser, seed))
    rate = traced_of(config, member, 0).learning_rate
    return jax.device_get(_started(program.optimizer, weights, rate))


@functools.lru_cache(maxsize=256)
def state_shapes(program: Program) -> State:
    return _started.eval_shape(program.optimizer, program.architecture.shapes(), np.float32(0))


@functools.partial(jax.jit, static_argnums=0)
def _started(optimizer: Optimizer, weights: Weights, rate: Float[Any, ""]) -> State:
    average = weights.params if optimizer.config.averaging else {}
    return State(weights, optimizer.init(weights.params, rate), average, np.int32(0))
