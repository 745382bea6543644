import json
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused, spawn, train, wait_for
from helpers.sample_data import churn

from mlpx.engine import compiler
from mlpx.sweeps.sweep import Sweep
from mlpx.training import cache

SWEEP = ("train", "-m", "hydra.sweep.dir=s")
CPU = (*RANDOM, "trainer.device=cpu")


def trial(number, sweep="s"):
    return Run(Path(sweep, str(number)))


def ranking(*paths):
    return json.loads(mlpx("compare", *paths, "--json").out)


@pytest.mark.slow
def test_trials_equal_solo_runs_and_share_data_and_code(monkeypatch):
    loads, load = [], cache.load_dataset
    monkeypatch.setattr(cache, "load_dataset", lambda *given: loads.append(1) or load(*given))
    compiler.compiled_once.cache_clear()
    axes = (
        "optimizer.learning_rate=1e-3,1e-2",
        "optimizer.weight_decay=0,0.1",
        "model.dropout=0.1,0.2",
    )
    mlpx(*SWEEP, *CPU, *axes, "seed=range(2)")
    assert len(loads) == 1
    assert compiler.compiled_once.cache_info().currsize == 2  # Training and scoring.
    last = (
        "optimizer.learning_rate=1e-2",
        "optimizer.weight_decay=0.1",
        "model.dropout=0.2",
        "seed=1",
    )
    assert trial(15).bits == train(*CPU, *last).bits

    settings = ranking("s")
    losses = [setting["validation"]["log_loss"] for setting in settings]
    assert (losses, [s["runs"] for s in settings]) == (sorted(losses), [2] * 8)
    assert list(settings[0]["settings"]) == [
        "model.dropout",
        "optimizer.learning_rate",
        "optimizer.weight_decay",
    ]
    first = int(Path(settings[0]["path"]).name)
    assert losses[0] == pytest.approx(
        np.mean([trial(first + n).result["validation"]["log_loss"] for n in (0, 1)])
    )
    assert pl.read_csv("s/ranking.csv")["path"].to_list() == [s["path"] for s in settings]
    assert f"best run is s/{first}" in mlpx("evaluate", "s").err


@pytest.mark.slow
def test_stacked_trials_equal_solo_runs_whatever_their_neighbours_do():
    common = (
        *churn(),
        *SMALL,
        "model.dropout=0.2",
        "model.members=2",
        "trainer.patience=2",
        "trainer.epochs=12",
    )
    mlpx(
        *SWEEP, *common, "sweep.placement=stacked", "optimizer.learning_rate=1e-3,1e12,0.1", code=1
    )
    assert trial(1).result["status"] == "diverged"
    assert trial(2).result["epochs"] < trial(0).result["epochs"]
    for number, rate in ((0, 1e-3), (2, 0.1)):
        solo = train(*common, f"optimizer.learning_rate={rate}")
        assert trial(number).result["epochs"] == solo.result["epochs"]
        assert trial(number).result["test"] == pytest.approx(solo.result["test"], abs=1e-3)


def test_a_failed_trial_is_shown_and_never_best():
    outcome = mlpx(*SWEEP, *CPU, "optimizer.learning_rate=1e12,1e-3", "sweep.workers=1", code=1)
    assert outcome.err.index("trial 0 optimizer.learning_rate=1e+12: diverged") < outcome.err.index(
        "trial 1"
    )
    assert "diverged" in (trial(0).path / "train.log").read_text()
    assert [setting["status"] for setting in ranking("s")] == ["finished", "diverged"]


def test_fail_fast_leaves_trials_that_are_marked_as_missing():
    axes = "seed=0,1", "optimizer.learning_rate=1e-3,1e12"
    mlpx(*SWEEP, *CPU, *axes, "sweep.workers=1", "sweep.fail_fast=true", code=1)
    assert [(s["runs"], s["planned"], s["status"]) for s in ranking("s")] == [
        (1, 2, "missing"),
        (0, 2, "diverged"),
    ]
    assert "1 of 2, missing" in mlpx("compare", "s").out


@pytest.mark.parametrize(
    "axis",
    ["model.dropout=0,2", "model=mlp,mpl", "trainer.monitor=loss,rmse", "seed=interval(0,1)"],
)
def test_every_trial_is_checked_before_any_trains(axis):
    refused(*SWEEP, *RANDOM, axis)
    assert not Path("s").exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_broken_sweep_resumes(number):
    common = *CPU, "trainer.epochs=150", "trainer.patience=null", "seed=range(6)", "sweep.workers=2"
    process = spawn(*SWEEP, *common)
    wait_for(lambda: trial(3).epochs_logged > 10, process)
    process.send_signal(number)
    process.communicate()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    finished = (trial(0).path / "result.json").read_text()
    mlpx("resume", "s")
    assert (trial(0).path / "result.json").read_text() == finished
    mlpx("train", "-m", *common, "hydra.sweep.dir=whole")
    assert all(trial(n).bits == trial(n, "whole").bits for n in range(6))
    assert "0 trials to train" in mlpx(*SWEEP, *common, "--resume").err
    assert "already holds a sweep" in refused(*SWEEP, *common)


@pytest.mark.slow
def test_folds_are_a_sweep_with_an_encoder_each():
    mlpx(*SWEEP, *churn(), *SMALL, "dataset.folds=3")
    assert len({(trial(n).path / "encoder.json").read_text() for n in range(3)}) == 3
    assert [setting["runs"] for setting in ranking("s")] == [3]
    assert "Add -m" in refused("train", *churn(), "dataset.folds=3")


@pytest.mark.slow
def test_other_data_and_other_splits_are_ranked_apart():
    runs = [
        train(*RANDOM, more)
        for more in (
            "seed=0",
            "optimizer=sgd",
            "dataset.rows=200",
            "dataset.validation_fraction=0.3",
        )
    ]
    settings = ranking(*runs)
    assert [setting["group"] for setting in settings] == [0, 0, 1, 2]
    assert {setting["settings"]["optimizer"] for setting in settings[:2]} == {"auto", "sgd"}


def test_test_scores_never_rank():
    runs = [train(*RANDOM, f"optimizer.learning_rate={rate}") for rate in (1e-2, 1e-5)]
    result = runs[1].result
    result["test"] |= {"log_loss": 0.0, "accuracy": 1.0}
    (runs[1].path / "result.json").write_text(json.dumps(result))
    assert (
        ranking(*runs)[0]["path"]
        == ranking(*runs, "--metric", "accuracy")[0]["path"]
        == str(runs[0])
    )


@pytest.mark.slow
def test_another_launcher_leaves_the_same_folders_and_resumes():
    # submitit closes the streams of the process that it runs in.
    assert (
        "ranked"
        in spawn(*SWEEP, *CPU, "seed=0,1", "hydra/launcher=submitit_local").communicate()[0]
    )
    solo = train(*CPU, "seed=1")
    assert trial(1).bits == solo.bits
    record = trial(1).result | {"status": "running"}
    (trial(1).path / "result.json").write_text(json.dumps(record))
    assert "trial 1 seed=1: validation" in spawn("resume", "s").communicate()[1]
    assert (trial(1).bits, ranking("s")[0]["runs"]) == (solo.bits, 2)


TUNE = (
    "tune",
    *CPU,
    "trainer.epochs=40",
    "sweep.workers=2",
    "model.activation=choice(relu,tanh)",
    "optimizer.learning_rate=tag(log,interval(1e-6,0.1))",
)


@pytest.mark.slow
def test_a_search_prunes_and_prints_the_winners_command():
    out = mlpx(*TUNE, "--trials", "13", "hydra.sweep.dir=s").out
    settings = ranking("s")
    assert sum(setting["runs"] for setting in settings) == 13
    assert "pruned" in {setting["status"] for setting in settings}
    again = train(*shlex.split(out.splitlines()[-1])[2:])
    assert again.bits[0] == Run(Path(settings[0]["path"])).bits[0]


@pytest.mark.slow
def test_a_killed_search_resumes_to_the_same_trials():
    process = spawn(*TUNE, "--trials", "12", "hydra.sweep.dir=s")
    wait_for(lambda: trial(6).epochs_logged, process)
    process.kill()
    process.communicate()
    mlpx("resume", "s")
    mlpx(*TUNE, "--trials", "12", "hydra.sweep.dir=whole")
    assert not trial(12).path.exists()
    assert all(trial(n).bits == trial(n, "whole").bits for n in range(12))


def test_a_model_brings_its_own_space_and_time_is_a_budget():
    mlpx("tune", *RANDOM, "--time", "0.001", "sweep.workers=2", "hydra.sweep.dir=s")
    settings = ranking("s")
    assert len(settings) == 2
    assert set(settings[0]["settings"]) == {
        "model.rate_multiplier",
        "model.dropout",
        "optimizer.weight_decay",
    }
    assert "luck" in refused("tune", *RANDOM, "seed=interval(0,9)")
    assert "below 1" in refused("tune", *RANDOM, "model.dropout=interval(0,1)")


def test_a_resume_keeps_each_trial_on_its_data():
    churn("b.csv", seed=1)
    mlpx(*SWEEP, *churn(), *SMALL, "seed=0,1")
    shutil.rmtree("s/1")
    assert "not the data" in refused("resume", "s", "dataset.path=b.csv")


@pytest.mark.slow
def test_typed_differences_show_beside_groups_and_repeats_count_once():
    runs = [train(*RANDOM, *more) for more in (["optimizer=sgd", "model.hidden=[4]"], [], [])]
    settings = ranking(*runs)
    assert [(list(s["settings"]), s["runs"]) for s in settings] == [
        (["optimizer", "model.hidden", "optimizer.name", "optimizer.learning_rate"], 1)
    ] * 2
    assert ranking(train(*RANDOM, "dataset.folds=3", "dataset.fold=0"))[0]["status"] == "missing"


@pytest.mark.slow
def test_a_search_watches_its_metric_and_outlives_a_bad_proposal():
    space = "model.hidden=choice([4],[4,4])", "model.activation=choice(relu,[tanh])"
    outcome = mlpx("tune", *RANDOM, *space, "--metric", "f1", "--trials", "10", "hydra.sweep.dir=s")
    assert "a proposal was not trained" in outcome.err
    assert "validation_f1" in trial(0).history[0]


@pytest.mark.parametrize("sizes", ["[900,900],[8]", "[8],[900,900]"])
def test_the_largest_trial_limits_the_workers(monkeypatch, sizes):
    monkeypatch.setattr("mlpx.engine.devices.memory_bytes", lambda: 100 * 2**20)
    monkeypatch.setattr(Sweep, "run", lambda _, batches, workers: seen.append(workers) or ())
    seen = []
    mlpx(*SWEEP, *CPU, "sweep.workers=4", f"model.hidden={sizes}", code=1)
    assert seen == [1]


def test_a_refusal_names_its_trial():
    error = refused(*SWEEP, *CPU, "model.hidden=[8],[900000,900000]")
    assert "trial 1 model.hidden=[900000,900000]: the model has" in error


def test_a_resume_names_an_absent_device_and_a_damaged_trial():
    mlpx(*SWEEP, *CPU, "seed=0,1")
    bits, result = trial(1).bits, trial(1).result
    Path("s/1/result.json").write_text(json.dumps(result | {"status": "interrupted"}))
    Path("s/1/checkpoints/last.safetensors").write_text("junk")
    assert "finds no TPU" in refused("resume", "s", "trainer.device=tpu")
    assert "1 trial could not start: 1." in mlpx("resume", "s", code=1).err
    shutil.rmtree("s/1")
    mlpx("resume", "s")
    assert trial(1).bits == bits


def test_trials_resumed_on_another_device_stay_one_setting():
    mlpx(*SWEEP, *RANDOM, "seed=0,1")
    shutil.rmtree("s/1")
    mlpx("resume", "s", "trainer.device=cpu")
    assert [setting["runs"] for setting in ranking("s")] == [2]


@pytest.mark.slow
def test_a_search_resumes_with_the_settings_that_it_began_with():
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text("activation: tanh")
    search = "model=mine", "model.dropout=interval(0.1,0.2)", "hydra.sweep.dir=s", "--trials", 1
    mlpx("tune", *(each for each in RANDOM if each != "model=mlp"), *search)
    record = json.loads(Path("s/sweep.json").read_text())
    record["search"] |= {"trials": 2, "at_once": 1}
    Path("s/sweep.json").write_text(json.dumps(record))
    Path("conf/model/mine.yaml").write_text("activation: relu")
    mlpx("resume", "s")
    assert trial(1).result["config"]["model"]["activation"] == "tanh"


@pytest.mark.slow
def test_a_search_tries_each_choice_once_and_then_ends():
    choices = "model.activation=choice(relu,tanh,gelu)"
    mlpx("tune", *RANDOM, choices, "--trials", "6", "hydra.sweep.dir=s")
    mlpx("resume", "s")
    tried = [(each["settings"]["model.activation"], each["runs"]) for each in ranking("s")]
    assert sorted(tried) == [("gelu", 1), ("relu", 1), ("tanh", 1)]


@pytest.mark.slow
def test_after_one_job_is_killed_the_command_waits_for_the_others_and_shows_the_cause():
    Path("my.py").write_text(
        "import os, sys, time, numpy as np\n"
        "def rows():\n"
        "    if 'SUBMITIT_LOCAL_JOB_ID' in os.environ:\n"
        "        from hydra.core.hydra_config import HydraConfig\n"
        "        if HydraConfig.get().job.num == 0:\n"
        "            print('\\n' * 30 + 'out of memory', file=sys.stderr, flush=True)\n"
        "            os._exit(9)\n"
        "        time.sleep(8)\n"
        "    return np.arange(80.0).reshape(40, 2), np.arange(40) % 2\n"
    )
    given = "dataset.loader=my.rows", *SMALL, "seed=0,1", "hydra/launcher=submitit_local"
    process = spawn(*SWEEP, *given)
    assert "out of memory" in process.communicate()[1]
    assert (process.returncode, trial(1).result["status"]) == (1, "finished")
