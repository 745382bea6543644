"""What one network in training consists of, and how it starts."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from mlpx.config.schema import Config
from mlpx.engine.optimizers import Optimizer, Rates
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import initial_weights, weight_shapes
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.numbering import unfrozen
from mlpx.nn.weights import Arrays, Weights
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
    has_budget: bool  # Whether it may stop in mid-epoch.
    logs: bool  # Whether it keeps figures for single steps.
    diagnoses: bool

    @classmethod
    def of(cls, config: Config, architecture: Architecture, task: Task) -> "Program":
        trainer = config.trainer
        return cls(
            architecture,
            Optimizer.of(config),
            task,
            task.loss_key,
            has_budget=bool(trainer.max_steps),
            logs=bool(trainer.log_every or trainer.diagnostics),
            diagnoses=trainer.diagnostics,
        )


class State(NamedTuple):
    """All that training changes."""

    weights: Weights
    optimizer: Any
    average: Arrays  # Of the unfrozen parameters; empty without optimizer.averaging.
    step: Int[Any, ""]

    @property
    def delivered(self) -> Weights:
        return Weights(self.weights.params | self.average, self.weights.batch_stats)


class Traced(NamedTuple):
    """The settings that reach the program as arguments."""

    rates: Rates  # With the schedule's peak.
    input_penalties: Float[Any, "3"]
    dropout_rates: Float[Any, " places"]
    dropout_key: UInt32[Any, ""]
    steps: Float[Any, ""]  # Planned, in all.


def generator(seed: int, stream: int, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *place)))


def rates_of(config: Config) -> Rates:
    model = config.model
    table_rate = model.embedding_rate if model.category_rate is None else model.category_rate
    return Rates(
        np.float32(config.optimizer.learning_rate * model.rate_multiplier),
        np.float32(config.optimizer.weight_decay),
        np.array([model.scale_rate, model.embedding_rate, table_rate], np.float32),
    )


def traced_of(config: Config, member: int, steps: int, rows: int) -> Traced:
    """The more training `rows` there are, the less the input stage needs holding back."""
    model = config.model
    penalties = model.scale_l1 / rows**0.5, model.bins_l1 / rows**0.5, model.category_l2 / rows
    return Traced(
        rates=rates_of(config),
        input_penalties=np.array(penalties, np.float32),
        dropout_rates=np.array([*model.dropout_rates, model.column_dropout], np.float32),
        dropout_key=generator(config.seed, DROPOUT, member).integers(2**32, dtype=np.uint32),
        steps=np.float32(steps),
    )


def first_state(
    program: Program, config: Config, member: int, sample: Float[np.ndarray, "rows numbers"] | None
) -> State:
    draws = generator(config.seed, WEIGHTS, member)
    initialiser = Initialiser(draws, sample, program.task.constant_outputs)
    seed = int(generator(config.seed, FLAX, member).integers(2**31))
    weights = initial_weights(program.architecture, initialiser, seed)
    return state_with(program, config, weights)


def state_with(program: Program, config: Config, weights: Weights) -> State:
    """The state before the first step, from these weights."""
    optimizer, params = program.optimizer, unfrozen(weights.params, config.model)
    if optimizer.starts_at_zero:  # Then there is nothing to compile.
        begun = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), state_shapes(program).optimizer)
    else:
        begun = _optimizer_state(optimizer, params, rates_of(config))
    return jax.device_get(_state(optimizer, weights, params, begun))


@functools.lru_cache(maxsize=256)
def state_shapes(program: Program) -> State:
    weights = weight_shapes(program.architecture)
    params = unfrozen(weights.params, program.architecture.model)
    begun = _optimizer_state.eval_shape(program.optimizer, params, rates_of(Config()))
    return _state(program.optimizer, weights, params, begun)


_optimizer_state = jax.jit(Optimizer.init, static_argnums=0)


def _state(optimizer: Optimizer, weights: Weights, trained: Arrays, begun: Any) -> State:
    average = trained if optimizer.config.averaging else {}
    return State(weights, begun, average, np.zeros((), np.int32))
