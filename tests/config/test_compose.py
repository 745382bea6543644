import shutil
from pathlib import Path

import pytest
import yaml
from helpers.commands import config, mlpx, refused
from helpers.repository import ROOT
from hypothesis import given
from hypothesis import strategies as st

from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.jobs import output_folder
from mlpx.config.hydra.overrides import parse_axis, spell
from mlpx.config.paths import BUILT_IN
from mlpx.config.schema import GROUPS
from mlpx.config.settings import from_tree, to_tree

OPTIONS = [
    (group, file.stem)
    for group in GROUPS
    for file in sorted((ROOT / "conf" / group).glob("*.yaml"))
]


def own(name, text):
    file = Path("conf", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_every_shipped_option_loads_and_survives_yaml(group, option):
    made = config(f"{group}={option}", *["dataset.path=x.csv"] * (option == "file"))
    assert made.choices[group] == option
    assert from_tree(yaml.safe_load(yaml.safe_dump(to_tree(made)))) == made
    for text in made.sweep.search:
        assert parse_axis(text, sweep=True).varies


@pytest.mark.parametrize(
    ("overrides", "dataset", "model"),
    [
        ([], "mnist", "mnist_mlp"),
        (["dataset.path=a.csv"], "file", "tabular"),
        (["dataset.path=a.npz"], "file", "mlp"),
        (["dataset=file", "dataset.path=a.parquet"], "file", "tabular"),
        (["dataset=penguins"], "penguins", "tabular"),
        (["dataset=penguins", "model=mlp"], "penguins", "mlp"),
        (["dataset=fashion_mnist", "dataset.path=."], "fashion_mnist", "mnist_mlp"),
        (["experiment=smoke"], "random", "mlp"),
    ],
)
def test_the_model_follows_the_data(overrides, dataset, model):
    choices = config(*overrides).choices
    assert (choices["dataset"], choices["model"]) == (dataset, model)


def test_what_is_typed_wins_and_nothing_leaks():
    assert config("dataset=penguins", "model=mlp").optimizer == config("dataset=random").optimizer
    assert config("dataset=penguins", "optimizer=sgd").optimizer.learning_rate == 0.05
    assert config("model=tabular", "optimizer.schedule=constant").optimizer.schedule == "constant"
    assert config("experiment=mnist_sigmoid", "trainer.epochs=3").trainer.epochs == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.lr=1", '"optimizer.learning_rate"'),
        ("+optimizer.lr=1", '"optimizer.learning_rate"'),
        ("++trainer.epoch=1", '"trainer.epochs"'),
        ("epochs=1", '"trainer.epochs"'),
        ("modle=mlp", '"model"'),
        ("model=mpl", '"mlp"'),
        ("model.activation=rleu", '"relu"'),
        ("model.activation=[relu,tahn]", '"tanh"'),
        ("optimizer.learning_rate=nan", "must be a number"),
        ("trainer.epochs=2.5", "a whole number"),
        ("trainer.epochs=0", "at least 1"),
        ("model.dropout=1", "below 1"),
        ("model.dropout=[0.1,0.2,0.3]", "each of the 2 hidden layers"),
        ("model.hidden=64,32", "model.hidden=[64,32]"),
        ("model.hidden=[64", "cannot read"),
        ("dataset.path=nowhere.npz", "no file nowhere.npz"),
        ("dataset.encoding=klingon", "cp1252"),
        ("trainer.require=acuracy>1", '"accuracy"'),
        ("seed", "key=value"),
        ("--mutlirun", '"--multirun"'),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(override, message):
    assert message in refused("train", override)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "year=2024/données (1).csv",
        "2024_01",
        "1e3",
        "it's #1~",
        "${HOME}",
        "a,b",
        "007",
        "C6H6(GT)",
    ],
)
def test_free_text_arrives_unchanged(text):
    dataset = config(
        f"dataset.path={text}", f"dataset.target={text}", "seed=${trainer.steps}"
    ).dataset
    assert dataset.path == dataset.target == text


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_a_printed_override_reads_back(text):
    import shlex

    for key, value in (("dataset.target", text), ("dataset.ignore", [text, "b"])):
        (argument,) = shlex.split(spell(key, value))
        assert parse_axis(argument, sweep=False).values == (value,)


def test_lists_of_text():
    dataset = config(
        "dataset.ignore=[Wind speed,CO(GT),'a,b',2024_01]", "dataset.missing=-200"
    ).dataset
    assert dataset.ignore == ("Wind speed", "CO(GT)", "a,b", "2024_01")
    assert dataset.missing == ("-200",)


def test_zero_is_a_value():
    made = config("model=tabular", "seed=0", "model.dropout=0", "trainer.patience=0")
    assert (made.seed, made.model.dropout, made.trainer.patience) == (0, 0, 0)


def test_the_grid_takes_hydras_grammar():
    arguments = [
        "optimizer=glob(ad*)",
        "seed=range(2)",
        "model.hidden=[8],[8,8]",
        "dataset.target=a b,c",
    ]
    grid = Composer(arguments, sweep=True).grid()
    assert len(grid) == 16
    assert grid[-1] == {
        "optimizer": "adamw",
        "seed": 1,
        "model.hidden": [8, 8],
        "dataset.target": "c",
    }


@pytest.mark.slow
def test_own_options_are_found_and_clashes_are_named():
    own("model/wide.yaml", "hidden: [512]\ndropout: ${optimizer.learning_rate}")
    own("dataset/mine.yaml", "path: mine.csv\ntarget: 3")
    assert config("model=wide", "optimizer.learning_rate=0.25").model.dropout == 0.25
    assert config("dataset=mine").choices["model"] == "tabular"
    own("model/mlp.yaml", "hidden: [1]")
    own("model/short.yml", "hidden: [1]")
    own("model/typo.yaml", "hiden: [1]")
    own("experiment/bare.yaml", "seed: 1")
    assert "built-in" in refused("train", "model=mlp")
    assert "short.yaml" in refused("train", "model=short")
    assert '"model.hidden"' in refused("train", "model=typo")
    assert "@package _global_" in refused("train", "experiment=bare")


def test_an_option_is_found_in_a_clone_that_is_not_the_installed_one():
    shutil.copytree(BUILT_IN, "conf")
    Path("conf/dataset/mine.yaml").write_text("path: mine.csv\ntarget: y\n")
    Path("conf/model/mlp.yaml").write_text("hidden: [3]\n")
    made = config("dataset=mine", "model=mlp")
    assert made.dataset.path == "mine.csv" and made.model.hidden == (128, 128)


def test_cfg_and_config_dir():
    Path("more/optimizer").mkdir(parents=True)
    Path("more/optimizer/slow.yaml").write_text("learning_rate: 1e-5")
    shown = yaml.safe_load(
        mlpx("train", "optimizer=slow", "--config-dir", "more", "--cfg", "job").out
    )
    assert shown["optimizer"]["learning_rate"] == 1e-5
    assert "MlpxLauncher" in mlpx("train", "--cfg", "hydra").out
    assert not Path("outputs").exists()


def test_an_experiment_beats_an_optimizers_option_which_beats_a_models():
    assert config("experiment=mnist_sigmoid", "model=perceptron").model.hidden == (256, 128)
    own("optimizer/mine.yaml", "schedule: inverse_time")
    assert config("optimizer=mine").optimizer.schedule == "inverse_time"
    assert config("optimizer=adam").optimizer.schedule == "cosine"


def test_an_experiment_without_a_dataset_follows_the_path():
    own("experiment/short.yaml", "# @package _global_\ntrainer:\n  epochs: 1\ndataset:\n  group: g")
    made = config("experiment=short", "dataset.path=t.csv")
    assert (made.choices["model"], made.dataset.name, made.dataset.split) == (
        "tabular",
        "file",
        "group",
    )


@pytest.mark.parametrize(("more", "patience"), [("", None), (", patience: auto", "auto")])
def test_a_files_step_budget_is_exact_unless_it_asks_for_patience(more, patience):
    Path("conf/experiment").mkdir(parents=True)
    text = f"# @package _global_\ntrainer: {{max_steps: 9{more}}}"
    Path("conf/experiment/budget.yaml").write_text(text)
    assert config("dataset=penguins", "experiment=budget").trainer.patience == patience


@pytest.mark.parametrize("values", ["0,1", "range(2)"])
def test_several_values_for_one_of_hydras_settings_must_be_quoted(values):
    key = "+hydra.sweeper.params.seed"
    assert f"{key}='{values}'" in refused("train", "-m", f"{key}={values}")
    for typed in (f"{key}='{values}'", f"+hydra.sweeper.params={{trainer.patience:'{values}'}}"):
        assert len(Composer([typed], sweep=True).grid()) == 2


def test_one_commands_folder_does_not_reach_the_next():
    folders = [output_folder(Composer(typed), "run") for typed in (["hydra.run.dir=a"], [], [])]
    assert folders[0] == Path("a")
    assert folders[1].parent == Path("outputs")
    assert folders[1] != folders[2]
