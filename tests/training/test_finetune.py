"""model.init_from: the weights that a run starts with, its head, and the rows it may score on."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import CROSSED, RANDOM, SMALL, Run, config, mlpx, prepared, refused, train
from helpers.repository import ROOT
from helpers.sample_data import arrays, table
from safetensors.numpy import load_file

from mlpx.comparison.run_finder import run_finder
from mlpx.config.hydra.compose import Composer
from mlpx.config.variants import variant_configs
from mlpx.sweeps.space import search_space
from mlpx.training import cache
from mlpx.training.train import build_experiment

STILL = "optimizer.learning_rate=0"
BINNED = "model.kinds={binned:{model:{bins:4}}}"


def month(seed, rows=300):
    generator = np.random.default_rng(seed)
    x, shop = generator.normal(size=rows).round(5), generator.choice(["p", "q", "r"], rows)
    y = np.where(x > 2, "rare", np.where(x > generator.normal(size=rows), "up", "down"))
    return {"x": x, "z": generator.normal(size=rows).round(5), "shop": shop, "y": y}


def joined(*months):
    return {name: np.concatenate([each[name] for each in months]) for name in months[0]}


def after(run):
    return f"model.init_from={run}"


def held(run):
    stored = load_file(run.path / "predictions.safetensors")
    return {*stored["validation/row"].tolist(), *stored["test/row"].tolist()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A plain and a cross-fitted run on the first month."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("first"))
        return [train(*table(**month(0)), *model) for model in (SMALL, (*CROSSED, BINNED))]


@pytest.mark.slow
def test_it_starts_from_the_weights_and_the_encoder(runs):
    columns = month(1, 200)
    columns = {name: columns[name][columns["y"] != "rare"] for name in ("y", "shop", "z", "x")}
    columns["shop"][:30] = "s"
    columns["more"] = columns["z"] ** 2
    run = train(*table(**columns), *SMALL, after(runs[0]), STILL)
    np.testing.assert_equal(run.weights, runs[0].weights)
    new, old = (json.loads((each.path / "encoder.json").read_text()) for each in (run, runs[0]))
    assert new["inputs"] == old["inputs"]
    assert run.result["target"]["classes"] == ["down", "rare", "up"]
    assert run.result["learnt_rows"] == 210 + run.result["rows"]["train"]
    assert "new head" not in run.err
    assert "the earlier run did not use it" in run.err
    assert '"shop" has a category that was unseen or rare in training in 30 rows' in run.err


@pytest.mark.parametrize(
    ("labels", "why"),
    [
        (lambda x: np.where(x > 0, "up", np.where(x > -1, "down", "low")), "the classes were"),
        (lambda x: np.where(x > 0, "up", "rare"), "the classes were"),
        (lambda x: x * 3 + x[::-1], "the task was multiclass"),
    ],
)
def test_other_classes_or_another_task_get_a_new_head(runs, labels, why):
    columns = month(1)
    given = *table(**columns | {"y": labels(columns["x"])}), *SMALL, after(runs[0])
    trial = build_experiment(config(*given), cache.DataCache())
    assert f"with a new output layer, as {why}" in trial.data.record["notes"][0]
    [[state]] = trial.initial_states()
    for name, array in state.weights.params.items():
        assert np.array_equal(runs[0].weights[f"0/params/{name}"], array) == ("output" not in name)
    assert "layer 2 is a new output layer" in refused("train", *given, "model.freeze=[2]")


@pytest.mark.slow
def test_a_regression_keeps_its_head_unless_the_scale_has_changed():
    x = np.random.default_rng(0).normal(size=(200, 3))
    first = train(arrays(x=x, y=x[:, 0]), *SMALL, "trainer.epochs=1")
    near, far = (
        prepared(arrays(x=x + 0.1, y=x[:, 0] + shift), *SMALL, after(first)) for shift in (0.5, 50)
    )
    assert (near.keeps_head, far.keeps_head) == (True, False)
    assert (
        near.task.centre
        == json.loads((first.path / "encoder.json").read_text())["targets"]["centre"]
    )
    assert far.task.centre[0] == pytest.approx(50, abs=0.5)
    assert "rows of shape (3,)" in refused("train", *RANDOM, after(first))
    assert "trained on arrays" in refused("train", *table(**month(1)), *SMALL, after(first))


@pytest.mark.slow
def test_a_run_keeps_its_grown_widths_on_more_rows():
    sized = *SMALL, "model.hidden=[64]", "model.width_growth=0.25"
    first = train(*table(**month(0)), *sized)
    run = train(*table(**month(1, 3000)), *sized, after(first), STILL)
    assert run.result["model"]["widths"][1:-1] == [32]
    np.testing.assert_equal(run.weights, first.weights)


@pytest.mark.slow
@pytest.mark.parametrize(("place", "model"), [(0, SMALL), (1, (*CROSSED, BINNED))])
def test_last_months_rows_are_never_scored_and_the_earlier_run_may_go(runs, place, model):
    shutil.copytree(runs[place].path, "earlier")
    given = *table(**joined(month(1, 100), month(0))), *model, after("earlier")
    run, shorter = train(*given), train(*given, "trainer.epochs=2")
    shutil.rmtree("earlier")
    unlearnt = {*range(100), *(row + 100 for row in held(runs[0]) if not place)}
    assert held(run) <= unlearnt
    assert len(held(run)) == (100 if place else 56)
    assert f"has trained on {400 - len(unlearnt)} of these rows" in run.err
    assert run.result["learnt_rows"] == run.result["rows"]["train"]
    assert run.evaluate()["accuracy"] == pytest.approx(run.result["test"]["accuracy"])
    assert len(run.predict("t.csv")) == 400
    mlpx("resume", shorter, "trainer.epochs=4")
    assert shorter.bits == run.bits
    assert shorter.result["data"] == run.result["data"]


def test_the_trained_rows_are_handed_down_a_chain_of_runs(runs):
    second = train(*table("2.csv", **month(1)), *SMALL, after(runs[0]))
    data = prepared(*table(**joined(month(0), month(1), month(2))), *SMALL, after(second))
    unlearnt = held(runs[0]) | {row + 300 for row in held(second)} | set(range(600, 900))
    assert {*data.test.positions, *data.validation.positions} <= unlearnt


def test_on_the_same_file_the_same_rows_are_held_out(runs):
    given = table(**month(0))
    plain = prepared(*given, *SMALL, after(runs[0]))
    assert {*plain.test.positions, *plain.validation.positions} == held(runs[0])
    crossed = prepared(*given, *CROSSED, BINNED, after(runs[1]))
    assert (len(crossed.test.positions), crossed.start_folds) == (300, [0, 1, 2])
    moved = "dataset.split_seed=1"
    assert set(prepared(*given, *SMALL, after(runs[0]), moved).test.positions) < held(runs[0])
    assert "leaves 0 rows" in refused("train", *given, *CROSSED, BINNED, after(runs[1]), moved)


@pytest.mark.slow
def test_the_same_rows_with_other_labels_keep_their_earlier_folds(runs):
    columns = month(0)
    columns["y"] = np.where(columns["z"] + columns["x"][::-1] > 0, "left", "right")
    run = train(table(**columns)[0], after(runs[1]), "trainer.epochs=1")
    mlpx("resume", run, "trainer.epochs=2")
    new, old = (load_file(each.path / "predictions.safetensors") for each in (run, runs[1]))
    for name in ("test/row", "test/fold"):
        np.testing.assert_array_equal(new[name], old[name])
    backwards = table(**{name: values[::-1] for name, values in columns.items()})[0]
    assert "leaves 0 rows" in refused("train", backwards, after(runs[1]))


def test_trained_rows_leave_a_test_file_and_take_their_groups_along(runs):
    given = *SMALL, after(runs[0])
    table("test.csv", **joined(month(0), month(2, 50)))
    data = prepared(*table(**month(1)), *given, "dataset.test_path=test.csv")
    assert set(data.test.positions) == held(runs[0]) | set(range(300, 350))
    who = [*range(100)] * 3 + [*range(50, 150)] * 3
    data = prepared(*table(**joined(month(0), month(1)), who=who), *given, "dataset.group=who")
    taught = {who[row] for row in range(300) if row not in held(runs[0])}
    assert not taught & {who[row] for row in data.test.positions}


@pytest.mark.slow
def test_coarse_rows_that_match_by_chance_are_still_held_out():
    def coarse(seed):
        a, b, y = np.random.default_rng(seed).choice(["u", "v", "w"], (3, 300))
        return *table(a=a, b=b, y=y), *SMALL, "trainer.epochs=1"

    first = train(*coarse(0))
    assert prepared(*coarse(1), after(first)).rows == first.result["rows"]


@pytest.mark.parametrize(
    "setting",
    [
        "model.hidden=[8]",
        "model.activation=tanh",
        "model.kinds={a:{}}",
        "dataset.scaling=minmax",
        "dataset.ignore=[z]",
        "dataset.categorical=[z]",
        "dataset.target=shop",
    ],
)
def test_a_setting_that_does_not_fit_the_weights_is_refused_by_name(runs, setting):
    error = refused("train", *table(**month(1)), *SMALL, after(runs[0]), setting)
    assert setting.partition("=")[0] in error
    assert "model.init_from" in error


def test_a_lacking_column_or_run_is_refused(runs):
    columns = month(1)
    del columns["z"]
    assert 'no column "z"' in refused("train", *table(**columns), *SMALL, after(runs[0]))
    assert "trained on a table" in refused("train", *RANDOM, after(runs[0]))
    assert "there is no run" in refused("train", *table(**columns), *SMALL, after("nowhere"))


@pytest.mark.slow
def test_a_run_of_format_1_is_a_start_too():
    shutil.copytree(ROOT / "tests/runs/format_1/penguins", ".", dirs_exist_ok=True)
    old = Run(Path("run"))
    given = "dataset.path=penguins.csv", after(old)
    run = train(*given, STILL, "trainer.epochs=1")
    assert run.result["rows"] == old.result["rows"]
    assert run.predict("penguins.csv")["prediction"].equals(
        old.predict("penguins.csv")["prediction"]
    )
    assert "too old" not in run.err
    with Path("penguins.csv").open("a") as file:
        file.write("\n")
    assert "cannot be recognised here" in str(mlpx("inspect", *given).err)


@pytest.mark.slow
def test_a_sweep_needs_only_the_run_and_the_new_file(runs, monkeypatch):
    loads, load = [], cache.load_dataset
    monkeypatch.setattr(cache, "load_dataset", lambda *given: loads.append(1) or load(*given))
    given = table(**month(1))[0], "trainer.epochs=1", "model.freeze=[1]"
    mlpx("train", "-m", *given, after(runs[0]), "seed=0,1", "hydra.sweep.dir=outputs/s")
    assert len(loads) == 1
    run = train(*given, after("latest"))
    for name, array in runs[0].weights.items():
        assert np.array_equal(run.weights[name], array) == ("hidden" in name), name


def test_a_way_to_start_weights_needs_a_new_head(runs):
    columns, typed = month(1, 200), ("model.weight_init=he_normal", "model.bias_init=prior")
    error = refused("inspect", *table(**columns), after(runs[0]), *typed)
    assert "weight_init has no effect" in error and "bias_init has no effect" in error
    columns["y"][:50] = "new"
    assert (
        "with a new output layer" in mlpx("inspect", *table(**columns), after(runs[0]), *typed).out
    )


def test_compare_finds_a_start_by_any_path_to_it(runs):
    run = train(*table(**month(1, 200)), *SMALL, after(runs[0]), STILL)
    relative = f"model.init_from={os.path.relpath(runs[0].path)}"
    found = json.loads(mlpx("compare", run, runs[0], "--where", relative, "--json").out)
    assert [each["path"] for each in found] == [str(run)]


def test_a_search_leaves_the_shape_alone(runs):
    composer = Composer([after(runs[0])], sweep=True, find_run=run_finder())
    keys = {axis.key for axis in search_space(composer)[0]}
    assert keys == {"model.rate_multiplier", "model.dropout", "optimizer.weight_decay"}


def test_variants_get_their_own_rates_back():
    data = "dataset=penguins", "model=tabular_fast"
    earlier = config(*data, "optimizer.learning_rate=0.5", "model.bins_l1=1")
    composer = Composer([after("run")], find_run=lambda _, name: (Path(name), earlier))
    soft = variant_configs(composer.config(composer.first))["soft"]
    assert soft.optimizer == variant_configs(config(*data))["soft"].optimizer
    assert soft.model.bins_l1 == 1
