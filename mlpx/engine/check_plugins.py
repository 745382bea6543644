"""Calls each of the user's parts once on abstract shapes, to report mistakes before training."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mlpx.config.schema import Config
from mlpx.engine.hooks import Batch, random_key, training_network
from mlpx.engine.optimizers import ZERO_STATE, Optimizer, needs_more
from mlpx.engine.schedules import UserSchedule
from mlpx.engine.state import Program
from mlpx.engine.user_loss import UserLoss
from mlpx.errors import UsageError
from mlpx.nn.backends.numpy import NUMPY
from mlpx.nn.flax_network import weight_shapes
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Arrays, Weights
from mlpx.plugins import call_part, is_dotted, layer_argument, metric_name, running, wrong_form

ROWS = 3


def check_user_parts(program: Program, config: Config, rows: Batch) -> None:
    """Check the user's parts on a few training rows."""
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
            place = layer_argument(architecture.block, position + 1)
            _try_module("model.block", model.block, architecture.block, inputs, width, **place)
    if model.network:
        _try_module("model.network", model.network, architecture.block, *widths)
    scorers = {("task.loss", str(task.config.loss)): task.user_loss}
    scorers |= {("task.metrics", n): task.user_metrics[metric_name(n)] for n in task.config.metrics}
    for (key, name), scorer in scorers.items():
        if isinstance(scorer, UserLoss):
            outputs = _floats(count := len(rows.targets), task.output_width)
            _expect(key, name, scorer.function, (count,), outputs, NUMPY.as_floats(rows.targets))
    if config.dataset.transform or config.task.objective:
        _try_hooks(program, config, Batch(*map(NUMPY.as_floats, rows)))
    if isinstance(schedule := optimizer.schedule, UserSchedule):
        name = optimizer.config.schedule
        _expect("optimizer.schedule", name, schedule.function, (), _floats(), _floats())
    if config.optimizer.options or optimizer.config.name not in ZERO_STATE:
        _try_optimizer(optimizer, weight_shapes(architecture).params)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _expect(
    key: str, name: str, part: Callable[..., Any], shape: tuple[int, ...], *given: Any
) -> None:
    def call(*arrays: Any) -> None:
        shapes = " and ".join(str(array.shape) for array in arrays)
        _check_result(key, name, call_part(key, name, part, *arrays), shape, shapes)

    jax.eval_shape(call, *given)


def _check_result(key: str, name: str, result: Any, shape: tuple[int, ...], given: str) -> None:
    if not isinstance(result, jax.Array | np.ndarray | int | float):
        raise wrong_form(key, name, f"it must give an array, not {type(result).__name__}")
    if jnp.shape(result) != shape:
        reason = f"given {given}, it must give the shape {shape}, not {jnp.shape(result)}"
        raise wrong_form(key, name, reason)


def _try_module(key: str, name: str, make: Any, inputs: int, width: int, **place: int) -> None:
    from flax import nnx

    def build_and_call(x: jax.Array) -> Any:
        module = call_part(key, name, make, inputs, width, rngs=nnx.Rngs(0), **place)
        if not isinstance(module, nnx.Module) or not callable(module):
            raise wrong_form(key, name, "it must be an nnx.Module that can be called on a batch")
        return call_part(key, name, module, x)

    _expect(key, name, build_and_call, (ROWS, width), _floats(ROWS, inputs))


def _try_hooks(program: Program, config: Config, rows: Batch) -> None:
    hooks, count = program.hooks, len(rows.targets)

    def described(batch: Batch) -> str:
        return ", ".join(f"{name} {a.dtype}{list(a.shape)}" for name, a in batch._asdict().items())

    def transform(batch: Batch, key: jax.Array) -> None:
        assert hooks.transform
        name = str(config.dataset.transform)
        after = call_part("dataset.transform", name, hooks.transform, batch, random_key(key, 0))
        if not isinstance(after, tuple) or len(after) != len(batch):
            reason = f"it must give batch._replace(numbers=...), not {type(after).__name__}"
            raise wrong_form("dataset.transform", name, reason)
        if (now := described(Batch(*map(jnp.asarray, after)))) != described(batch):
            raise wrong_form(
                "dataset.transform", name, f"it must give {described(batch)}, not {now}"
            )

    def objective(weights: Weights, batch: Batch, key: jax.Array) -> None:
        assert hooks.objective
        name = str(config.task.objective)
        rates = jnp.zeros(len(config.model.dropout_rates) + 1)
        step = TrainingStep(jnp.ones(count), jnp.int32(count), rates, key)
        given = training_network(program.architecture, weights, step), batch, random_key(key, 0)
        result = call_part("task.objective", name, hooks.objective, *given)
        _check_result("task.objective", name, result, (count,), f"{count} rows")

    if hooks.transform:
        jax.eval_shape(transform, rows, np.uint32(0))
    if hooks.objective:
        jax.eval_shape(objective, weight_shapes(program.architecture), rows, np.uint32(0))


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
