"""More values and seeds for a grid, and more trials for a search."""

import json
import shlex
from pathlib import Path

import pytest
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused
from helpers.sample_data import table

import mlpx as library

GRID = "train", "-m", *RANDOM, "hydra.sweep.dir=s", "--resume"
TUNE = "tune", *RANDOM, "sweep.workers=2", "optimizer.learning_rate=tag(log,interval(1e-4,0.1))"


def records(folder="s"):
    return {file.parent.name: file.read_bytes() for file in Path(folder).glob("*/result.json")}


def test_only_the_new_trials_train_and_the_table_is_that_of_the_whole_grid():
    mlpx(*GRID, "optimizer.learning_rate=0.01,0.02")
    before, larger = records(), ("optimizer.learning_rate=0.005,0.01,0.02", "seed=0,1")
    assert "4 trials to train, of 6" in mlpx(*GRID, *larger).err
    assert before.items() <= records().items()
    whole = library.sweep(*RANDOM, *larger).ranking
    again = library.sweep(*RANDOM, *larger, "hydra.sweep.dir=s", resume=True).ranking
    assert [each["test"] for each in again] == [each["test"] for each in whole]
    assert "learning_rate was 0.005" in refused(
        *GRID, "optimizer.learning_rate=0.01,0.02", "seed=0,1"
    )
    assert "trainer.epochs was 4" in refused(*GRID, *larger, "trainer.epochs=5")
    assert "no effect" in refused(*GRID, *larger, "task.huber_delta=1,2")
    assert len(records()) == len(json.loads(Path("s/sweep.json").read_text())["trials"]) == 6


def test_named_folders_go_on_from_the_last_number():
    subdir = "hydra.sweep.subdir=${hydra.job.num}_${seed}"
    mlpx(*GRID, subdir, "seed=5,6")
    mlpx(*GRID, subdir, "seed=4,5,6")
    assert sorted(records()) == ["0_5", "1_6", "2_4"]


def test_the_data_may_move_but_not_change():
    command = "train", "-m", *SMALL, "dataset.target=y", "hydra.sweep.dir=s", "--resume"
    table("a.csv", x=[n % 7 for n in range(60)], y=["a", "b"] * 30)
    table("other.csv", x=[n % 9 for n in range(60)], y=["a", "b"] * 30)
    mlpx(*command, "dataset.path=a.csv", "seed=0,1")
    assert "the data has changed" in refused(*command, "dataset.path=other.csv", "seed=0,1")
    Path("a.csv").rename("b.csv")
    mlpx(*command, "dataset.path=b.csv", "seed=0,1,2")
    assert [each["runs"] for each in library.compare("s")] == [3]


@pytest.mark.slow
def test_an_extended_search_has_the_trials_of_an_unbroken_one():
    mlpx(*TUNE, "--trials", "9", "hydra.sweep.dir=s")  # This ends in the middle of a round.
    assert "made 9 proposals already" in refused("resume", "s", "--trials", "8")
    mlpx("resume", "s", "--trials", "13")
    library.tune(*TUNE[1:], "hydra.sweep.dir=whole", trials=13)
    assert len(records()) == 13
    assert all(Run(Path("s", name)).bits == Run(Path("whole", name)).bits for name in records())
    assert "--trials is for a search" in refused("resume", "s/0", "--trials", "20")


def test_a_search_scores_each_proposal_over_its_seeds():
    out = mlpx(*TUNE, "seed=0,1", "--trials", "2", "hydra.sweep.dir=s").out
    library.resume("s", trials=3)
    assert [each["runs"] for each in library.compare("s")] == [2, 2, 2]
    winner = json.loads(mlpx(*shlex.split(out.splitlines()[-1])[1:], "--json").out)["ranking"]
    assert winner[0]["validation"] in [each["validation"] for each in library.compare("s")]
