"""Calls each of the user's parts once on abstract shapes, to report mistakes before training."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from mlpx.engine.optimizers import Optimizer, needs_more
from mlpx.engine.schedules import UserSchedule
from mlpx.engine.state import Program
from mlpx.errors import UsageError
from mlpx.nn.architecture import Architecture
from mlpx.nn.flax_network import weight_shapes
from mlpx.nn.weights import Arrays
from mlpx.plugins import call_part, is_dotted, running, wrong_form

ROWS = 3


def check_user_parts(program: Program, targets: np.ndarray) -> None:
    """Check the user's parts. `targets` are those of a few training rows."""
    architecture, optimizer, task = program.architecture, program.optimizer, program.task
    model, widths = architecture.model, architecture.layer_widths()
    names = model.per_layer(model.activation)
    for position, (name, activation) in enumerate(
        zip(names, architecture.activations, strict=True)
    ):
        inputs, width = widths[position : position + 2]
        if is_dotted(name):
            _expect("model.activation", name, activation, (ROWS, width), _floats(ROWS, width))
        if is_dotted(model.block):
            _try_block(architecture, inputs, width)
    if task.user_loss:
        outputs = _floats(len(targets), task.output_width)
        loss = task.user_loss.function  # type: ignore[attr-defined]
        _expect("task.loss", str(task.config.loss), loss, (len(targets),), outputs, targets)
    if isinstance(schedule := optimizer.schedule, UserSchedule):
        name = optimizer.config.schedule
        _expect("optimizer.schedule", name, schedule.function, (), _floats(), _floats())
    if optimizer.algorithm is not optax.adam or optimizer.options:
        _try_optimizer(optimizer, weight_shapes(architecture).params)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _expect(
    key: str, name: str, part: Callable[..., Any], shape: tuple[int, ...], *given: Any
) -> None:
    def call(*arrays: Any) -> None:
        result = call_part(key, name, part, *arrays)
        if not isinstance(result, jax.Array | np.ndarray | int | float):
            raise wrong_form(key, name, f"it must give an array, not {type(result).__name__}")
        if jnp.shape(result) != shape:
            shapes = " and ".join(str(array.shape) for array in arrays)
            reason = f"given {shapes}, it must give the shape {shape}, not {jnp.shape(result)}"
            raise wrong_form(key, name, reason)

    jax.eval_shape(call, *given)


def _try_block(architecture: Architecture, inputs: int, width: int) -> None:
    key, name = "model.block", architecture.model.block

    def build_and_call(x: jax.Array) -> Any:
        block = call_part(key, name, architecture.block, inputs, width, rngs=nnx.Rngs(0))
        if not isinstance(block, nnx.Module) or not callable(block):
            raise wrong_form(key, name, "it must be an nnx.Module that can be called on a batch")
        return call_part(key, name, block, x)

    _expect(key, name, build_and_call, (ROWS, width), _floats(ROWS, inputs))


def _try_optimizer(optimizer: Optimizer, params: Arrays) -> None:
    key, name = "optimizer.name", optimizer.config.name

    def step(params: Arrays, rate: jax.Array) -> None:
        made = call_part(key, name, optimizer.algorithm, rate, **dict(optimizer.options))
        if not isinstance(made, optax.GradientTransformation):
            raise wrong_form(key, name, f"it must give a transformation, not {type(made).__name__}")
        with running(key, name):
            state = made.init(params)
            try:
                made.update(params, state, params)
            except TypeError as error:
                if "required keyword-only argument" in str(error):
                    raise needs_more(name) from None
                raise
        if optax.tree.get_all_with_path(state, "ScheduleFreeState"):
            raise needs_more(name)

    try:
        jax.eval_shape(step, params, _floats())
    except UsageError:
        raise
    except Exception as error:
        if is_dotted(name):
            raise
        reason = str(error.__cause__ or error).splitlines()[0]
        raise UsageError(f"{key}={name} cannot run with these options: {reason}") from None
