"""Overrides and files that are easy to get wrong, or that Hydra gets wrong."""

from pathlib import Path

import pytest
from helpers.commands import RANDOM, config, mlpx, refused, train
from helpers.sample_data import table

from mlpx.config.hydra.compose import Composer
from mlpx.config.variants import variant_configs


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("model.dropout=range(0.1,0.4,0.1)", (0.1, 0.2, 0.3)),
        ("model.dropout=range(0.3,0,-0.1)", (0.3, 0.2, 0.1)),
        ("model.dropout=sort(range(0,0.25,0.1),reverse=true)", (0.2, 0.1, 0)),
        ("seed=sort(range(0,5,2),reverse=true)", (4, 2, 0)),
        ("seed=sort(range(7,0,-3))", (1, 4, 7)),
    ],
)
def test_a_range_has_the_values_that_were_typed(override, values):
    assert Composer([override], sweep=True).axes[0].values == values


@pytest.mark.slow
def test_an_item_of_a_list_is_set_and_swept_by_its_index():
    assert config("model=mlp", "model.hidden=[8,8]", "model.hidden.1=4").model.hidden == (8, 4)
    assert "count from 0" in refused("train", *RANDOM, "model.hidden.1=4")
    assert "[4]" in mlpx("train", "-m", *RANDOM, "model.hidden.0=4,8").out


def experiment(text):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\n{text}\n")
    return "experiment=mine"


@pytest.mark.parametrize("text", ["trainer: {epoch: 3}", "trainer: {epochs: three}"])
def test_a_typo_in_a_file_names_the_file(text):
    assert "mine.yaml: " in refused("train", experiment(text))


def test_a_column_that_yaml_takes_for_false_gets_a_hint():
    given = table(no=range(30), a=range(30), y=range(30))
    assert 'in quotes: "no"' in refused("inspect", *given, experiment("dataset: {ignore: [no]}"))


def test_a_self_tuning_optimizer_keeps_only_a_rate_that_was_given_for_it():
    def rates(*overrides):
        kinds = variant_configs(config("dataset=penguins", *overrides)).values()
        return {kind.optimizer.learning_rate for kind in kinds}

    assert rates("optimizer=sgd", "optimizer.name=prodigy") == {1}
    assert rates("optimizer.name=prodigy", "optimizer.learning_rate=0.5") == {0.5}
    assert rates(experiment("optimizer: {name: dog}")) == {1}
    Path("conf/experiment/mine.yaml").write_text(
        "# @package _global_\noptimizer: {name: dog, learning_rate: 0.5}"
    )
    assert rates("experiment=mine") == {0.5}


def test_conditions_may_come_before_the_run():
    run = train(*RANDOM)
    mlpx("evaluate", "--require", "accuracy>0.1", run)
    mlpx("evaluate", "--require", "accuracy>0.1", "accuracy > 1", run, code=1)


def test_a_range_with_a_step_of_zero_is_refused():
    assert "gives no values" in refused("train", "-m", "seed=range(0,3,0)")
