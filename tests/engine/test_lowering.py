"""What each shipped model compiles, on devices and in modes that the tests cannot run."""

import functools

import jax
import numpy as np
import pytest
from helpers.commands import config
from helpers.repository import options

from mlpx.config.variants import variant_configs
from mlpx.engine.epoch import StepSelection, train_rows
from mlpx.engine.placement import STACKED_AXES
from mlpx.engine.state import Program, state_shapes, traced_of
from mlpx.engine.step import Examples
from mlpx.nn.architecture import Architecture
from mlpx.nn.inputs import Widths
from mlpx.tasks import TASKS

pytestmark = pytest.mark.slow

ROWS = Examples(np.zeros((9, 3), "f"), np.ones((9, 2), np.int32), np.zeros(9, np.int32), None)
ORDER = np.zeros((2, 8), np.int32)
EVERY_TOOL = "trainer.max_steps=9", "trainer.diagnostics=true", "model.norm=batch"


def programs(*overrides):
    """The distinct programs of a config's variants, each with one of its configs."""
    made = config(*overrides)
    known = {"names": ["y"], "output": "softmax", "classes": list("abc"), "counts": [3, 3, 3]}
    task, widths = TASKS["multiclass"].from_json(known, made.task), Widths(3, 3, (3, 500), 3)
    return {
        Program.of(own, Architecture.of(own, widths, "softmax"), task): own
        for own in variant_configs(made).values()
    }


def stacked_epoch(program, own):
    given = state_shapes(program), traced_of(own, 0, 10, 9), ORDER
    state, traced, order = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct((2, *a.shape), a.dtype), given
    )
    every = StepSelection(np.int32(2), np.array([2, 1], np.int32), np.ones(2, bool))
    epoch = jax.vmap(functools.partial(train_rows, program, None), STACKED_AXES)
    return jax.jit(epoch).trace(
        state, traced, ROWS, order, every if program.logs else StepSelection()
    )


def operations(program):
    """Networks that differ only in their sizes and their numbers lower alike."""
    model = program.architecture.model
    parts = model.activation, model.standardise, model.dropout, bool(model.bins)
    return parts, program.optimizer.config.clip_norm, program.logs


def test_every_shipped_step_lowers_for_accelerators_with_no_scatter():
    every = *([f"model={name}"] for name in options("model")), EVERY_TOOL
    unlike = {operations(p): (p, own) for each in every for p, own in programs(*each).items()}
    for program, own in unlike.values():
        epoch = stacked_epoch(program, own)
        text = epoch.lower(lowering_platforms=("cuda", "tpu")).as_text()
        assert "stablehlo.dot_general" in text
        # A GPU that must repeat its bits takes a scatter's indices in turn. The log's has but one.
        assert program.logs or "stablehlo.scatter" not in text
        # The diagnostics stay a branch, and so cost nothing in the steps that skip them.
        assert not program.diagnoses or " cond[" in str(epoch.jaxpr)


def test_training_stays_in_float32_when_jax_allows_float64():
    with jax.enable_x64():
        program, own = programs("model=tabular_fast", *EVERY_TOOL).popitem()
        results = jax.tree.leaves(stacked_epoch(program, own).out_info)
    assert {result.dtype.name for result in results} == {"float32", "int32"}


@pytest.mark.parametrize("model", options("model"))
def test_the_ranges_of_a_shipped_search_share_their_programs(model):
    searched = config(f"model={model}").sweep.search
    keys = [each.partition("=")[0] for each in searched if "interval" in each]
    low, high = (programs(f"model={model}", *(f"{k}={n}" for k in keys)) for n in (0.01, 0.3))
    assert keys
    assert low.keys() == high.keys()
