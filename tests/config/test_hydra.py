"""Composition is held to Hydra's own, and Hydra's settings work or are refused."""

import json
from pathlib import Path

import pytest
import yaml
from helpers.commands import RANDOM, config, mlpx, refused, spawn, train
from helpers.repository import ROOT, options
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from mlpx.config.hydra.compose import Composer
from mlpx.config.implied import EXACT
from mlpx.config.settings import DEFAULTS, SETTINGS, flatten, nest, to_flat
from mlpx.config.variants import variant_configs

pytestmark = pytest.mark.slow

GLOBAL = "# @package _global_\n"
TINY = (*RANDOM[:-1], "trainer.epochs=1")
VALUES = {
    "optimizer.learning_rate": ["0.02", "1e-4", "${optimizer.weight_decay}"],
    "optimizer.weight_decay": ["0", "0.5"],
    "optimizer.options": ["{eps_root:0.1}"],
    "optimizer.options.b1": ["0.5"],
    "optimizer.schedule": ["constant", "cosine"],
    "model.hidden": ["[8]", "[4,4]", "[${trainer.batches}]"],
    "model.dropout": ["0.1"],
    "task.class_weights": ["{b:3}"],
    "trainer.epochs": ["3", "null"],
    "seed": ["7", "${dataset.split_seed}"],
}


def own(name, text):
    file = Path("conf", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def results(folder):
    found = Path(folder).rglob("result.json")
    return {f.parent.relative_to(folder).as_posix(): json.loads(f.read_text()) for f in found}


@st.composite
def command_lines(draw):
    groups = {
        "model": options("model"),
        "dataset": ["random", "mnist", "penguins"],
        "optimizer": [None, *options("optimizer")],
        "experiment": [None, "mine", "mine", *options("experiment")],
    }
    lines = [f"{g}={o}" for g, each in groups.items() if (o := draw(st.sampled_from(each)))]
    for key in draw(st.lists(st.sampled_from(list(VALUES)), unique=True, max_size=4)):
        lines.append(f"++{key}={draw(st.sampled_from(VALUES[key]))}")
    return draw(st.permutations(lines))


@settings(max_examples=15)
@given(command_lines())
def test_a_config_is_what_hydra_composes(lines):
    own(
        "experiment/mine.yaml",
        GLOBAL + "optimizer: {learning_rate: 0.02}\ntask: {class_weights: {a: 2}}",
    )
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        node = compose("config", [*lines, f"hydra.searchpath=['file://{Path('conf').absolute()}']"])
    whole = OmegaConf.merge(nest(DEFAULTS), OmegaConf.to_container(node))
    hydras, ours = flatten(OmegaConf.to_container(whole, resolve=True)), to_flat(config(*lines))
    # Variants, and sizes that follow the row count, give way to what is typed.
    for key in SETTINGS.keys() - {"model.kinds"}.union(*EXACT.values()):
        assert ours[key] == hydras[key], key


def test_an_experiments_rate_holds_for_every_optimizer():
    own("experiment/quick.yaml", GLOBAL + "optimizer: {learning_rate: 0.02}")
    composer = Composer(["experiment=quick", "optimizer=adam,adamw,sgd"], sweep=True)
    configs = [composer.config(point).optimizer for point in composer.grid()]
    assert [(each.name, each.learning_rate) for each in configs] == [
        ("adam", 0.02),
        ("adamw", 0.02),
        ("sgd", 0.02),
    ]
    assert list(composer.notes) == [
        "experiment=quick sets optimizer.learning_rate, and wins over optimizer=sgd"
    ]
    own("experiment/fixed.yaml", GLOBAL + "optimizer: {name: sgd}")
    assert "optimizer=adam has no effect" in refused("train", "experiment=fixed", "optimizer=adam")


@pytest.mark.parametrize("model", options("model"))
def test_a_typed_rate_is_the_rate_and_a_typed_optimizer_the_optimizer(model):
    def each(*overrides):
        return variant_configs(config(f"model={model}", *overrides)).values()

    for kind in each("optimizer.learning_rate=0.01"):
        assert kind.optimizer.learning_rate * kind.model.rate_multiplier == 0.01
    for option, decay in (("adam", 0), ("adamw", 0.01), ("sgd", 0)):
        found = {(k.optimizer.name, k.optimizer.weight_decay) for k in each(f"optimizer={option}")}
        assert found == {(option, decay)}


def test_a_files_multiplier_gives_way_to_a_typed_rate_but_not_to_a_typed_multiplier():
    own("model/former.yaml", "rate_multiplier: 10")
    typed = "model=former", "optimizer.learning_rate=0.01"
    assert config("model=former").model.rate_multiplier == 10
    assert config(*typed).model.rate_multiplier == 1
    assert config(*typed, "model.rate_multiplier=2").model.rate_multiplier == 2


def test_helper_keys():
    assert config("+width=32", "model.hidden=[${width},${width}]").model.hidden == (32, 32)
    assert config("+my.deep.n=3", "seed=${my.deep.n}").seed == 3
    assert config("+name=a", "dataset.path=${name}${x}.csv").dataset.path == "a${x}.csv"
    own("experiment/sized.yaml", GLOBAL + "width: 8\nmodel:\n  hidden: ['${width}']")
    assert config("experiment=sized").model.hidden == (8,)
    assert config("experiment=sized", "width=16").model.hidden == (16,)
    assert config("experiment=sized", "model.hidden=[4]").model.hidden == (4,)
    for typos in (["+width=32"], ["experiment=sized", "width=16", "model.hidden=[4]"]):
        assert 'no setting "width"' in refused("train", *typos)
    composer = Composer(["experiment=smoke,sized", "+width=2,4"], sweep=True)
    assert [composer.config(p).model.hidden for p in composer.grid()] == [(32,), (32,), (2,), (4,)]


@pytest.mark.parametrize("name", ["mine", "config"])
@pytest.mark.parametrize("defaults", ["", "defaults: [{model: mlp}, _self_]\n"])
def test_a_primary_config_of_ones_own(name, defaults):
    own(f"{name}.yaml", defaults + "dataset: {name: random, rows: 50}\nmodel: {hidden: [3]}")
    shown = yaml.safe_load(mlpx("train", "-cn", name, "optimizer=sgd", "--cfg", "job").out)
    assert (shown["model"]["hidden"], shown["optimizer"]["name"]) == ([3], "sgd")
    assert shown["choices"]["model"] == "mlp"
    assert '"mine"' in refused("train", "-cn", "mien") or name == "config"


def test_a_primary_configs_values_hold_over_the_model_that_the_data_implies():
    Path("elsewhere").mkdir()
    Path("elsewhere/config.yaml").write_text(
        "dataset: {path: t.csv, target: y}\noptimizer: {learning_rate: 0.5}"
    )
    shown = yaml.safe_load(mlpx("train", "--config-path", "elsewhere", "--cfg", "job").out)
    assert (shown["choices"]["model"], shown["optimizer"]["learning_rate"]) == ("tabular", 0.5)
    assert "learning_rate" not in str(shown["model"]["kinds"])


def test_a_sweep_written_in_yaml():
    own(
        "study.yaml",
        """
defaults: [config, _self_]
seed: ${hydra:job.num}
sweep: {placement: threads}
hydra:
  mode: MULTIRUN
  output_subdir: .hydra
  sweep: {dir: s, subdir: "${hydra.job.override_dirname}/run"}
  sweeper: {params: {optimizer.learning_rate: "1e-3,0.1", +width: "2,3"}}
  job: {config: {override_dirname: {kv_sep: "-", exclude_keys: [dataset, model.hidden]}}}
""",
    )
    mlpx(
        "train",
        "-cn",
        "study",
        "dataset=random",
        "model.hidden=[${width}]",
        "+width=4",
        "trainer.epochs=1",
    )
    name = "+width-4,optimizer.learning_rate-{},trainer.epochs-1/run".format
    found = results("s")
    assert found.keys() == {name(0.001), name(0.1)}
    assert found[name(0.1)]["config"]["seed"] == 1
    assert found[name(0.1)]["model"]["widths"] == [20, 4, 1]
    files = Path("s", name(0.1), ".hydra")
    assert yaml.safe_load((files / "config.yaml").read_text())["optimizer"]["learning_rate"] == 0.1
    assert "optimizer.learning_rate=0.1" in yaml.safe_load((files / "overrides.yaml").read_text())
    before = found[name(0.1)]["test"]
    Path("s", name(0.1), "result.json").unlink()
    for file in Path("s", name(0.1)).glob("checkpoints/*"):
        file.unlink()
    mlpx("resume", "s")
    assert results("s")[name(0.1)]["test"] == before
    assert len(json.loads(mlpx("compare", "s", "--json").out)) == 2


@pytest.mark.parametrize("launcher", ["mlpx", "basic"])
def test_callbacks_come_in_hydras_order(launcher):
    Path(f"told_{launcher}.py").write_text("""
from hydra.experimental.callback import Callback

def note(*words):
    with open("told", "a") as file:
        print(*words, file=file)

class Tell(Callback):
    def on_run_start(self, config, **_): note("run")
    def on_run_end(self, config, **_): note("run over")
    def on_multirun_start(self, config, **_): note("sweep")
    def on_multirun_end(self, config, **_): note("sweep over")
    def on_job_start(self, config, **_): note("seed", config.seed)
    def on_job_end(self, config, job_return, **_):
        note(job_return.status.name, job_return.return_value["epochs"])
""")
    callback = f"+hydra.callbacks.tell._target_=told_{launcher}.Tell"
    sweep = "-m", "seed=4,5", f"hydra/launcher={launcher}", "hydra.sweep.subdir=seed ${seed}"
    run = train(*TINY, callback, "hydra.output_subdir=h")
    process = spawn("train", *TINY, callback, *sweep, "hydra.sweep.dir=s")  # It sets up logging.
    assert process.wait() == 0, process.communicate()[1]
    assert Path("told").read_text().splitlines() == [
        *("run", "seed 0", "COMPLETED 1", "run over"),
        *("sweep", "seed 4", "COMPLETED 1", "seed 5", "COMPLETED 1", "sweep over"),
    ]
    assert (run.path / "h/hydra.yaml").exists()
    assert results("s").keys() == {"seed 4", "seed 5"}
    assert "--trust-code" in refused("resume", "s")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hydra.job.chdir=true", "hydra.job.chdir"),
        ("hydra.verbose=true", "hydra.verbose"),
        ("hydra.job.num=3", "hydra.job.num"),
        ("+hydra.colour=red", "hydra.colour"),
        ("hydra.help.app_name=mine", "hydra.help"),
        ("hydra/hydra_logging=hydra_debug", "hydra.hydra_logging"),
        ("hydra.sweep.subdir=x", "hydra.sweep.subdir is for sweeps"),
        ("hydra/launcher=basic", "hydra/launcher is for sweeps"),
        ("hydra.output_subdir=..", "hydra.output_subdir"),
        ("+hydra.callbacks.a._target_=no.Such", "hydra.callbacks"),
        ("-m hydra.mode=RUN", "hydra.mode"),
        ("-m hydra.run.dir=x", "hydra.sweep.dir"),
        ("-m hydra.sweeper.max_batch_size=2", "max_batch_size"),
        ("-m +hydra.job.env_set.A=b", "hydra.job.env_set"),
        ("-m seed=0,1 hydra.sweep.subdir=same", "2 trials the same folder"),
        ("-m seed=0,1 hydra.sweep.subdir=../${seed}", "inside the sweep's folder"),
        ("--resolve", "--cfg"),
        ("--hydra-help", "--hydra-help"),
        ("--experimental-rerun x", "--experimental-rerun"),
    ],
)
def test_what_cannot_work_is_refused_by_name(arguments, message):
    assert message in refused("train", *TINY, *arguments.split())
    assert not list(Path().iterdir())


def test_hydras_flags():
    assert mlpx("train", "model=mlp", "--cfg", "job", "-p", "model.hidden").out == "- 128\n- 128\n"
    assert "${now" in mlpx("train", "--cfg", "hydra", "-p", "hydra.run").out
    assert "${" not in mlpx("train", "--cfg", "hydra", "-p", "hydra.run", "--resolve").out
    Path("far/model").mkdir(parents=True)
    Path("far/model/narrow.yaml").write_text("hidden: [2]")
    assert config("hydra.searchpath=[file://far]", "model=narrow").model.hidden == (2,)
