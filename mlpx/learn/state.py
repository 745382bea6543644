"""What one network in training consists of, and how it starts."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from mlpx.config.schema import Config, OptimizerConfig
from mlpx.learn.initialisers import Start
from mlpx.learn.network import Architecture, Arrays, Weights
from mlpx.learn.optimizers import direction
from mlpx.learn.tasks import Objective

# Each use of randomness has a stream of its own.
WEIGHTS, SHUFFLE, DROPOUT, BLOCKS = range(4)


@dataclass(frozen=True)
class Program:
    """All that is compiled into training. Trials with equal programs share the compiled code."""

    architecture: Architecture
    objective: Objective
    optimizer: OptimizerConfig


class State(NamedTuple):
    """All that training changes."""

    weights: Weights
    optimizer: Any
    average: Arrays  # Of the learnt weights; empty without optimizer.averaging.
    step: Any

    @property
    def delivered(self) -> Weights:
        return Weights(self.average or self.weights.learnt, self.weights.fixed)


class Traced(NamedTuple):
    """The settings that reach the program as arguments."""

    learning_rate: Any
    weight_decay: Any
    dropout_rates: Any
    dropout_key: Any
    steps: Any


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


def first_state(program: Program, seed: int, member: int, sample: np.ndarray) -> State:
    weights = program.architecture.start(Start(generator(seed, WEIGHTS, member), sample))
    zeros = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), state_shapes(program))
    return zeros._replace(weights=weights)


@functools.lru_cache(maxsize=256)
def state_shapes(program: Program) -> State:
    weights = program.architecture.shapes()
    learnt = {name: jax.ShapeDtypeStruct(a.shape, a.dtype) for name, a in weights.learnt.items()}
    optimizer = jax.eval_shape(direction(program.optimizer).init, learnt)
    average = learnt if program.optimizer.averaging else {}
    return State(weights, optimizer, average, jax.ShapeDtypeStruct((), np.int32))


def named_arrays(tree: Any) -> Arrays:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
