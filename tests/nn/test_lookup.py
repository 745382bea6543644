"""The input stage trains without a scatter on an accelerator."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers.commands import config
from helpers.sample_data import churn

from mlpx.engine.epoch import train_rows
from mlpx.engine.state import Program, state_shapes, traced_of
from mlpx.engine.step import Examples
from mlpx.nn import lookup
from mlpx.nn.architecture import architecture_of
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment

pytestmark = pytest.mark.slow


def gradient(table, places, weights):
    return jax.grad(lambda t: (lookup.lookup(t, places) * weights).sum())(table)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (9, 301), (5000, 64)])
def test_every_way_gives_the_sums(size, count):
    generator = np.random.default_rng(0)
    places = generator.integers(size // 4, size - size // 4, count, dtype=np.int32)
    values = generator.normal(size=(count, 3)).astype(np.float32)
    np.add.at(sums := np.zeros((size, 3), np.float32), places, values)
    for way in (lookup.sums_by_product, lookup.sums_by_sorting):
        found = jax.jit(way, static_argnums=2)(values, places, size)
        np.testing.assert_allclose(found, sums, atol=1e-5)
    np.testing.assert_allclose(jax.jit(gradient)(sums, places, values), sums, atol=1e-5)


def test_many_categories_make_no_large_array():
    table, places = np.zeros((50_000, 4), np.float32), np.zeros(1024, np.int32)
    traced = jax.jit(gradient).trace(table, places, table[:1024])
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.scatter" not in text
    assert "50000x1024" not in text


@pytest.mark.parametrize(
    "model",
    [
        ("model=tabular_fast",),
        ("model=mlp", "model.input_scale=column", "model.column_dropout=0.1"),
    ],
)
def test_a_step_for_a_gpu_has_no_scatter(model):
    trial = build_experiment(config(*churn(), *model), DataCache())
    own, data = trial.variants[0].config, trial.data
    architecture = architecture_of(
        own, data.encoder, data.task.width, data.task.output, without=("size", "plan")
    )
    program = Program.of(own, architecture, data.task)
    step = jax.jit(partial(train_rows, program, None)).trace(
        state_shapes(program),
        traced_of(own, 0, 10, 100),
        Examples(*data.train[:4]),
        np.zeros((2, 64), np.int32),
    )
    assert "stablehlo.scatter" not in step.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.scatter" in step.lower(lowering_platforms=("cpu",)).as_text()
