"""The examples and the teaching pages, in miniature."""

import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import SMALL, Run, mlpx, train
from helpers.repository import ROOT, blocks
from helpers.sample_data import table

from mlpx.data.builtin import builtin_path
from mlpx.tables.arrays import read_arrays

pytestmark = pytest.mark.slow

EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
SMALLER = {
    "grokking": ["options.p=5"],
    "double_descent": ["model.hidden=[2],[4]", "dataset.train_rows=200"],
    "mup": ["model.hidden=[8,8]", "optimizer.learning_rate=0.01"],
    "siren": ["options.frequency=1,30"],
    "autoencoder": ["model.hidden=[8,2,8]"],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_draws_its_figure(name, monkeypatch):
    shutil.copytree(ROOT / "examples/conf", "conf")
    shutil.copy(ROOT / f"examples/{name}.py", ".")
    Path("figures").mkdir()
    # A few thousand digits stand in for MNIST.
    if "mnist" in Path(f"conf/experiment/{name}.yaml").read_text():
        x, y = read_arrays(builtin_path("mnist"), trusted=True)["test"]
        few = {"train": (x[:4000], y[:4000]), "test": (x[-100:], y[-100:])}
        monkeypatch.setattr("mlpx.data.load.read_arrays", lambda *_, **__: few)
    monkeypatch.setattr(sys, "argv", [name, "trainer.max_steps=2", *SMALLER.get(name, ())])
    try:
        runpy.run_path(f"{name}.py", run_name="__main__")
    finally:
        sys.modules.pop(name, None)
    assert Path(f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert f"figures/{name}.png" in (ROOT / "examples/README.md").read_text()


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines]


def test_the_manual_on_the_training_step():
    step = "docs/own-parts.md#Change the training step"
    others = "docs/images.md#Augment the data", "docs/training.md#Keep the weights along the way"
    Path("step.py").write_text(*blocks(step, "python"))
    outputs = [mlpx(*command).out for page in (step, *others) for command in commands(page)]
    sys.modules.pop("step")
    assert "ranked by validation brier" in outputs[0]
    exec(*blocks("docs/transfer.md", "python"), names := {})
    assert (names["pruned"].network.hidden[1].dense.kernel[...] == 0).mean() == 0.5


def test_a_perceptron_fails_on_xor_and_a_hidden_layer_solves_it():
    for command in commands("docs/learn.md"):
        mlpx(*command, *["trainer.max_steps=2"] * ("trainer.max_steps" in " ".join(command)))
    assert Run(Path("learn/perceptron")).result["test"]["accuracy"] < 0.8
    assert Run(Path("learn/hidden")).result["test"]["accuracy"] > 0.98
    assert "Decision boundary" in Path("learn/perceptron/report.html").read_text()


@pytest.mark.parametrize("y", [np.arange(90) / 7, np.arange(90) % 3])
def test_a_table_with_two_columns_is_mapped_too(y):
    x = [None, *np.random.default_rng(0).normal(size=89)]
    run = train(*table(x=x, plan=["a", "b", "c"] * 30, y=y), *SMALL)
    mlpx("report", run)
    assert "The dots are training rows" in (run.path / "report.html").read_text()
