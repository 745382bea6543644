"""Which trials train together, and what they share."""

import gc
import weakref
from pathlib import Path

import pytest
from helpers.commands import RANDOM, config, mlpx, refused

import mlpx as library
from mlpx.sweeps.stacks import Limits, in_batches, limits_of
from mlpx.training import checkpoints, networks
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment

SWEEP = ("train", "-m", "hydra.sweep.dir=s", *RANDOM, "trainer.device=cpu")


def test_stacks_are_even_and_fill_the_workers():
    def sizes(needs):
        batches, workers = in_batches(dict(enumerate(needs)))
        assert sorted(sum(batches, [])) == list(range(len(needs)))  # noqa: RUF017
        return [len(batch) for batch in batches], workers

    assert sizes([Limits("a", 16, 2)] * 33) == ([11, 11, 11], 2)
    assert sizes([Limits("a", 16, 2)] * 6) == ([3, 3], 2)
    assert sizes([Limits("a", 256, 1), Limits("b", 256, 1)] * 3) == ([3, 3], 1)
    assert sizes([Limits(None, 1, 4), Limits(None, 1, 3)]) == ([1, 1], 3)


def test_the_trials_at_once_fit_in_the_limit_on_open_files(monkeypatch):
    def at_once(limit):
        monkeypatch.setattr("mlpx.sweeps.stacks._open_file_limit", lambda: limit)
        needs = limits_of(trial)
        return needs.stack * needs.workers

    monkeypatch.setattr("mlpx.sweeps.stacks.cores", lambda: 2)
    trial = build_experiment(
        config(*RANDOM, "sweep.placement=stacked", "sweep.workers=256"), DataCache()
    )
    assert (at_once(256), at_once(1024)) == (80, 256)


@pytest.mark.slow
def test_a_sweep_reports_each_subset_once():
    told = mlpx(*SWEEP, "dataset.train_rows=32,64", "seed=0,1", "trainer.epochs=1").err
    assert [told.count(f"training on {rows} of") for rows in (32, 64)] == [1, 1]
    assert told.count("\nmodel ") == 1


@pytest.mark.slow
def test_a_stack_shares_one_budget_for_checkpoints(monkeypatch):
    """On a clock where a save takes 1 and an epoch 50, saves should take 2% of the time."""
    now, saves = [0.0], []
    save, train_leg = checkpoints.save_last, networks.train_leg

    def slow(function, seconds, calls):
        def call(*given):
            now[0] += seconds
            calls.append(1)
            return function(*given)

        return call

    monkeypatch.setattr("mlpx.sweeps.stacks.cores", lambda: 1)
    monkeypatch.setattr("mlpx.engine.devices.Devices.alike", property(lambda self: [self]))
    monkeypatch.setattr("mlpx.training.writer.time", type("", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(checkpoints, "save_last", slow(save, 1, saves))
    monkeypatch.setattr(networks, "train_leg", slow(train_leg, 50, []))
    mlpx(*SWEEP, "seed=range(8)", "sweep.placement=stacked", "trainer.epochs=16")
    assert len(saves) == 16 + 8  # And each trial's last.


def test_an_ended_trial_frees_its_rows_without_the_collector(monkeypatch):
    feeds, make = [], networks.Feed

    def feed(*given, **named):
        assert not any(each() for each in feeds)
        feeds.append(weakref.ref(made := make(*given, **named)))
        return made

    monkeypatch.setattr(networks, "Feed", feed)
    gc.disable()  # The mlpx program runs it very seldom.
    try:
        mlpx(*SWEEP, "seed=range(3)", "sweep.workers=1")
    finally:
        gc.enable()
    assert len(feeds) == 3


def test_a_sweep_for_a_cluster_is_not_refused_by_this_machines_memory(monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launched = []
    monkeypatch.setattr("mlpx.sweeps.grid.launch_trials", lambda *given: launched.append(given[2]))
    huge = *SWEEP, "model.hidden=[8],[900000,900000]"
    assert "the model has" in refused(*huge)
    assert not Path("s").exists()
    mlpx(*huge, "hydra/launcher=submitit_slurm", code=1)
    assert launched == [[0, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "used"),
    [("sweep.placement=stacked", [[0], [1], [2], [3]]), ("trainer.devices=2", [[0, 1], [2, 3]])],
)
def test_a_sweep_spreads_over_all_devices(setting, used):
    sweep = library.sweep(*RANDOM, "trainer.device=cpu", setting, "seed=range(8)")
    assert sorted({tuple(run.result["device_ids"]) for run in sweep.runs}) == list(map(tuple, used))


def test_a_long_sweep_is_submitted_in_arrays_that_slurm_takes(monkeypatch):
    arrays = []
    monkeypatch.setattr("mlpx.sweeps.launchers.LONGEST_ARRAY", 2)
    monkeypatch.setattr(
        "mlpx.sweeps.launchers.launch", lambda *given: arrays.append(list(given[2]))
    )
    mlpx("train", "-m", *RANDOM, "seed=range(5)", "hydra/launcher=submitit_slurm", code=1)
    assert arrays == [[0, 1], [2, 3], [4]]
