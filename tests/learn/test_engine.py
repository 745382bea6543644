"""The engine against plain NumPy, written from the textbook formulas."""

from typing import get_args

import jax
import numpy as np
import pytest
from support import config

from mlpx.config import schema
from mlpx.config.settings import SETTINGS, untraced
from mlpx.learn.activations import ACTIVATIONS
from mlpx.learn.dropout import dropout, fold_in
from mlpx.learn.engine import Examples, batch_loss, train_rows
from mlpx.learn.initialisers import Start
from mlpx.learn.inputs import Widths, bin_edges
from mlpx.learn.layers import Training
from mlpx.learn.network import Architecture
from mlpx.learn.optimizers import DIRECTIONS, SCHEDULES, schedule
from mlpx.learn.state import Program, first_state, traced_of
from mlpx.learn.tasks import Objective

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(7, 3)).astype(np.float32)
CLASSES = np.array([0, 1, 2, 1, 0, 2, 2], np.int32)
AMOUNTS = GENERATOR.uniform(0, 3, (7, 2)).astype(np.float32)
WEIGHTS = GENERATOR.uniform(0.5, 2, 7).astype(np.float32)
NAMES = ["hidden.0.dense.kernel", "hidden.0.dense.bias", "output.kernel", "output.bias"]


def setup(*overrides, objective=Objective("softmax"), outputs=3, targets=CLASSES, weights=None):  # noqa: B008
    made = config(
        "model=mlp",
        "model.hidden=[4]",
        "model.activation=tanh",
        "model.bias_init=normal",
        *overrides,
    )
    program = Program(
        Architecture(untraced(made.model), Widths(3, 3, (), outputs)), objective, made.optimizer
    )
    rows = Examples(X, np.empty((7, 0), np.int32), targets, weights)
    return program, first_state(program, 0, 0, X), traced_of(made, 0, 10), rows


def run(program, state, traced, rows, order):
    return jax.jit(train_rows, static_argnums=(0, 1))(
        program, None, state, traced, rows, np.array(order)
    )


def outputs(parameters, x):
    w1, b1, w2, b2 = (parameters[name] for name in NAMES)
    hidden = np.tanh(x @ w1 + b1)
    return hidden @ w2 + b2, hidden


def cross_entropy(z, classes, smoothing=0.0):
    chances = np.exp(z) / np.exp(z).sum(1, keepdims=True)
    soft = np.eye(z.shape[1])[classes] * (1 - smoothing) + smoothing / z.shape[1]
    return -(soft * np.log(chances)).sum(1)


def gradients(loss, parameters):
    """By central differences, in 64 bits."""
    found = {name: np.zeros(array.shape) for name, array in parameters.items()}
    for name, array in parameters.items():
        for place in np.ndindex(array.shape):
            nudge = np.zeros(array.shape)
            nudge[place] = 1e-6
            up, down = (loss(parameters | {name: array + sign * nudge}) for sign in (1, -1))
            found[name][place] = (up - down) / 2e-6
    return found


def huber(error):
    return np.where(abs(error) <= 0.7, error**2 / 2, 0.7 * (abs(error) - 0.35))


def binary(z):
    chance, truth = 1 / (1 + np.exp(-z[:, 0])), (CLASSES > 0) * 0.9 + 0.05
    return -truth * np.log(chance) - (1 - truth) * np.log(1 - chance)


LOSSES = {
    "softmax": (
        Objective("softmax", label_smoothing=0.1),
        3,
        CLASSES,
        lambda z: cross_entropy(z, CLASSES, 0.1),
    ),
    "sigmoid": (Objective("sigmoid", label_smoothing=0.1), 1, np.minimum(CLASSES, 1), binary),
    "mse": (Objective("identity"), 2, AMOUNTS, lambda z: ((z - AMOUNTS) ** 2).mean(1)),
    "mae": (Objective("identity", "mae"), 2, AMOUNTS, lambda z: abs(z - AMOUNTS).mean(1)),
    "huber": (
        Objective("softplus", "huber", 0.7),
        2,
        AMOUNTS,
        lambda z: huber(np.log1p(np.exp(z)) - AMOUNTS).mean(1),
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_loss_and_gradients_with_weights_and_penalties(name):
    objective, width, targets, formula = LOSSES[name]
    strengths = {"weight": (0.01, 0.02), "bias": (0.03, 0.04), "activation": (0.05, 0.06)}
    penalties = [
        f"model.{what}_l{n}={s}" for what, pair in strengths.items() for n, s in enumerate(pair, 1)
    ]
    program, state, traced, rows = setup(
        *penalties, objective=objective, outputs=width, targets=targets, weights=WEIGHTS
    )

    def loss(parameters):
        z, hidden = outputs(parameters, X.astype(float))
        total = (formula(z) * WEIGHTS).mean() + (0.05 * abs(hidden) + 0.06 * hidden**2).sum(
            1
        ).mean()
        for key, array in parameters.items():
            l1, l2 = strengths["bias" if key.endswith("bias") else "weight"]
            total += (l1 * abs(array) + l2 * array**2).sum()
        return total

    training = Training(np.ones(7, np.float32), 7, traced.dropout_rates, traced.dropout_key)
    differentiate = jax.jit(jax.value_and_grad(batch_loss, has_aux=True), static_argnums=2)
    (value, _), found = differentiate(*state.weights, program, rows, training)
    exact = {key: array.astype(float) for key, array in state.weights.learnt.items()}
    assert value == pytest.approx(loss(exact), rel=1e-5)
    for key, gradient in gradients(loss, exact).items():
        np.testing.assert_allclose(found[key], gradient, atol=1e-5)


def sgd(g, memory, t):
    return g


def momentum(g, memory, t):
    memory["v"] = 0.9 * memory.get("v", 0) + g
    return memory["v"]


def nesterov(g, memory, t):
    return g + 0.9 * momentum(g, memory, t)


def rmsprop(g, memory, t):
    memory["s"] = 0.9 * memory.get("s", 0) + 0.1 * g**2
    return g / np.sqrt(memory["s"] + 1e-7)


def adam(g, memory, t):
    memory["m"] = 0.9 * memory.get("m", 0) + 0.1 * g
    memory["s"] = 0.999 * memory.get("s", 0) + 0.001 * g**2
    return memory["m"] / (1 - 0.9**t) / (np.sqrt(memory["s"] / (1 - 0.999**t)) + 1e-8)


RULES = {"sgd": sgd, "rmsprop": rmsprop, "adam": adam, "adamw": adam}


@pytest.mark.parametrize(
    ("name", "rule", "decay", "clip"),
    [
        *((name, RULES[name], 0.5 * (name == "adamw"), None) for name in DIRECTIONS),
        ("momentum", momentum, 0, None),
        ("momentum", nesterov, 0, None),
        ("sgd", sgd, 0.5, 0.1),
    ],
)
def test_steps_of_each_optimizer(name, rule, decay, clip):
    settings = {
        "learning_rate": 0.05,
        "weight_decay": decay,
        "nesterov": rule is nesterov,
        "clip_norm": clip or "null",
    }
    program, state, traced, rows = setup(
        f"optimizer={name}", *(f"optimizer.{k}={v}" for k, v in settings.items())
    )
    order = [[3, 0, 5], [6, 1, 2], [4, -1, -1]]  # The last batch has one row.
    parameters = {key: array.astype(float) for key, array in state.weights.learnt.items()}
    memory, losses = {key: {} for key in parameters}, 0
    for t, batch in enumerate(([n for n in line if n >= 0] for line in order), start=1):

        def loss(p, batch=batch):
            return cross_entropy(outputs(p, X[batch].astype(float))[0], CLASSES[batch]).mean()

        losses, found = losses + loss(parameters) * len(batch), gradients(loss, parameters)
        shrink = min(1, (clip or np.inf) / np.sqrt(sum((g**2).sum() for g in found.values())))
        for key, array in parameters.items():
            pull = rule(found[key] * shrink, memory[key], t) + decay * array * key.endswith(
                "kernel"
            )
            parameters[key] = array - 0.05 * pull
    after, totals = run(program, state, traced, rows, order)
    assert totals.loss == pytest.approx(losses, rel=1e-4)
    for key, array in parameters.items():
        np.testing.assert_allclose(after.weights.learnt[key], array, atol=2e-5)


def test_padding_reaches_no_batch_statistic():
    given = setup("model.norm=batch", "optimizer=sgd", "model.activation_l2=0.1")
    (plain, totals), (padded, padded_totals) = (run(*given, [[1, 2, 3] + [-1] * n]) for n in (0, 3))
    assert padded_totals.loss == pytest.approx(float(totals.loss), rel=1e-5)
    for key, array in plain.weights.learnt.items():
        np.testing.assert_allclose(padded.weights.learnt[key], array, atol=1e-6)
    learnt = given[1].weights.learnt
    mean = (X[1:4] @ learnt[NAMES[0]] + learnt[NAMES[1]]).mean(0)
    np.testing.assert_allclose(plain.weights.fixed["hidden.0.norm.mean"], 0.1 * mean, atol=1e-6)
    np.testing.assert_allclose(padded.weights.fixed["hidden.0.norm.mean"], 0.1 * mean, atol=1e-6)
    alone, _ = run(*given, [[1, -1, -1]])
    np.testing.assert_array_equal(alone.weights.fixed["hidden.0.norm.variance"], 1)


def test_decay_spares_biases_scales_and_slopes():
    parts = "model.norm=layer", "model.activation=prelu", "model.input_scale=true", "optimizer=sgd"
    free, decayed = (
        run(*setup(*parts, f"optimizer.weight_decay={d}"), [[0, 1]])[0].weights.learnt
        for d in (0, 1)
    )
    assert {name for name in free if (free[name] != decayed[name]).any()} == {NAMES[0], NAMES[2]}


def test_constraints_hold_after_a_step():
    after, _ = run(*setup("model.max_norm=0.3", "model.non_negative=true"), [[0, 1]])
    for name in (NAMES[0], NAMES[2]):
        kernel = np.asarray(after.weights.learnt[name])
        assert kernel.min() == 0
        assert np.linalg.norm(kernel, axis=0).max() == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("constant", [1, 1, 1]), ("inverse_time", [1, 1 / 3, 1 / 4.5]), ("cosine", [1, 0.5, 0.03806])],
)
def test_schedules_follow_their_warm_up(name, expected):
    optimizer = schema.OptimizerConfig(schedule=name, decay=0.5, warmup=0.2)
    shares = schedule(optimizer, np.array([0.0, 1, 2, 6, 9]), np.float32(10))
    np.testing.assert_allclose(shares, [1 / 3, 2 / 3, *expected], rtol=1e-3)


def test_dropout_is_unbiased_and_independent():
    key, ones = np.uint32(7), np.ones((400, 250), np.float32)
    masks = [np.asarray(dropout(ones, np.float32(0.3), fold_in(key, step))) for step in range(2)]
    assert (masks[0] == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert masks[0].mean() == pytest.approx(1, abs=0.01)
    for other in (masks[1], np.roll(masks[0], 1, 0), np.roll(masks[0], 1, 1)):
        assert abs(np.corrcoef(masks[0].ravel(), other.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("name", get_args(schema.Initialiser))
def test_initialisers_have_their_variance(name):
    variance = {"glorot": 2 / 500, "he": 2 / 400, "lecun": 1 / 400, "normal": 0.01, "zeros": 0}
    drawn = Start(np.random.default_rng(0)).named(name, (400, 100), (400, 100), 0.1)
    assert drawn.var() == pytest.approx(variance[name.split("_")[0]], rel=0.03)


def test_mish_is_its_definition():
    x = np.linspace(-30, 90, 500, dtype=np.float32)
    np.testing.assert_allclose(
        ACTIVATIONS["mish"](x, None), x * np.tanh(np.logaddexp(0, x)), rtol=1e-5, atol=1e-9
    )


def test_a_common_value_takes_one_bin():
    values = np.r_[np.zeros(900), np.arange(1, 101)]
    assert len(np.unique(bin_edges(values, 10))) >= 10


def test_every_name_in_the_schema_has_its_entry():
    assert set(get_args(schema.Activation)) == set(ACTIVATIONS)
    assert set(get_args(SETTINGS["optimizer.name"].forms[0])) == set(DIRECTIONS)
    assert set(get_args(SETTINGS["optimizer.schedule"].forms[0])) == set(SCHEDULES)
