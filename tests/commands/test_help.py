"""Help where people type: `help`, `schema`, completion and suggestions."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers.commands import config, mlpx, refused
from helpers.repository import ROOT
from jsonschema import Draft7Validator

import mlpx as library
from mlpx.cli import COMMANDS
from mlpx.config.settings import SECTIONS, SETTINGS, to_tree
from mlpx.errors import nearest


def test_help_describes_every_setting():
    for key, setting in SETTINGS.items():
        assert library.setting(key)["meaning"] == setting.marks["meaning"]
    assert "cosine" in json.loads(mlpx("help", "optimizer.schedule", "--json").out)["choices"]
    assert "needs     task.loss=huber" in mlpx("help", "task.huber_delta").out
    assert "mnist_mlp" in mlpx("help", "model").out
    assert 'Did you mean "optimizer.learning_rate"' in refused("help", "lr")


def test_the_schema_takes_every_shipped_file_and_a_runs_config():
    Draft7Validator.check_schema(whole := json.loads(mlpx("schema").out))
    Draft7Validator(whole).validate(to_tree(config("model=tabular", "dataset=penguins")))
    for file in (*ROOT.glob("conf/*/*.yaml"), ROOT / "conf/config.yaml"):
        text, group = file.read_text(), file.parent.name
        schema = library.schema(group) if group in SECTIONS and "@package" not in text else whole
        Draft7Validator(schema).validate(yaml.safe_load(text) or {})


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("{width: 8, model: {hidden: ['${width}'], activation: my.gelu}}", True),
        ("optimizer: {learning_rate: 1e-3, name: adabelief}", True),
        ("model: {hiden: [8]}", False),
        ("modle: {hidden: [8]}", False),
        ("model: {dropout: 1.5}", False),
        ("model: {activation: rleu}", False),
        ("trainer: {precision: float64}", False),
    ],
)
def test_the_schema_finds_mistakes(text, valid):
    assert Draft7Validator(library.schema()).is_valid(yaml.safe_load(text)) == valid


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_an_editors_line_may_stand_above_the_package(start):
    Path("conf/experiment").mkdir(parents=True)
    lines = "# yaml-language-server: $schema=../schema.json", "# @package _global_", "seed: 7"
    Path("conf/experiment/mine.yaml").write_bytes((start + "\r\n".join(lines)).encode())
    assert config("experiment=mine").seed == 7


@pytest.fixture
def offers(monkeypatch):
    for path in ("outputs/study/sweep.json", "outputs/a b/result.json", "conf/model/mine.yaml"):
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text("{ damaged")

    def complete(line):
        monkeypatch.setenv("COMP_LINE", f"mlpx {line}")
        outcome = mlpx("-sc", "query=bash")
        assert not outcome.err
        return outcome.out.split()

    return complete


def test_completion_offers_commands_flags_choices_and_runs(offers):
    for line, expected in {
        "di": ["diff"],
        "compare --be": ["--best-per"],
        "compare --format la": ["latex"],
        "train -m trainer.pat": ["trainer.patience="],
        "train model=mi": ["model=mine"],
        "train --from latest trainer.precision=": [
            "trainer.precision=bfloat16",
            "trainer.precision=float32",
        ],
        "train model.activation=relu,ge": ["model.activation=relu,gelu"],
        "train trainer.baseline=outputs/": ["trainer.baseline=outputs/study"],
        "diff latest ": ["latest", "outputs/"],
        "report latest --x optimizer.lea": ["optimizer.learning_rate"],
        "resume latest trainer.e": ["trainer.epochs="],
        "predict latest ": [],  # The shell then offers files.
    }.items():
        assert offers(line) == expected, line


def test_completion_never_fails(offers):
    for command in COMMANDS:
        assert "--help" in offers(f"{command} --")
    for line in ("nothing a", "train a.b=", "train 'x=[", "diff absent/", "train -cd absent =="):
        assert offers(line) == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_gets_only_what_follows_the_equals_sign():
    script = """eval "$(mlpx -sc install=bash)"
    COMP_LINE='mlpx train optimizer=li'; COMP_POINT=99; _mlpx mlpx li; echo "${COMPREPLY[@]}" """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert (done.stdout, done.stderr) == ("lion\n", "")


@pytest.mark.parametrize(
    ("word", "options", "meant"),
    [
        ("float64", ["float32", "bfloat16"], None),
        ("gpu", ["cpu"], None),
        ("trainer.verbose", ["trainer.device", "trainer.require"], None),
        ("outputs/b", ["outputs/a"], None),
        ("float16", ["float32", "bfloat16"], "bfloat16"),
        ("sdg", ["sgd", "adam"], "sgd"),
        ("acc", ["accuracy", "mae"], "accuracy"),
        ("modle.hidden", ["model.hidden", "model.bins"], "model.hidden"),
    ],
)
def test_a_suggestion_is_close_or_absent(word, options, meant):
    assert nearest(word, options) == (f' Did you mean "{meant}"?' if meant else "")
