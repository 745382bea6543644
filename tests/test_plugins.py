"""The user's own parts, by dotted path."""

import shlex
import sys
from pathlib import Path

import pytest
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused, train
from helpers.repository import blocks
from helpers.sample_data import churn

import mlpx as library

MORE = """
import polars as pl

class Noisy(nnx.Module):
    def __init__(self, inputs, width, *, rngs):
        self.linear = nnx.Linear(inputs, width, rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(width, rngs=rngs), nnx.Dropout(0.3, rngs=rngs)

    def __call__(self, x):
        return self.drop(nnx.relu(self.norm(self.linear(x))))

def frame():
    return pl.read_csv("t.csv")

def absolute(outputs, targets):
    return abs(outputs - targets).mean(1)

def mean(*given):
    return given[0].mean()

def broken(*given, **named):
    return 1 / 0

def free(learning_rate):
    return optax.contrib.schedule_free_sgd(learning_rate)

def polyak(learning_rate):
    return optax.polyak_sgd(learning_rate)

number = 3
"""
KEYS = (
    "model.activation",
    "model.block",
    "optimizer.name",
    "optimizer.schedule",
    "task.loss",
    "dataset.loader",
)


@pytest.fixture(autouse=True)
def _module():
    Path("my.py").write_text(blocks("docs/own-parts.md", "python")[0] + MORE)
    yield
    sys.modules.pop("my", None)


@pytest.mark.slow
def test_the_manuals_examples():
    for line in blocks("docs/own-parts.md", "sh")[0].replace("\\\n", "").splitlines():
        mlpx(*shlex.split(line)[1:])


@pytest.mark.slow
def test_a_part_that_equals_a_built_in_one_gives_its_result():
    common = *RANDOM, "dataset.classes=0", "optimizer=sgd"
    built_in = train(*common, "model.activation=tanh", "task.loss=mae")
    parts = "model.activation=jax.numpy.tanh", "task.loss=my.absolute", "optimizer.name=optax.sgd"
    assert train(*common, *parts).result["test"] == pytest.approx(built_in.result["test"], abs=1e-6)


@pytest.mark.slow
def test_a_block_with_state_resumes_to_the_same_bits_and_predicts_without_noise():
    common = *churn(), *SMALL, "model.block=my.Noisy"
    run = train(*common, "trainer.epochs=2")
    mlpx("resume", run, "trainer.epochs=4", "--trust-code")
    assert run.bits == train(*common).bits
    assert run.evaluate("--trust-code")["loss"] == run.result["test"]["loss"]
    assert abs(run.weights["0/batch_stats/hidden.0.block.norm.mean"]).min() > 0


def test_a_loader_may_give_a_frame():
    from_file = train(*churn(), *SMALL)
    run = train("dataset.loader=my.frame", "dataset.target=y", *SMALL)
    assert run.bits == from_file.bits
    churn(seed=1)
    assert "has changed" in refused("evaluate", run, "--trust-code")


@pytest.mark.slow
def test_a_folder_runs_no_code_without_trust():
    parts = *churn(), *SMALL, "model.activation=my.snake"
    run = train(*parts)
    mlpx("tune", *parts, "model.dropout=0,0.1", "--trials", 1, "hydra.sweep.dir=search")
    mlpx("train", "-m", *parts, "seed=0,1", "hydra.sweep.dir=s")
    del sys.modules["my"]
    for command in (
        ("predict", run, "t.csv"),
        ("evaluate", "s"),
        ("resume", run, "trainer.epochs=5"),
        ("resume", "s"),
        ("resume", "search"),
        ("train", "--from", run),
    ):
        assert "model.activation=my.snake" in (error := refused(*command))
        assert "--trust-code" in error
    with pytest.raises(library.UsageError, match="trust_code"):
        library.load(run.path)
    assert "model.activation=my.snake" in refused("export", run, "-o", "m.onnx")
    mlpx("report", run)
    assert "--trust-code" in (run.path / "report.html").read_text()
    mlpx("compare", run, "s")
    train("--from", run, "model.activation=relu")
    assert "my" not in sys.modules
    assert len(library.load(run.path, trust_code=True).predict("t.csv")) == 300
    mlpx("resume", "search", "--trust-code")


@pytest.mark.slow
def test_prediction_needs_no_trust_for_parts_that_only_trained():
    run = train(*churn(), *SMALL, "optimizer.name=my.make", "task.loss=my.focal")
    del sys.modules["my"]
    assert len(run.predict("t.csv")) == 300
    mlpx("export", run, "-o", "m.onnx")
    assert "task.loss=my.focal" in refused("evaluate", run)
    assert "my" not in sys.modules


def test_a_sweeps_stored_hydra_overrides_need_trust():
    mlpx("train", "-m", *RANDOM, "seed=0,1", "hydra.sweep.dir=s")
    file = Path("s/sweep.json")
    file.write_text(
        file.read_text().replace(
            '"hydra": [', '"hydra": ["+hydra.callbacks.a._target_=my.broken", '
        )
    )
    assert "my.broken" in refused("resume", "s")
    assert Run(Path("s/0")).result["status"] == "finished"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.activation=mine.snake", 'no module "mine"'),
        ("model.activation=my.snak", 'Did you mean "snake"'),
        ("model.activation=snake", "model.activation=my_module.snake"),
        ("model.activation=my.number", "cannot be called"),
        ("model.activation=my.ramp", "missing a required argument"),
        ("model.activation=my.mean", "must give the shape (3, 16), not ()"),
        ("model.block=my.snake", "Block(inputs, width, *, rngs)"),
        ("optimizer.name=my.snake", "must give a transformation"),
        ("optimizer.name=my.free", "more than a gradient"),
        ("optimizer.name=my.polyak", "more than a gradient"),
        ("optimizer.name=schedule_free_adamw", "more than a gradient"),
        ("optimizer.name=lbfgs", "more than a gradient"),
        ("optimizer.name=loin", '"lion"'),
        ("optimizer.options={b3:1}", 'no option "b3"'),
        ("optimizer.options={b1:high}", "cannot run with these options"),
        ("optimizer.schedule=my.snake", "too many positional arguments"),
        ("task.loss=my.mean", "must give the shape (5,), not ()"),
        ("task.loss=mae", "The built-in ones: cross_entropy"),
        ("dataset.loader=my.snake", "loader()"),
    ],
)
def test_a_wrong_path_or_form_is_refused_before_anything_is_written(override, message):
    assert message in refused("train", *RANDOM, override)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("key", KEYS)
def test_an_error_inside_a_part_shows_its_traceback(key):
    error = mlpx("train", *RANDOM, f"{key}=my.broken", code=1).err
    assert 'my.py", line' in error
    assert "ZeroDivisionError" in error
    assert not Path("outputs").exists()


def test_a_missing_import_inside_the_module_is_not_a_wrong_path():
    Path("my.py").write_text("import absent_package")
    assert "absent_package" in mlpx("train", *RANDOM, "task.loss=my.focal", code=1).err


@pytest.mark.slow
def test_a_setting_that_a_part_replaces_is_refused_unless_another_trial_uses_it():
    assert "no effect" in refused("train", *RANDOM, "model.block=my.Gated", "model.norm=layer")
    assert "no effect" in refused("train", *RANDOM, "optimizer=sgd", "optimizer.beta2=0.9")
    mlpx("train", "-m", *RANDOM, "optimizer=sgd,adam", "optimizer.beta2=0.9")


@pytest.mark.slow
def test_options_add_to_a_presets_and_can_be_swept():
    mlpx(
        "train",
        "-m",
        *RANDOM,
        "optimizer=muon",
        "optimizer.options.beta=0.5,0.9",
        "hydra.sweep.dir=s",
    )
    first, second = (Run(Path("s", n)) for n in "01")
    assert second.result["config"]["optimizer"]["options"] == {"consistent_rms": 0.2, "beta": 0.9}
    assert first.history != second.history
