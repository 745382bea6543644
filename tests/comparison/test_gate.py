"""Paired differences, as `diff` shows them and as a baseline is judged by them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused, train
from helpers.repository import ROOT
from helpers.sample_data import table

import mlpx as library
from mlpx.comparison.paired import Sample, difference
from mlpx.tasks.intervals import jackknife_blocks
from mlpx.tasks.metrics import Predictions, score

GOOD = (*RANDOM, "optimizer.learning_rate=0.02")
BAD = (*RANDOM, "optimizer.learning_rate=1e-5")
RECORD = {
    "task": "regression",
    "target": {"classes": [], "positive": None},
    "data": {"weight": None},
}


def sample(truth, predicted, groups=None):
    predictions, rows = Predictions(truth[:, None], predicted[:, None]), np.arange(len(truth))
    blocks = jackknife_blocks(len(rows), groups, None)
    return Sample(RECORD, score(predictions, ["mae"]), predictions, rows, blocks)


def test_the_interval_is_that_of_a_paired_t_test_and_holds_the_truth():
    generator, held, ratios = np.random.default_rng(0), [], []
    for _ in range(200):
        # The rows' difficulty varies far more than the models do.
        a = generator.uniform(5, 50, 300)
        b = a + generator.normal(0.1, 1, 300)
        low, high = difference("mae", [sample(0 * a, a)], [sample(0 * a, b)]).interval
        held.append(low <= 0.1 <= high)
        ratios.append((high - low) / 2 / (1.96 / 300**0.5))
    assert 0.91 < np.mean(held) < 0.99 and 1 < np.mean(ratios) < 1.12


def test_copies_of_a_row_in_one_group_are_no_evidence():
    errors = np.random.default_rng(1).normal(10, 1, 40)
    groups, same = np.repeat(range(40), 25), np.full(40, 10.0)
    once = difference("mae", [sample(0 * same, same)], [sample(0 * same, errors)])
    a, b = ([sample(0.0 * groups, each[groups], groups)] for each in (same, errors))
    assert difference("mae", a, b).interval == pytest.approx(once.interval)


def test_the_baselines_seeds_widen_the_interval_and_an_erratic_run_gains_nothing():
    def runs(*errors):
        return [sample(np.zeros(50), np.full(50, error)) for error in errors]

    assert difference("mae", runs(1.0), runs(1.1)).verdict == "worse"
    assert difference("mae", runs(0.9, 1.0, 1.1), runs(1.1)).verdict == "within noise"
    steady, erratic = runs(0.99, 1.0, 1.01), runs(1.0, 1.0, 9.0)
    assert difference("mae", steady, erratic, a_is_baseline=True).verdict == "worse"


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "seeds"
    mlpx("train", "-m", *GOOD, "seed=0,1,2", f"hydra.sweep.dir={path}")
    return path


def test_diff_shows_what_differs(good):
    bad = train(*BAD)
    found = json.loads(mlpx("diff", good / "0", bad, "--json").out)
    assert found == library.diff(good / "0", bad.path)
    assert found["settings"] == {"optimizer.learning_rate": [0.02, 1e-5]}
    assert found["data"] == found["code"] == found["versions"] == {}
    loss = found["scores"]["log_loss"]
    assert loss["difference"] == bad.result["test"]["log_loss"] - loss["a"]
    assert 0 < loss["interval"][0] < loss["difference"] and loss["verdict"] == "worse"
    assert library.diff(bad.path, good)["scores"]["accuracy"]["verdict"] == "better"
    assert "within noise" in mlpx("diff", bad, bad).out
    assert library.diff(good / "1", good, seeds=True)["scores"]["log_loss"]["difference"] == 0
    assert "is not one" in refused("diff", good, bad, "--seeds")
    other = library.diff(good / "0", train(*GOOD, "dataset.split_seed=1").path)
    assert other["scores"]["log_loss"]["interval"] is None and "fingerprint" in other["data"]


def test_a_run_fails_only_if_it_is_worse(good):
    done = mlpx("train", *GOOD, "seed=7", f"trainer.baseline={good}", "--json")
    shown = json.loads(done.out)
    assert shown["gate"]["passed"] and shown["gate"] == Run(Path(shown["run"])).result["gate"]
    assert [check["metric"] for check in shown["gate"]["checks"]] == ["log_loss", "accuracy"]
    bad = train(*BAD, "trainer.baseline=latest", "trainer.require=[accuracy>0.1]", code=1)
    assert [check["passed"] for check in bad.result["gate"]["checks"]] == [True, False, False]
    assert bad.result["status"] == "finished" and "worse (allowing for noise" in bad.err
    mlpx("resume", bad, code=1)
    with pytest.raises(library.RunError, match="worse"):
        library.resume(bad.path)


def test_a_baseline_on_other_rows_is_refused_before_training(good):
    assert "other test rows" in refused(
        "train", *GOOD, "dataset.split_seed=1", f"trainer.baseline={good}"
    )
    assert "trainer.baseline: there is no run" in refused("train", *GOOD, "trainer.baseline=gone")
    assert not Path("outputs").exists()


def test_a_sweep_is_judged_by_its_mean(good):
    scores = sorted(Run(good / str(n)).result["test"]["log_loss"] for n in range(3))
    between = (np.mean(scores) + scores[-1]) / 2
    gates = f"trainer.require=[log_loss<{between}]", f"trainer.baseline={good}"
    out = mlpx("train", "-m", *GOOD, "seed=0,1,2", *gates, "hydra.sweep.dir=s", "--json").out
    gate = json.loads(out)["gate"]
    assert gate["passed"] and gate["checks"][0]["value"] == pytest.approx(np.mean(scores))
    assert gate == json.loads(Path("s/sweep.json").read_text())["gate"]
    assert "trials 0, 1: log_loss" in mlpx("train", "-m", *BAD, "seed=0,1", gates[1], code=1).err


@pytest.mark.slow
def test_evaluate_compares_on_the_test_rows_or_on_a_file():
    x = np.random.default_rng(0).normal(size=600)
    for name, part in (("t.csv", x[:300]), ("new.csv", x[300:])):
        table(name, x=part, y=part > 0)
    data = "dataset.path=t.csv", "dataset.target=y", *SMALL
    good, bad = (train(*data, f"optimizer.learning_rate={rate}") for rate in (0.05, 1e-6))
    for file in ([], ["new.csv"]):
        assert good.evaluate(*file, "--baseline", bad)["gate"]["passed"]
        assert "worse" in mlpx("evaluate", bad, *file, "--baseline", good, code=1).err
    # A threshold changes no probability, so only the accuracy can show the harm.
    gate = library.load(good.path, "task.threshold=0.999999999999").evaluate(baseline=good.path)[
        "gate"
    ]
    assert [check["passed"] for check in gate["checks"]] == [True, False]


def test_a_baseline_needs_only_its_records_and_predictions(good):
    unneeded = shutil.ignore_patterns("checkpoints", "*.yaml", "encoder.json", "s*.safetensors")
    shutil.copytree(good, "slim", ignore=unneeded)
    assert train(*GOOD, "trainer.baseline=slim").result["gate"]["passed"]


def test_a_run_of_an_earlier_format_pairs_with_itself():
    for file in ROOT.glob("tests/runs/format_[12]/*/predictions.safetensors"):
        scores = library.diff(file.parent, file.parent)["scores"].values()
        assert {each["verdict"] for each in scores} <= {"within noise", None}
        assert all(each["difference"] in (0, None) for each in scores)


def test_one_baseline_run_does_not_excuse_a_far_worse_one():
    errors = np.random.default_rng(0).exponential(1, (2, 40))
    good, useless = ([sample(np.zeros(40), each)] for each in (errors[0] / 10, errors[1] ** 2))
    assert difference("mae", good, useless, a_is_baseline=True).verdict == "worse"


def test_no_run_is_left_out_of_a_verdict_in_silence(good):
    shutil.copytree(good, "part")
    shutil.rmtree("part/2")
    assert "only 2 of the 3" in refused("evaluate", "part", "--require", "accuracy>0")
    mlpx("train", "-m", *GOOD, "dataset.split_seed=0,1", "hydra.sweep.dir=splits")
    assert library.diff("splits", good)["left_out"] == ["splits/1"]
    assert "other test rows" in refused("evaluate", "splits", "--baseline", good)


def test_a_gate_can_be_added_to_a_sweep_that_has_ended(good):
    command = "train", "-m", *BAD, "seed=0,1", "hydra.sweep.dir=s", "--resume"
    mlpx(*command)
    assert "worse" in mlpx(*command, f"trainer.baseline={good}", code=1).err
