"""A run knows the user's code that it ran and the run that it came from."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers.commands import RANDOM, config, mlpx, refused, train

import mlpx as library
from mlpx.runs.user_modules import code_hashes

OWN = "optimizer.name=own_rule.make"
RULE = """import optax
def make(learning_rate):
    from own_scale import SCALE
    return optax.sgd(learning_rate * SCALE)
"""


def write(name, text):
    """Write a module, and forget any imported one, as a new process would."""
    Path(f"{name}.py").write_text(text)
    for module in ("own_rule", "own_scale"):
        sys.modules.pop(module, None)
    shutil.rmtree("__pycache__", ignore_errors=True)


@pytest.fixture
def _rule():
    write("own_rule", RULE)
    write("own_scale", "SCALE = 50")


@pytest.mark.slow
@pytest.mark.usefixtures("_rule")
def test_edited_code_is_never_pooled_resumed_or_repeated_in_silence():
    first = train(*RANDOM, OWN)
    assert first.result["code"] == {
        name: hashlib.sha256(Path(f"{name}.py").read_bytes()).hexdigest()
        for name in ("own_rule", "own_scale")
    }
    sweep = "train", "-m", *RANDOM, OWN, "hydra.sweep.dir=s", "--resume"
    mlpx(*sweep, "seed=1,2")
    write("own_scale", "SCALE = -50")
    said = refused("resume", first, "trainer.epochs=5", "--trust-code")
    assert "own_scale has changed" in said and f"mlpx train --from {first}" in said
    assert "own_scale has changed" in refused(*sweep, "seed=1,2")
    shutil.rmtree("s/1")
    assert "own_scale has changed" in refused("resume", "s", "--trust-code")
    again = train("--from", first, "--trust-code")
    assert "the code in own_scale has changed" in again.err
    assert again.result["parent"] == str(first.path)
    ranking = library.compare(first.path, again.path, "s/0")
    assert [(each["runs"], list(each["settings"])) for each in ranking] == [
        (2, ["code.own_scale"]),
        (1, ["code.own_scale"]),
    ]
    assert list(library.diff(first.path, again.path)["code"]) == ["own_scale"]


@pytest.mark.usefixtures("_rule")
def test_only_the_modules_that_a_config_reaches_are_hashed_and_none_is_imported():
    Path("pkg/inner").mkdir(parents=True)
    Path("pkg/__init__.py").write_text("raise SystemExit")
    Path("pkg/a.py").write_text("import numpy, json, yaml, mlpx, absent\nfrom .inner import b")
    Path("pkg/inner/b.py").write_bytes(b"from .. import a\r\n")
    Path("pkg/unused.py").touch()
    hashes = code_hashes(config("model.activation=pkg.a.f"))
    assert list(hashes) == ["pkg", "pkg.a", "pkg.inner.b"]
    assert hashes["pkg.inner.b"] == hashlib.sha256(b"from .. import a\n").hexdigest()
    assert code_hashes(config("model.activation=jax.nn.relu6")) == {}


@pytest.mark.usefixtures("_rule")
def test_the_hash_is_of_the_code_that_was_imported(monkeypatch):
    monkeypatch.syspath_prepend(".")
    __import__("own_rule")
    before = code_hashes(config(OWN))
    Path("own_rule.py").write_text(RULE + "# An edit that this process has not loaded.")
    assert code_hashes(config(OWN)) == before
    del sys.modules["own_rule"]
    assert code_hashes(config(OWN)) != before


def test_a_repeat_with_other_scores_rows_or_starting_weights_stands_apart(variant):
    variant()
    variant()
    assert [each["runs"] for each in library.compare()] == [1]
    variant(validation={"log_loss": 9.0})
    variant({"seed": 1}, data={"split_fingerprint": "other"}, validation={"log_loss": 10.0})
    assert [each["settings"] for each in library.compare()] == [{"rerun": n} for n in range(3)]
    assert "not all scored on the same splits" in mlpx("compare").out
    shutil.rmtree("outputs")
    for seed, weights in enumerate("aab"):
        variant({"seed": seed, "model.init_from": "x"}, starting_weights=weights)
    assert [each["runs"] for each in library.compare()] == [2, 1]


def test_from_says_what_differs(variant):
    path = variant(versions={"jax": "0.1"})
    run = train("--from", path, "seed=3")
    assert "settings that differ: seed from 0 to 3" in run.err and "jax from 0.1 to" in run.err
    mlpx("train", "-m", "--from", path, "seed=1,2", "hydra.sweep.dir=s")
    assert json.loads(Path("s/1/result.json").read_text())["parent"] == str(path.absolute())


@pytest.mark.usefixtures("_rule")
def test_a_module_that_was_edited_after_its_import_is_not_taken_for_the_new_one(monkeypatch):
    monkeypatch.syspath_prepend(".")
    __import__("own_rule")
    Path("own_rule.py").write_text(RULE.replace("* SCALE", "/ SCALE"))
    stale = code_hashes(config(OWN))
    del sys.modules["own_rule"]
    assert code_hashes(config(OWN)) != stale


@pytest.mark.slow
def test_evaluate_judges_the_code_as_it_is_now():
    write("own_rule", "def act(x): return x * (x > 0)")
    run = train(*RANDOM, "model.activation=own_rule.act", "optimizer.learning_rate=0.02")
    write("own_rule", "def act(x): return -x * (x > 0)")
    said = mlpx("evaluate", run, "--trust-code", "--baseline", run, code=1).err
    assert "own_rule has changed" in said and "worse" in said


def test_nothing_chooses_between_versions_of_the_code(variant):
    for code in "ab":
        variant({"optimizer.name": "my.rule"}, code={"my": code})
    best = library.compare(best_per="optimizer", columns="accuracy")
    assert [each["columns"]["code.my"] for each in best] == ["a", "b"]
    assert "--by code.my" in refused("report", "outputs", "--x", "model.dropout", "-o", "f.svg")
