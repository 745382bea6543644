import jax
import numpy as np
import pytest

from mlpx.config.schema import Config, ModelConfig
from mlpx.engine.xla_options import SERIAL_LOOPS, SINGLE_PRODUCTS, training_options, usual_options
from mlpx.nn.architecture import Architecture
from mlpx.nn.inputs import Widths


@pytest.mark.parametrize(
    ("model", "more"),
    [
        (ModelConfig(hidden=(8,)), SERIAL_LOOPS),
        (ModelConfig(hidden=(256,), members=2), SERIAL_LOOPS),
        (ModelConfig(hidden=(256,)), ()),
        (ModelConfig(hidden=(1024,), members=2), ()),
    ],
)
def test_options_follow_the_size_and_xla_takes_them(model, more):
    architecture = Architecture.of(Config(model=model), Widths(784, 784, (), 10), "softmax")
    options = training_options("cpu", architecture, 128)
    assert options == usual_options("cpu") + SINGLE_PRODUCTS + more
    assert training_options("gpu", architecture, 128) == usual_options("gpu")
    x = jax.device_put(np.eye(4, dtype=np.float32), jax.devices("cpu")[0])
    np.testing.assert_array_equal(jax.jit(lambda a: a @ a, compiler_options=dict(options))(x), x)
