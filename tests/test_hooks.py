"""The user's parts in the training step: objectives, transforms, networks, metrics and options."""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused, stopped_at_write, train
from helpers.sample_data import churn, table
from safetensors.numpy import load_file

import mlpx as library

PARTS = """
import jax, jax.numpy as jnp, numpy as np
from flax import nnx

def nll(outputs, targets):
    return -jnp.take_along_axis(outputs, targets[:, None], axis=1)[:, 0]

def usual(network, batch, key):
    return nll(network(batch.numbers, batch.codes), batch.targets)

def attack(network, batch, key, epsilon=0.1):
    x = batch.numbers + epsilon * jax.random.normal(key, batch.numbers.shape)
    slope = jax.grad(lambda x: usual(network, batch._replace(numbers=x), key).sum())(x)
    x = jnp.concatenate([x, x + epsilon * jnp.sign(slope)])
    both = network(x, jnp.tile(batch.codes, (2, 1)))
    return nll(both, jnp.tile(batch.targets, 2)).reshape(2, -1).mean(0)

def disagreement(network, batch, key):
    return abs(network(batch.numbers) - network(batch.numbers)).sum(1)

def flip(batch, key):
    return batch._replace(targets=1 - batch.targets)

def jitter(batch, key, *, size):
    noise = jax.random.normal(key, batch.numbers.shape)
    return batch._replace(numbers=batch.numbers + size * noise)

def doubt(outputs, targets, scale=1.0):
    return scale * (1 - jnp.exp(-nll(outputs, targets)))

accuracy = doubt

def gaussian(outputs, targets):
    return outputs[:, 1] + ((targets[:, 0] - outputs[:, 0]) * jnp.exp(-outputs[:, 1])) ** 2 / 2

def load(rows=100):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    return x, (x[:, 0] > 0).astype(int)

class Net(nnx.Module):
    def __init__(self, inputs, outputs, *, rngs, width=5):
        self.first = nnx.Linear(inputs, width, rngs=rngs)
        self.last = nnx.Linear(width, outputs, rngs=rngs)

    def __call__(self, x):
        return self.last(jnp.tanh(self.first(x)))

class Placed(nnx.Module):
    def __init__(self, inputs, width, layer, gain=1, *, rngs):
        self.linear, self.factor = nnx.Linear(inputs, width, rngs=rngs), layer * gain

    def __call__(self, x):
        return jnp.tanh(self.factor * self.linear(x))

def scalar(network, batch, key):
    return usual(network, batch, key).mean()

def bare(batch, key):
    return batch.numbers

def cropped(batch, key):
    return batch._replace(numbers=batch.numbers[:, :2])
"""
EVERYTHING = (
    "task.objective=my.attack",
    "dataset.transform=my.jitter",
    "options.size=0.1",
    "dataset.augment={noise:0.1}",
    "task.metrics=[my.doubt]",
    "model.dropout=0.2",
    "model.norm=batch",
)


@pytest.fixture(autouse=True)
def _module():
    Path("my.py").write_text(PARTS)
    yield
    sys.modules.pop("my", None)


def assert_close(first, second, tolerance=1e-5):
    for name, array in first.weights.items():
        if not name.endswith(("dense.bias", "norm.mean")):  # Batch norm leaves these only noise.
            np.testing.assert_allclose(second.weights[name], array, atol=tolerance, err_msg=name)


@pytest.mark.slow
def test_the_usual_loss_as_an_objective_trains_as_usual():
    settings = *churn(), *SMALL, "model.dropout=0.3", "task.class_weights=balanced"
    assert_close(train(*settings), train(*settings, "task.objective=my.usual"))


@pytest.mark.slow
def test_each_call_of_the_network_draws_its_own_dropout():
    still = *RANDOM, "task.objective=my.disagreement", "optimizer.learning_rate=0"
    assert train(*still).history[0]["train_loss"] == 0
    assert train(*still, "model.dropout=0.5").history[0]["train_loss"] > 0.1


def test_a_transform_acts_in_training_only():
    fast = "optimizer.learning_rate=0.05", "trainer.keep=last", "task.calibrate=false"
    run = train(*RANDOM, *fast, "dataset.transform=my.flip")
    assert run.history[-1]["train_accuracy"] > 0.9
    assert run.result["train"]["accuracy"] < 0.1
    assert run.evaluate()["accuracy"] < 0.1  # It needs no --trust-code.


@pytest.mark.slow
def test_hooks_resume_exactly_and_need_trust(monkeypatch):
    whole, broken = (
        train(*RANDOM, *EVERYTHING),
        stopped_at_write(monkeypatch, 11, *RANDOM, *EVERYTHING),
    )
    assert 0 < broken.result["epochs"] < 4
    told = refused("resume", broken)
    assert all(name in told for name in ("my.attack", "my.jitter", "my.doubt"))
    mlpx("resume", broken, "--trust-code")
    assert broken.bits == whole.bits
    assert "task.metrics=my.doubt" in refused("evaluate", whole)


@pytest.mark.slow
@pytest.mark.parametrize("placement", ["threads", "stacked"])
def test_hooks_give_the_same_in_a_sweep(placement):
    swept = "options.epsilon=0.1,0.5", "seed=0,1", f"sweep.placement={placement}"
    out = mlpx(
        "train", "-m", *RANDOM, *EVERYTHING, *swept, "hydra.sweep.dir=s", "--metric", "my.doubt"
    ).out
    assert "ranked by validation doubt" in out
    assert "options.epsilon" in out
    alone = train(*RANDOM, *EVERYTHING, "options.epsilon=0.5", "seed=1")
    assert_close(alone, Run(Path("s/3")), 1e-3)
    assert Run(Path("s/1")).history[0]["train_loss"] < alone.history[0]["train_loss"]
    assert (
        len(json.loads(mlpx("compare", "s", "--where", "options.epsilon=0.5", "--json").out)) == 1
    )


@pytest.mark.slow
def test_hooks_give_the_same_on_several_devices():
    settings = *RANDOM, *EVERYTHING, "dataset.augment.mixup=0.3", "trainer.device=cpu"
    assert_close(train(*settings), train(*settings, "trainer.devices=2"), 1e-3)


@pytest.mark.slow
def test_a_metric_is_logged_monitored_required_and_has_an_interval():
    own = "task.metrics=[my.doubt]", "options.scale=2", "task.calibrate=false"
    run = train(*RANDOM, *own, "trainer.monitor=doubt", "trainer.require=[doubt<2]")
    curve = [line["validation_doubt"] for line in run.history]
    assert run.result["best_epoch"] == 1 + np.argmin(curve)
    stored = load_file(run.path / "predictions.safetensors")
    right = np.take_along_axis(stored["test/probabilities"], stored["test/truth"][:, None], 1)
    low, high = run.result["interval"]["doubt"]
    assert low < run.result["test"]["doubt"] == pytest.approx(2 * (1 - right.mean()))
    assert high > run.evaluate("--trust-code")["doubt"] == pytest.approx(2 * (1 - right.mean()))
    mlpx("evaluate", run, "--trust-code", "--require", "doubt<0", code=1)


@pytest.mark.slow
def test_options_reach_a_loader_and_a_block_learns_its_place():
    parts = (
        "dataset.loader=my.load",
        "model.block=my.Placed",
        "model.hidden=[4,4]",
        "options.gain=3",
    )
    swept = library.sweep(*parts, "trainer.epochs=1", "options.rows=40,60")
    assert [run.result["data"]["rows"] for run in swept.runs] == [40, 60]
    assert [block.block.factor for block in swept.runs[0].network.hidden] == [3, 6]
    start = f"model.init_from={swept.runs[0].path}", "trainer.epochs=1"
    later = library.train(*start, data=sys.modules["my"].load(200), trust_code=True)
    assert [block.block.factor for block in later.network.hidden] == [3, 6]


@pytest.mark.slow
def test_a_whole_network_follows_the_input_stage():
    run = train(
        *churn(), "model=mlp", "model.network=my.Net", "options.width=7", "trainer.epochs=2"
    )
    inputs = run.result["model"]["widths"][0]
    assert run.weights["0/params/output.block.first.kernel"].shape == (inputs, 7)
    assert "my.Net" in refused("predict", run, "t.csv")
    assert len(run.predict("t.csv", "--trust-code")) == 300
    mlpx("report", run, "--trust-code")


@pytest.mark.slow
def test_a_custom_head_gives_its_outputs_as_they_are():
    x = np.random.default_rng(0).uniform(1, 3, 800)
    data = table(x=x, y=10 + x * np.random.default_rng(1).normal(size=800))
    head = "task.outputs=2", "task.loss=my.gaussian", "task.scale_targets=false"
    run = train(
        *data, *head, "model.hidden=[16]", "trainer.epochs=40", "optimizer.learning_rate=0.02"
    )
    assert list(run.result["test"]) == ["loss"]
    found = run.predict("t.csv")
    assert found["output_1"].mean() == pytest.approx(10, abs=0.3)
    assert np.abs(np.exp(found["output_2"].to_numpy()) / x - 1).mean() < 0.25
    mlpx("export", run, "-o", "m.onnx")
    [exported] = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(exported, found.to_numpy(), atol=1e-4)
    assert run.evaluate("--trust-code")["loss"] == pytest.approx(run.result["test"]["loss"])
    assert "ranked by validation loss" in mlpx("compare", run).out
    for command in (["report"], ["report", "-o", "c.svg"], ["explain", "t.csv"]):
        mlpx(command[0], run, *command[1:])
    assert "cannot average" in refused("train", *data, *head, "model=tabular")
    assert "task.loss of your own" in refused("train", *data, "task.outputs=2")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("task.objective=my.scalar", "must give the shape (5,), not ()"),
        ("task.objective=my.nll", "the form objective(network, batch, key)"),
        ("dataset.transform=my.bare", "batch._replace"),
        ("dataset.transform=my.cropped", "numbers float32[5, 6]"),
        ("dataset.transform=my.jitter", "add: options.size=VALUE"),
        ("task.metrics=[my.flip]", "my.flip failed"),
        ("task.metrics=[my.accuracy]", "two metrics named accuracy"),
        ("model.network=my.load", "the form Net(inputs, outputs, *, rngs)"),
        ("model.network=my.Net", "model.hidden has no effect"),
        ("task.objective=my.attack options.epsilom=1", "options.epsilom has no effect"),
        ("task.objective=my.attack options.key=1", "options.key has no effect"),
        ("options.p=1", "no part of yours"),
        ("model.keep_zeros=true", "needs model.init_from"),
        ("model.block=my.Placed model.mup_width=4", "built-in model.block"),
    ],
)
def test_a_wrong_form_is_refused_before_anything_is_written(typed, expected):
    run = train(*RANDOM, *typed.split(), code=1 if "failed" in expected else 2)
    assert expected in run.err
    assert not run.path.exists()


@pytest.mark.slow
def test_python_gives_functions_and_dicts():
    def scaled(factor):
        return lambda outputs, targets: jnp.full(len(targets), factor)

    settings = {
        "dataset": "random",
        "model": {"hidden": [4]},
        "trainer.epochs": 1,
        "tags": ["a, b"],
    }
    first, second = (library.train(settings, {"task.metrics": [scaled(n)]}) for n in (1.0, 2.0))
    assert [model.evaluate()["lambda"] for model in (first, second)] == [1, 2]
    assert first.result["config"]["tags"] == ["a, b"]
    swept = library.sweep(settings, {"model.activation": [jnp.tanh, "relu"], "seed": range(2)})
    names = [run.result["config"]["model"]["activation"] for run in swept.runs]
    assert names == ["jax.numpy.tanh"] * 2 + ["relu"] * 2
    with pytest.raises(library.UsageError, match="not a function"):
        library.train(settings, {"seed": scaled})


@pytest.mark.slow
def test_a_function_from_python_sees_the_variables_as_they_are_now():
    def activation(x):
        return jnp.tanh(gain * x)

    losses = []
    for gain in (1, 5):  # noqa: B007
        model = library.train(*RANDOM, {"model.activation": activation})
        losses.append(model.history["train_loss"][0])
    assert losses[0] != losses[1]


@pytest.mark.slow
def test_fine_tuning_may_bring_new_options():
    earlier = train(*RANDOM, "model.block=my.Placed")
    later = f"model.init_from={earlier}", "--trust-code", "task.objective=my.attack"
    assert train(*later, "options.epsilon=0.2", "trainer.epochs=1").result["status"] == "finished"
