"""The table model's widths, steps and folds follow the row count, unless they are given."""

from pathlib import Path

import numpy as np
import pytest
from helpers.commands import config, mlpx, train
from helpers.sample_data import table

from mlpx.runs import migrations
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment


def sizes(rows, *overrides):
    a, noise = np.random.default_rng(0).normal(size=(2, rows))
    made = build_experiment(config(*table(a=a, y=np.sin(3 * a) + noise), *overrides), DataCache())
    first = made.variants[0]
    return {
        "variants": [variant.name for variant in made.variants],
        "width": first.config.model.hidden[0],
        "folds": len(made.data.split.folds),
        "batch": made.plan["batch_size"],
        "steps": made.scheduled_steps(made.plan, 0),
        "scored": made.data.rows["test"],
    }


def test_one_more_row_changes_nothing_and_ten_thousand_rows_are_scored():
    tables = {rows: sizes(rows) for rows in (200, 10_000, 10_001, 100_000)}
    assert tables[10_001] == tables[10_000]
    assert len({tuple(each["variants"]) for each in tables.values()}) == 1
    assert [each["scored"] for each in tables.values()] == [200, 10_000, 10_000, 11_800]
    small, medium, _, large = tables.values()
    assert small["width"] < medium["width"] < large["width"] <= 4 * small["width"]
    assert small["steps"] < medium["steps"] < large["steps"] < 10 * medium["steps"]
    assert small["folds"] > medium["folds"] > large["folds"]


@pytest.mark.parametrize("in_experiment", [False, True])
def test_given_sizes_are_exact(in_experiment):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(
        "# @package _global_\nmodel: {hidden: [50], folds: 4}\ntrainer: {steps: 880}"
    )
    typed = "model.hidden=[50]", "model.folds=4", "trainer.steps=880"
    found = sizes(30_000, *(["experiment=mine"] if in_experiment else typed))
    assert [found[key] for key in ("width", "folds", "steps", "scored")] == [50, 4, 880, 30_000]


def test_a_run_with_grown_widths_predicts_resumes_and_repeats():
    a = np.random.default_rng(0).normal(size=300)
    sized = "model=mlp", "model.hidden=[64]", "model.width_growth=0.25"
    run, longer = (train(*table(a=a, y=a**2), *sized, f"trainer.epochs={n}") for n in (2, 3))
    assert (run.result["model"]["widths"], len(run.predict("t.csv"))) == ([1, 32, 1], 300)
    mlpx("resume", run, "trainer.epochs=3")
    assert run.bits == longer.bits == train("--from", longer).bits


@pytest.mark.parametrize(("rows", "kept"), [(10_000, ["few", "any"]), (10_001, ["many", "any"])])
def test_an_earlier_config_keeps_the_variants_of_its_row_count(rows, kept):
    variants = {
        "few": {"model": {"most_rows": 10_000}},
        "many": {"model": {"least_rows": 10_001}},
        "any": {"model": {"bins": 4}},
    }
    old = {"model": {"kinds": variants, "least_rows": 0, "few_folds_above": 10_000}}
    model = migrations.config(old, 2, {"rows": {"train": rows}})["model"]
    assert model["kinds"] == {kept[0]: {}, "any": variants["any"]}
    assert (model["held_rows"], "least_rows" in model) == (10_000, False)
