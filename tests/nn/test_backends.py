"""The one forward pass gives the same outputs on the Flax, NumPy and ONNX back ends."""

from functools import partial

import jax
import numpy as np
import onnxruntime
import pytest

from mlpx.config.settings import SETTINGS, build
from mlpx.nn.activations import ACTIVATIONS, OUTPUTS
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import FLAX_BACKEND, weights_of
from mlpx.nn.backends.numpy import NUMPY, load, padded
from mlpx.nn.backends.onnx import ONNX
from mlpx.nn.backends.onnx_graph import Graph
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.flax_network import _build, abstract_network, flax_network, initial_weights
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Widths
from mlpx.nn.trees import named_arrays

TABLE = (5, 3, (2, 40, 3, 35))  # Numbers, continuous ones, and the sizes of the categories.
NORMS = SETTINGS["model.norm"].forms[0].__args__


def check(widths=TABLE, output="identity", pixels=False, **settings):
    flat = {f"model.{key}": value for key, value in ({"hidden": [7, 7]} | settings).items()}
    config = build(flat | {"dataset.name": "random"}, {})
    raw, generator = 1 if output == "sigmoid" else 3, np.random.default_rng(0)
    architecture = Architecture.of(config, Widths(*widths, raw, crossed=config.model.cross), output)
    weights = jax.tree.map(
        lambda a: generator.normal(0, 0.5, a.shape).astype(np.float32),
        abstract_network(architecture)[2],
    )
    for name, array in weights.batch_stats.items():
        if name.endswith((".var", ".high", ".low")):
            array[...] = abs(array) * (-1 if name.endswith(".low") else 1)
    if config.model.cross:
        weights.batch_stats["inputs.cross.pair"][:] = 0, widths[0] + len(widths[2]) - 1
        weights.batch_stats["inputs.cross.first_code"][:] = 1
    arrays = named_arrays(weights)
    numbers = generator.normal(0, 2, (21, widths[0])).astype(np.float32)
    numbers = generator.integers(0, 256, numbers.shape, np.uint8) if pixels else numbers
    codes = generator.integers(0, np.array(widths[2], int) + 1, (21, len(widths[2])), np.int32)

    first, second = (Initialiser(np.random.default_rng(0), NUMPY.as_floats(numbers)) for _ in "ab")
    drawn = initial_weights(architecture, first, 0), weights_of(_build(architecture, second))
    jax.tree.map(partial(np.testing.assert_array_equal, strict=True), *jax.device_get(drawn))

    network = load(architecture.build(NUMPY), arrays)
    flax = jax.jit(lambda *inputs: flax_network(architecture, weights).with_activations(*inputs))
    outputs, hidden = flax(numbers, codes)

    def run(rows, layer):
        last, layers = network.with_activations(padded(numbers[rows]), padded(codes[rows]))
        values = [last, *layers][layer]
        assert values.dtype == np.float32
        return values[: len(rows)]

    for layer, expected in enumerate([outputs, *hidden]):
        together = run(range(21), layer)
        np.testing.assert_allclose(together, expected, rtol=1e-4, atol=2e-5)
        np.testing.assert_array_equal(together, [run([row], layer)[0] for row in range(21)])

    graph, given = Graph(()), {"numbers": NUMPY.as_floats(numbers), "codes": codes.astype(np.int64)}
    inputs = [graph.input(name, a.dtype, ["rows", a.shape[1]]) for name, a in given.items()]
    graph.output("out", load(architecture.build(ONNX), arrays)(*inputs), outputs.shape[1])
    [exported] = onnxruntime.InferenceSession(graph.model({}).SerializeToString()).run(None, given)
    np.testing.assert_allclose(exported, outputs, rtol=1e-4, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "prelu"])
def test_activations_also_far_from_zero(name):
    x = np.array([[-1e9, -200, -30, *np.linspace(-6, 6, 97), 30, 200, 1e9]], np.float32)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        found = found = ACTIVATIONS[name](x, NUMPY)
    in_jax = jax.jit(lambda values: ACTIVATIONS[name](values, FLAX_BACKEND))(x)
    np.testing.assert_allclose(found, in_jax, rtol=1e-5, atol=1e-6)
    known = {"gelu": lambda values: jax.nn.gelu(values, approximate=False)}
    expected = jax.jit(known.get(name) or getattr(jax.nn, name))(x)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_every_activation_in_a_network():
    check(hidden=[5] * len(ACTIVATIONS), activation=list(ACTIVATIONS))


@pytest.mark.slow
@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("norm", NORMS)
def test_blocks_and_norms(block, norm):
    check(block=block, norm=norm, bias=norm != "layer")


@pytest.mark.parametrize("output", OUTPUTS)
def test_outputs(output):
    check(output=output, hidden=[])


@pytest.mark.parametrize("widths", [TABLE, (4, 4, ()), (2, 0, ()), (0, 0, (3, 50))])
@pytest.mark.parametrize(
    "settings",
    [
        {"bins": 5, "smooth_clip": 3, "input_scale": "column", "one_hot_limit": 2},
        {"bins": 1, "standardise": True, "input_scale": True, "one_hot_limit": 0},
        {"cross": True, "input_scale": "column", "one_hot_limit": 2},
    ],
)
def test_the_input_stage(widths, settings):
    check(widths, hidden=[], **settings)


def test_pixels_through_a_layer_that_is_multiplied_in_parts(monkeypatch):
    monkeypatch.setattr("mlpx.nn.backends.numpy.MAX_MULTIPLICATIONS", 1)
    check((9, 9, ()), pixels=True)
