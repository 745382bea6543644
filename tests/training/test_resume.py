import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
from helpers.commands import (
    RANDOM,
    SMALL,
    Run,
    mlpx,
    refused,
    spawn,
    stopped_at_write,
    train,
    wait_for,
)
from helpers.sample_data import churn

from mlpx.runs.folder import RunFolder

pytestmark = pytest.mark.slow

LONG = (
    *SMALL,
    "trainer.epochs=400",
    "trainer.patience=300",
    "model.dropout=0.1",
    "model.norm=batch",
    "optimizer.schedule=cosine",
)


def broken(overrides, number, after):
    run = Run(Path("broken"))
    process = spawn("train", *overrides, "hydra.run.dir=broken")
    wait_for(lambda: (run.path / "result.json").exists() and run.epochs_logged >= after, process)
    process.send_signal(number)
    process.communicate()
    return run, process.returncode


@pytest.mark.parametrize(
    ("number", "after", "more"),
    [
        (signal.SIGKILL, 0, "seed=1"),
        (signal.SIGKILL, 150, "model.members=2"),
        (signal.SIGKILL, 50, "dataset.memory_gb=0.00005"),
        (signal.SIGINT, 20, "trainer.keep=last"),
        (signal.SIGTERM, 20, "optimizer=momentum"),
    ],
)
def test_a_broken_run_resumes_to_the_same_bits(number, after, more):
    overrides = *churn(), *LONG, more
    run, code = broken(overrides, number, after)
    if number != signal.SIGKILL:
        assert (code, run.result["status"]) == (130, "interrupted")
        assert run.result["epochs"] == run.epochs_logged
    assert run.result["status"] != "finished"
    mlpx("resume", run)
    assert run.bits == train(*overrides).bits
    assert not list(Path(os.environ["MLPX_CACHE"]).glob("scratch/*"))


def test_a_stop_at_any_write_loses_nothing(monkeypatch):
    whole = train(*RANDOM)
    for allowed in range(1, 18):
        run = stopped_at_write(monkeypatch, allowed, *RANDOM)
        mlpx("resume", run)
        assert run.bits == whole.bits


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_fails_the_run_and_spares_the_checkpoint():
    run = train(*RANDOM, "model.hidden=[64,64]")
    before = (run.path / "checkpoints/last.safetensors").read_bytes()

    (run.path / "result.json").write_text(json.dumps(run.result | {"status": "interrupted"}))
    process = spawn("resume", run, "trainer.epochs=6", env=os.environ | {"MLPX_CACHE": "cache"})
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))
    assert "cannot write" in process.communicate()[1]
    assert (process.returncode, run.result["status"]) == (1, "failed")
    assert (run.path / "checkpoints/last.safetensors").read_bytes() == before
    mlpx("resume", run)
    assert run.bits == train(*RANDOM, "model.hidden=[64,64]", "trainer.epochs=6").bits


def test_extending_says_what_becomes_of_the_schedule():
    run = train(*RANDOM, "optimizer.schedule=cosine")
    assert "already finished" in mlpx("resume", run).err
    assert "stretched over 6 epochs" in mlpx("resume", run, "trainer.epochs=6").err
    assert [line["epoch"] for line in run.history] == [1, 2, 3, 4, 5, 6]
    assert "at least the 6" in refused("resume", run, "trainer.epochs=2")
    assert "--from" in refused("resume", run, "seed=3")


def test_changed_data_is_refused_and_moved_data_is_taken():
    run = train(*churn(), *SMALL)
    shutil.move("t.csv", "moved.csv")
    churn(seed=1)
    assert "has changed" in refused("resume", run, "trainer.epochs=5")
    assert "has changed" in refused("evaluate", run)
    assert run.result["status"] == "finished"
    mlpx("resume", run, "trainer.epochs=5", "dataset.path=moved.csv")


def test_damaged_checkpoints_are_named():
    run, other = train(*RANDOM), train(*RANDOM, "model.hidden=[5]")
    best, last = (run.path / f"checkpoints/{name}.safetensors" for name in ("best", "last"))
    shutil.copy(other.path / "checkpoints/best.safetensors", best)
    assert "hidden.0.dense.bias is (5,) in the file, and (16,)" in refused("evaluate", run)
    last.write_bytes(last.read_bytes()[:-9])
    assert "last.safetensors is damaged" in refused("resume", run, "trainer.epochs=9")
    best.unlink()
    assert "best.safetensors is missing" in refused("evaluate", run)
    assert f"there is no run {run}x" in refused("evaluate", f"{run}x")


def test_folders_are_never_shared():
    processes = [spawn("train", *RANDOM) for _ in range(2)]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    first, _ = Path("outputs").iterdir()
    before = {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}
    assert "already holds a run" in refused("train", *RANDOM, f"hydra.run.dir={first}")
    assert before == {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}
    with RunFolder(first).locked():
        assert "another process" in refused("resume", first, "trainer.epochs=9")
    Path("config.yaml").write_text("mine")
    assert "would overwrite" in refused("train", *RANDOM, "hydra.run.dir=.")


def test_a_requeued_job_continues_only_the_same_config():
    command = "train", "--resume", *RANDOM, "hydra.run.dir=year=2024/données (1)"
    mlpx(*command)
    assert "already finished" in mlpx(*command).err
    assert Path("year=2024/données (1)/result.json").exists()
    assert "seed was 0" in refused(*command, "seed=1")


def test_latest_is_the_last_started_even_if_unfinished():
    mlpx("train", *RANDOM, "hydra.run.dir=outputs/z")
    mlpx("train", *RANDOM, "hydra.run.dir=outputs/deep/a", "optimizer.learning_rate=1e12", code=1)
    assert "latest is outputs/deep/a" in refused("evaluate", "latest")


def test_a_run_from_four_devices_opens_on_one():
    run = train(*churn(), *SMALL, "trainer.device=cpu", "trainer.devices=4")
    single = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    assert (
        spawn("predict", run, "t.csv", env=single).communicate()[0]
        == mlpx("predict", run, "t.csv").out
    )
    spawn("resume", run, "trainer.epochs=5", env=single).communicate()
    assert (run.result["epochs"], run.result["devices"]) == (5, 1)


def test_a_finished_run_checks_its_data_and_learns_where_it_moved():
    run = train(*churn(), *SMALL)
    shutil.move("t.csv", "moved.csv")
    again = "train", "--resume", *churn(seed=1), *SMALL, f"hydra.run.dir={run}"
    assert "has changed" in refused(*again)
    assert "has changed" in train("--from", run).err
    mlpx("resume", run, "dataset.path=moved.csv")
    assert run.evaluate()["loss"] == run.result["test"]["loss"]
    assert "finds no TPU" in refused("resume", run, "trainer.epochs=9", "trainer.device=tpu")


def test_an_extension_that_diverges_loses_nothing():
    unstable = (
        "dataset.classes=0",
        "model.hidden=[]",
        "optimizer=sgd",
        "optimizer.learning_rate=1.5",
        "optimizer.schedule=cosine",
    )
    run = train(*RANDOM, *unstable, "trainer.batch_size=full", "trainer.patience=null")
    before = run.bits
    mlpx("resume", run, "trainer.epochs=200", code=1)
    kept = Run(run.path / "after_epoch_4")
    assert (kept.bits, kept.evaluate()["rmse"]) == (before, before[2][2]["rmse"])


def test_rows_that_no_longer_fit_come_in_blocks(monkeypatch):
    run = train(
        *RANDOM,
        "dataset.rows=20000",
        "dataset.features=30",
        "trainer.epochs=1",
        "trainer.device=cpu",
    )
    assert run.result["plan"]["block_batches"] is None
    monkeypatch.setattr("mlpx.engine.devices.memory_bytes", lambda: 3_000_000)
    assert "now come in blocks" in mlpx("resume", run, "trainer.epochs=2").err
    assert run.result["plan"]["block_batches"]


@pytest.mark.parametrize("in_sweep", [False, True])
def test_a_resume_keeps_the_encoder_that_another_version_fitted(monkeypatch, in_sweep):
    """The process is stopped between the last checkpoint and the final record."""
    overrides = *churn(), *SMALL
    if in_sweep:
        mlpx("train", "-m", *overrides, "seed=0,1", "hydra.sweep.dir=s")
    run = Run(Path("s/1")) if in_sweep else train(*overrides)
    bits, encoder = run.bits, (run.path / "encoder.json").read_text()
    (run.path / "result.json").write_text(json.dumps(run.result | {"status": "running"}))
    monkeypatch.setattr("mlpx.data.columns.categorical.MAX_CATEGORIES", 2)
    mlpx("resume", "s" if in_sweep else run)
    assert run.result["status"] == "finished"
    assert (run.bits, (run.path / "encoder.json").read_text()) == (bits, encoder)
