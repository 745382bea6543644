"""The training state of one network, and how it is initialised."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from mlpx.config.schema import Config
from mlpx.engine.compiler import compiled_once
from mlpx.engine.hooks import NO_HOOKS, Hooks
from mlpx.engine.optimizers import Optimizer, Rates
from mlpx.nn.architecture import Architecture
from mlpx.nn.flax_network import abstract_network, initial_weights, weight_shapes
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.numbering import unfrozen
from mlpx.nn.weights import Arrays, Weights
from mlpx.plugins import USED
from mlpx.tasks import Task

# Each use of randomness has a stream of its own.
WEIGHTS, SHUFFLE, DROPOUT, BLOCKS, FLAX = range(5)


@dataclass(frozen=True)
class Program:
    """Everything that is static in compiled training. Equal programs share their compiled code."""

    architecture: Architecture
    optimizer: Optimizer
    # Only its loss and metric terms are compiled, so `loss_key` is compared instead.
    task: Task = field(compare=False, repr=False)
    loss_key: Hashable
    hooks: Hooks
    has_budget: bool  # Whether a call may take only some of an epoch's steps.
    repeats: bool  # Whether a call may take many steps on a full batch.
    logs: bool  # Whether it logs single steps.
    diagnoses: bool

    @classmethod
    def of(
        cls, config: Config, architecture: Architecture, task: Task, hooks: Hooks = NO_HOOKS
    ) -> "Program":
        trainer = config.trainer
        return cls(
            architecture,
            Optimizer.of(config),
            task,
            task.loss_key,
            hooks,
            has_budget=bool(trainer.max_steps or trainer.eval_every or trainer.snapshot_every),
            repeats=bool(trainer.eval_every),
            logs=bool(trainer.log_every or trainer.diagnostics),
            diagnoses=trainer.diagnostics,
        )


class State(NamedTuple):
    """Everything that a training step changes."""

    weights: Weights
    optimizer: Any
    # Any EMA of the unfrozen parameters, or the schedule-free average with its batch statistics.
    average: Arrays
    step: Int[Any, ""]

    @property
    def final_weights(self) -> Weights:
        return Weights(
            *({n: self.average.get(n, a) for n, a in each.items()} for each in self.weights)
        )


class Traced(NamedTuple):
    """The settings that are traced arguments, so that changing them needs no recompilation."""

    rates: Rates  # These hold the schedule's peak learning rate.
    input_penalties: Float[Any, "3"]
    dropout_rates: Float[Any, " positions"]
    dropout_key: UInt32[Any, ""]
    steps: Float[Any, ""]  # The total number of planned steps.


def generator(seed: int, stream: int, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def rates_of(config: Config) -> Rates:
    model = config.model
    table_rate = model.embedding_rate if model.category_rate is None else model.category_rate
    return Rates(
        np.float32(config.optimizer.learning_rate * model.rate_multiplier),
        np.float32(config.optimizer.weight_decay),
        np.array([model.scale_rate, model.embedding_rate, table_rate], np.float32),
    )


def traced_of(config: Config, network: int, steps: int, rows: int) -> Traced:
    """Collect the traced settings. The input stage's penalties weaken as `rows` grows."""
    model = config.model
    penalties = model.scale_l1 / rows**0.5, model.bins_l1 / rows**0.5, model.category_l2 / rows
    return Traced(
        rates=rates_of(config),
        input_penalties=np.array(penalties, np.float32),
        dropout_rates=np.array([*model.dropout_rates, model.column_dropout], np.float32),
        dropout_key=generator(config.seed, DROPOUT, network).integers(2**32, dtype=np.uint32),
        steps=np.float32(steps),
    )


def first_state(
    program: Program, config: Config, network: int, fitted: Initialiser | None = None
) -> State:
    """Draw a network's first state. `fitted` holds what its input stage takes from its rows."""
    draws, bias = generator(config.seed, WEIGHTS, network), program.task.constant_outputs
    initialiser = replace(fitted or Initialiser(), generator=draws, output_bias=bias)
    seed = int(generator(config.seed, FLAX, network).integers(2**31))
    weights = initial_weights(program.architecture, initialiser, seed)
    return state_with(program, config, weights)


def state_with(program: Program, config: Config, weights: Weights) -> State:
    """Return the state before the first step, with these weights."""
    optimizer, params = program.optimizer, unfrozen(weights.params, config.model)
    if optimizer.starts_at_zero:  # Zeros need no compilation.
        optimizer_state = jax.tree.map(
            lambda a: np.zeros(a.shape, a.dtype), state_shapes(program).optimizer
        )
    else:
        optimizer_state = _optimizer_state(optimizer, params, rates_of(config))
    return jax.device_get(_state(optimizer, weights, params, optimizer_state))


@functools.lru_cache(maxsize=256)
def state_shapes(program: Program) -> State:
    weights = weight_shapes(program.architecture)
    params = unfrozen(weights.params, program.architecture.model)
    optimizer_state = _optimizer_state.eval_shape(program.optimizer, params, rates_of(Config()))
    return _state(program.optimizer, weights, params, optimizer_state)


def forget_user_code() -> None:
    """Compile the user's parts again, as a program may have changed the globals that they read."""
    if USED:
        for cached in (compiled_once, abstract_network, weight_shapes, state_shapes):
            cached.cache_clear()


_optimizer_state = jax.jit(Optimizer.init, static_argnums=0)


def _state(optimizer: Optimizer, weights: Weights, trained: Arrays, optimizer_state: Any) -> State:
    average = trained if optimizer.config.averaging else {}
    average = trained | weights.batch_stats if optimizer.is_schedule_free else average
    return State(weights, optimizer_state, average, np.zeros((), np.int32))
