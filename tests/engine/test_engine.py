"""The engine against plain NumPy, written from the textbook formulas."""

from typing import get_args

import jax
import numpy as np
import pytest
from helpers.commands import RANDOM, config, refused

from mlpx.config import schema
from mlpx.engine.check_plugins import check_user_parts
from mlpx.engine.epoch import StepSelection, train_rows
from mlpx.engine.hooks import Batch
from mlpx.engine.optimizers import ALGORITHMS, ZERO_STATE
from mlpx.engine.schedules import SCHEDULES, rate_multipliers
from mlpx.engine.state import Program, first_state, traced_of
from mlpx.engine.step import Examples, batch_loss
from mlpx.nn.activations import ACTIVATIONS
from mlpx.nn.architecture import Architecture
from mlpx.nn.backends.flax import FLAX_BACKEND
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.dropout import dropout, fold_in
from mlpx.nn.flax_network import flax_network
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Widths
from mlpx.nn.numbers import bin_edges
from mlpx.nn.training_step import TrainingStep
from mlpx.tasks import TASKS

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(7, 3)).astype(np.float32)
CLASSES = np.array([0, 1, 2, 1, 0, 2, 2], np.int32)
AMOUNTS = GENERATOR.uniform(0, 3, (7, 2)).astype(np.float32)
WEIGHTS = GENERATOR.uniform(0.5, 2, 7).astype(np.float32)
NAMES = ["hidden.0.dense.kernel", "hidden.0.dense.bias", "output.kernel", "output.bias"]


def setup(*overrides, task="multiclass", targets=CLASSES, weights=None, categories=()):
    small = "model=mlp", "model.hidden=[4]", "model.activation=tanh", "model.bias_init=normal"
    made = config(*small, *overrides)
    output = made.task.output or next(iter(TASKS[task].output_layers_for(made.task).values()))
    labels, counts = (each.tolist() for each in np.unique(targets, return_counts=True))
    known = {
        "names": ["a", "b"],
        "output": output,
        "classes": list(map(str, labels)),
        "counts": counts,
    }
    if task == "multilabel":
        known |= {"counts": [[2, 5], [5, 2]], "threshold": [0.5, 0.5]}
    fitted = TASKS[task].from_json(known, made.task)
    architecture = Architecture.of(made, Widths(3, 3, categories, fitted.width), output)
    program = Program.of(made, architecture, fitted)
    rows = Examples(X, np.tile(CLASSES[:, None] + 1, len(categories)), targets, weights)
    sample = X.repeat(5, 0)  # Rarer values would share a bin.
    state = first_state(program, made, 0, Initialiser(sample=sample))
    return program, state, traced_of(made, 0, 10, 7), rows


def run(program, state, traced, rows, order, diagnosed=None):
    return jax.jit(train_rows, static_argnums=(0, 1))(
        program, None, state, traced, rows, np.array(order), StepSelection(diagnosed=diagnosed)
    )


def outputs(parameters, x):
    w1, b1, w2, b2 = (parameters[name] for name in NAMES)
    hidden = np.tanh(x @ w1 + b1)
    return hidden @ w2 + b2, hidden


def cross_entropy(z, classes, smoothing=0.0):
    probabilities = np.exp(z) / np.exp(z).sum(1, keepdims=True)
    soft = np.eye(z.shape[1])[classes] * (1 - smoothing) + smoothing / z.shape[1]
    return -(soft * np.log(probabilities)).sum(1)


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


def poisson(z):
    mean = np.log1p(np.exp(z))
    return (AMOUNTS * np.log(AMOUNTS / mean) - AMOUNTS + mean).mean(1)


def pinball(z):
    errors, levels = AMOUNTS[:, :1] - z, np.array([0.2, 0.7])
    return np.maximum(levels * errors, (levels - 1) * errors).mean(1)


def binary(z):
    chance, truth = 1 / (1 + np.exp(-z[:, 0])), (CLASSES > 0) * 0.9 + 0.05
    return -truth * np.log(chance) - (1 - truth) * np.log(1 - chance)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def labels(z):
    return -np.log(np.where(LABELS, sigmoid(z), sigmoid(-z))).mean(1)


LABELS = np.stack([CLASSES > 0, CLASSES == 1], axis=1).astype(np.float32)
SMOOTHED = ["task.label_smoothing=0.1"]
LOSSES = {
    ("multiclass", "cross_entropy"): (SMOOTHED, CLASSES, lambda z: cross_entropy(z, CLASSES, 0.1)),
    ("binary", "cross_entropy"): (SMOOTHED, np.minimum(CLASSES, 1), binary),
    ("multiclass", "mse"): (
        [],
        CLASSES,
        lambda z: ((sigmoid(z) - np.eye(3)[CLASSES]) ** 2).mean(1),
    ),
    ("binary", "mse"): (
        [],
        np.minimum(CLASSES, 1),
        lambda z: (sigmoid(z[:, 0]) - (CLASSES > 0)) ** 2,
    ),
    ("multilabel", "cross_entropy"): ([], LABELS, labels),
    ("multilabel", "mse"): ([], LABELS, lambda z: ((sigmoid(z) - LABELS) ** 2).mean(1)),
    ("regression", "mse"): ([], AMOUNTS, lambda z: ((z - AMOUNTS) ** 2).mean(1)),
    ("quantile", "pinball"): (["task.quantiles=[0.2,0.7]"], AMOUNTS[:, :1], pinball),
    ("regression", "mae"): ([], AMOUNTS, lambda z: abs(z - AMOUNTS).mean(1)),
    ("regression", "poisson"): (["task.output=softplus"], AMOUNTS, poisson),
    ("regression", "huber"): (
        ["task.output=softplus", "task.huber_delta=0.7"],
        AMOUNTS,
        lambda z: huber(np.log1p(np.exp(z)) - AMOUNTS).mean(1),
    ),
}


# An autoencoder has the losses of a regression.
OFFERED = [(task, name) for task in TASKS if task != "autoencoder" for name in TASKS[task].losses]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), OFFERED)
def test_loss_and_gradients_with_weights_and_penalties(task, name):
    settings, targets, formula = LOSSES[task, name]
    strengths = {"weight": (0.01, 0.02), "bias": (0.03, 0.04), "activation": (0.05, 0.06)}
    penalties = [
        f"model.{what}_l{n}={s}" for what, pair in strengths.items() for n, s in enumerate(pair, 1)
    ]
    program, state, traced, rows = setup(
        *penalties, *settings, f"task.loss={name}", task=task, targets=targets, weights=WEIGHTS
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

    training = TrainingStep(np.ones(7, np.float32), 7, traced.dropout_rates, traced.dropout_key)
    differentiate = jax.jit(jax.value_and_grad(batch_loss, has_aux=True), static_argnums=2)
    (value, _), found = differentiate(
        *state.weights, program, rows, training, traced.input_penalties
    )
    exact = {key: array.astype(float) for key, array in state.weights.params.items()}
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


def lion(g, memory, t):
    direction = np.sign(0.9 * memory.get("m", 0) + 0.1 * g)
    memory["m"] = 0.99 * memory.get("m", 0) + 0.01 * g
    return direction


def adagrad(g, memory, t):
    memory["s"] = memory.get("s", 0.1) + g**2  # Its state does not start at zero.
    return g / np.sqrt(memory["s"] + 1e-7)


RULES = {
    "adagrad": adagrad,
    "sgd": sgd,
    "rmsprop": rmsprop,
    "adam": adam,
    "adamw": adam,
    "lion": lion,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rule", "decay", "clip"),
    [
        *((name, RULES[name], 0.5 * (name == "adamw"), None) for name in RULES),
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
        "optimizer.name=adagrad" if name == "adagrad" else f"optimizer={name}",
        *(f"optimizer.{k}={v}" for k, v in settings.items()),
    )
    order = [[3, 0, 5], [6, 1, 2], [4, -1, -1]]  # The last batch has one row.
    parameters = {key: array.astype(float) for key, array in state.weights.params.items()}
    memory, losses = {key: {} for key in parameters}, 0
    for t, batch in enumerate(([n for n in line if n >= 0] for line in order), start=1):

        def loss(p, batch=batch):
            return cross_entropy(outputs(p, X[batch].astype(float))[0], CLASSES[batch]).mean()

        losses, found = losses + loss(parameters) * len(batch), gradients(loss, parameters)
        shrink = min(1, (clip or np.inf) / np.sqrt(sum((g**2).sum() for g in found.values())))
        for key, array in parameters.items():
            update = rule(found[key] * shrink, memory[key], t) + decay * array * key.endswith(
                "kernel"
            )
            parameters[key] = array - 0.05 * update
    after, totals = run(program, state, traced, rows, order)
    assert totals.loss == pytest.approx(losses, rel=1e-4)
    for key, array in parameters.items():
        np.testing.assert_allclose(after.weights.params[key], array, atol=2e-5)


@pytest.mark.slow
def test_padding_reaches_no_batch_statistic():
    given = setup("model.norm=batch", "optimizer=sgd", "model.activation_l2=0.1")
    (plain, totals), (padded, padded_totals) = (run(*given, [[1, 2, 3] + [-1] * n]) for n in (0, 3))
    assert padded_totals.loss == pytest.approx(float(totals.loss), rel=1e-5)
    for key, array in plain.weights.params.items():
        np.testing.assert_allclose(padded.weights.params[key], array, atol=1e-6)
    params = given[1].weights.params
    mean = (X[1:4] @ params[NAMES[0]] + params[NAMES[1]]).mean(0)
    np.testing.assert_allclose(
        plain.weights.batch_stats["hidden.0.norm.mean"], 0.1 * mean, atol=1e-6
    )
    np.testing.assert_allclose(
        padded.weights.batch_stats["hidden.0.norm.mean"], 0.1 * mean, atol=1e-6
    )
    alone, _ = run(*given, [[1, -1, -1]])
    np.testing.assert_array_equal(alone.weights.batch_stats["hidden.0.norm.var"], 1)


def test_decay_spares_biases_scales_and_slopes():
    parts = "model.norm=layer", "model.activation=prelu", "model.input_scale=true", "optimizer=sgd"
    free, decayed = (
        run(*setup(*parts, f"optimizer.weight_decay={d}"), [[0, 1]])[0].weights.params
        for d in (0, 1)
    )
    assert {name for name in free if (free[name] != decayed[name]).any()} == {NAMES[0], NAMES[2]}


def test_constraints_hold_after_a_step():
    after, _ = run(*setup("model.max_norm=0.3", "model.non_negative=true"), [[0, 1]])
    for name in (NAMES[0], NAMES[2]):
        kernel = np.asarray(after.weights.params[name])
        assert kernel.min() == 0
        assert np.linalg.norm(kernel, axis=0).max() == pytest.approx(0.3)


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules_follow_their_warm_up(name):
    expected = {
        "constant": [1, 1, 1],
        "inverse_time": [1, 1 / 3, 1 / 4.5],
        "cosine": [1, 0.5, 0.03806],
        "linear": [1, 0.5, 0.125],
        "step": [1, 0.1, 0.01],
    }[name]
    optimizer = schema.OptimizerConfig(schedule=name, decay=0.5, warmup=0.2)
    shares = rate_multipliers(
        SCHEDULES[name], optimizer, np.array([0.0, 1, 2, 6, 9]), np.float32(10)
    )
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
    drawn = Initialiser(np.random.default_rng(0)).named(name, (400, 100), (400, 100), 0.1)
    assert drawn.var() == pytest.approx(variance[name.split("_")[0]], rel=0.03)


def test_mish_is_its_definition():
    x = np.linspace(-30, 90, 500, dtype=np.float32)
    np.testing.assert_allclose(
        ACTIVATIONS["mish"](x, FLAX_BACKEND), x * np.tanh(np.logaddexp(0, x)), rtol=1e-5, atol=1e-9
    )


def test_a_common_value_takes_one_bin():
    values = np.r_[np.zeros(900), np.arange(1, 101)]
    assert len(np.unique(bin_edges(values, 10))) >= 10


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_optax_optimizer_goes_downhill_at_its_default(name):
    program, state, traced, rows = setup(f"optimizer.name={name}")
    check_user_parts(program, config(f"optimizer.name={name}"), Batch(*rows[:3]))
    order = np.tile(np.arange(7), (20, 1))
    state, first = run(program, state, traced, rows, order)
    _, second = run(program, jax.device_get(state), traced, rows, order)
    assert second.loss < first.loss * 0.9995


@pytest.mark.slow
def test_the_average_is_a_moving_mean_of_the_steps():
    program, state, traced, rows = setup("optimizer=sgd", "optimizer.averaging=0.2")
    order, average = np.random.default_rng(0).integers(0, 7, (10, 3)), state.weights.params
    in_one_go, _ = run(program, state, traced, rows, order)
    for step, batch in enumerate(order):
        state, _ = run(program, state, traced, rows, [batch])
        span = min(0.2 * 10, 1 + step / 4)
        newest = state.weights.params
        average = {n: a + (np.asarray(newest[n], float) - a) / span for n, a in average.items()}
    for name, array in average.items():
        np.testing.assert_allclose(in_one_go.final_weights.params[name], array, atol=1e-6)
        assert abs(array - in_one_go.weights.params[name]).max() > 1e-4


@pytest.mark.slow
def test_the_input_layers_have_their_own_rates():
    parts = "model.input_scale=true", "model.bins=3", "model.one_hot_limit=0", "optimizer=sgd"
    rates = "model.scale_rate=3", "model.embedding_rate=7", "optimizer.weight_decay=0.5"
    program, state, traced, rows = setup(*parts, *rates, categories=(3,))
    step = TrainingStep(np.ones(7, np.float32), 7, traced.dropout_rates, traced.dropout_key)
    slopes, _ = jax.jit(jax.grad(batch_loss, has_aux=True), static_argnums=2)(
        *state.weights, program, rows, step, np.zeros(3)
    )
    after, _ = run(program, state, traced, rows, [range(7)])
    factors = {"inputs.scale": 3, "inputs.numbers.kernel": 7, "inputs.table.embedding": 7}
    assert factors.keys() < slopes.keys()
    for name, before in state.weights.params.items():
        decay = 0 if name.endswith(("bias", "scale")) else 0.5
        expected = before - 0.05 * factors.get(name, 1) * (slopes[name] + decay * before)
        np.testing.assert_allclose(after.weights.params[name], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_are_their_formulas(name):
    program, state, *_ = setup(f"model.block={name}", "model.hidden=[4,4]")
    params, x = jax.device_get(state.weights.params), X

    def linear(layer, x):
        return x @ params[f"{layer}.kernel"] + params[f"{layer}.bias"]

    for block in ("hidden.0", "hidden.1"):
        dense = np.tanh(linear(f"{block}.dense", x))
        if name == "residual":
            kept = x if block == "hidden.1" else linear(f"{block}.shortcut", x)
            x = kept + linear(f"{block}.mix", dense)
        else:
            x = dense if name == "dense" else dense * linear(f"{block}.value", x)
    expected = jax.nn.log_softmax(linear("output", x))
    np.testing.assert_allclose(
        flax_network(program.architecture, state.weights)(X), expected, atol=1e-5
    )


@pytest.mark.slow
def test_gates_and_the_input_stages_penalties():
    parts = "model.input_scale=column", "model.bins=3", "model.one_hot_limit=0"
    strengths = "model.scale_l1=0.3", "model.bins_l1=0.2", "model.category_l2=5"
    program, state, traced, rows = setup(*parts, *strengths, categories=(3,))
    params = {
        n: GENERATOR.normal(size=a.shape).astype("f") for n, a in state.weights.params.items()
    }
    step = TrainingStep(np.ones(7, np.float32), 7, traced.dropout_rates, traced.dropout_key)
    free, held = (
        batch_loss(params, state.weights.batch_stats, program, rows, step, penalties)[0]
        for penalties in (np.zeros(3), traced.input_penalties)
    )
    absolute = (
        0.3 * abs(params["inputs.scale"]).sum() + 0.2 * abs(params["inputs.numbers.kernel"]).sum()
    )
    squared = 5 * (params["inputs.table.embedding"] ** 2).sum()
    assert held - free == pytest.approx(absolute / 7**0.5 + squared / 7, rel=1e-4)
    params["inputs.scale"][[0, 3]] = 0  # The first number, and the category.
    network = flax_network(program.architecture, state.weights._replace(params=params))
    moved = X + np.array([[1, 0, 0]], "f")
    np.testing.assert_array_equal(network(X, rows.codes), network(moved, rows.codes[::-1]))


@pytest.mark.slow
def test_each_layers_figures():
    settings = "model.activation=relu", "optimizer=sgd", "optimizer.clip_norm=0.1"
    program, state, traced, rows = setup(*settings, "trainer.diagnostics=true")
    state.weights.params[NAMES[1]][0] = -100  # One of the four units is dead.
    order = [[3, 0, 5], [6, 1, 2], [4, -1, -1]]
    log = run(program, state, traced, rows, order, np.array([True, False, False]))[1].log

    def layers(p, x):
        hidden = np.maximum(x @ p[NAMES[0]] + p[NAMES[1]], 0)
        return hidden, hidden @ p[NAMES[2]] + p[NAMES[3]]

    def loss(p):
        return cross_entropy(layers(p, X[order[0]])[1], CLASSES[order[0]]).mean()

    def norms(arrays):
        return [np.sqrt(sum((arrays[n] ** 2).sum() for n in NAMES[at : at + 2])) for at in (0, 2)]

    before = {name: array.astype(float) for name, array in state.weights.params.items()}
    slopes = gradients(loss, before)
    updates = {name: -0.05 * 0.1 * g / np.hypot(*norms(slopes)) for name, g in slopes.items()}
    after = {name: before[name] + updates[name] for name in NAMES}
    spreads = [values.std() for values in layers(after, X)]
    expected = [norms(after), norms(slopes), norms(updates), spreads, [0.25, np.nan]]
    np.testing.assert_allclose(np.array(log.layers)[:, 0], expected, rtol=1e-3)
    assert log.loss[0] == pytest.approx(loss(before), rel=1e-5)


@pytest.mark.slow
def test_a_shortcut_hides_no_dead_unit():
    program, state, traced, rows = setup("model.block=residual", "trainer.diagnostics=true")
    state.weights.params[NAMES[1]][:2] = 100  # Where tanh is flat.
    log = run(program, state, traced, rows, [range(7)], np.array([True]))[1].log
    assert log.layers.dead_share[0, 0] == 0.5


def test_watching_is_compiled_in_only_when_asked_for():
    def text(*settings):
        program, *given = setup(*settings)
        lines = StepSelection(diagnosed=np.ones(2, bool) if program.diagnoses else None)
        jitted = jax.jit(train_rows, static_argnums=(0, 1))
        return jitted.lower(program, None, *given, np.zeros((2, 3), np.int32), lines).as_text()

    assert "stablehlo.case" in text("trainer.diagnostics=true")
    assert "stablehlo.case" not in text("trainer.log_every=1")
    assert "dynamic_update_slice" not in text()


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [1, 2, 3])
def test_a_frozen_layer_keeps_its_bits_whatever_acts_on_the_others(frozen):
    inputs = "model.input_scale=column", "model.bins=3", "model.one_hot_limit=0"
    layers = "model.hidden=[4,4]", "model.norm=batch", "model.max_norm=0.1", "model.weight_l2=0.1"
    optimizer = "optimizer.weight_decay=0.5", "optimizer.averaging=0.5"
    given = setup(*inputs, *layers, *optimizer, f"model.freeze=[{frozen}]", categories=(3,))
    before, after = (
        given[1].weights,
        run(*given, [[0, 1, 2], [3, 4, 5], [6, 0, 1]])[0].final_weights,
    )
    starts = {1: ("inputs.", "hidden.0."), 2: "hidden.1.", 3: "output."}[frozen]
    for name, array in (before.params | before.batch_stats).items():
        kept = name.startswith(starts) or name.endswith(("middle", "slope"))
        if not name.endswith("dense.bias") or kept:  # Batch norm leaves such a bias no gradient.
            assert np.array_equal(array, (after.params | after.batch_stats)[name]) == kept, name


def test_a_frozen_layer_counts_in_no_clipping_and_uses_its_running_statistics():
    settings = "model.norm=batch", "optimizer=sgd", "optimizer.clip_norm=0.01"
    program, state, traced, rows = setup(*settings, "model.freeze=[1]")
    after, totals = run(program, state, traced, rows, [range(7)])
    moves = [after.weights.params[name] - state.weights.params[name] for name in NAMES[2:]]
    assert np.sqrt(sum((m**2).sum() for m in moves)) == pytest.approx(0.05 * 0.01, rel=1e-3)
    predicted = np.asarray(jax.jit(flax_network(program.architecture, state.weights))(X))
    assert totals.loss == pytest.approx(-predicted[np.arange(7), CLASSES].sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("layers", "words"), [("[3]", "layer 3"), ("[2,1,1]", "every layer"), ("[0]", "at least 1")]
)
def test_layers_that_cannot_be_frozen_are_refused(layers, words):
    assert words in refused("train", *RANDOM, f"model.freeze={layers}")


@pytest.mark.parametrize("name", ZERO_STATE)
def test_a_state_made_without_compiling_is_the_optimizers_own(name):
    program, state, traced, _ = setup(f"optimizer={name}")
    assert program.optimizer.starts_at_zero
    own = jax.jit(program.optimizer.init)(state.weights.params, traced.rates)
    jax.tree.map(np.testing.assert_array_equal, state.optimizer, own)
