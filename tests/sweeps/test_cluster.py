"""Sweeps on a real Dask scheduler and two workers, on loopback, each in a folder of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from importlib import import_module
from itertools import cycle
from pathlib import Path

import psutil
import pytest
from distributed import Client
from helpers.commands import RANDOM, SMALL, Run, mlpx, refused, spawn, train, wait_for
from helpers.sample_data import table

import mlpx as library

pytestmark = pytest.mark.slow  # They share a cluster, so the one that kills a worker comes last.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, processes, folders = free_port(), [], []
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    worker = "worker", address, "--nthreads", "1", "--no-nanny"
    for command in (("scheduler", "--port", str(port)), worker, worker):
        folder = tmp_path_factory.mktemp(command[0])
        folders.append(folder)
        # A worker's own module of the same name must not be taken for the client's.
        (folder / "far_away.py").write_text("raise SystemExit")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        given = {
            "cwd": folder,
            "env": os.environ | dict.fromkeys(("MLPX_CACHE", "TMPDIR"), str(folder)),
            **quiet,
        }
        processes.append(
            subprocess.Popen([sys.executable, "-m", "dask", *command, *local], **given)
        )
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            client.launcher = "hydra/launcher=dask", f"hydra.launcher.address={address}"
            client.processes, client.folders = processes, folders
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def bits(folder):
    return {run.parent.name: Run(run.parent).bits for run in Path(folder).glob("*/result.json")}


def test_results_are_those_of_a_local_sweep_whatever_code_the_workers_had_before(cluster):
    table("t.csv", x=[n % 7 for n in range(90)], c=["u", "v", "w"] * 30, y=["a", "b"] * 45)
    data = "dataset.path=t.csv", "dataset.target=y", *SMALL, "model.activation=far_away.act"
    for slope in (1, 22):
        Path("far_away.py").write_text(f"def act(x): return x * (x > 0) * {slope}")
        sys.modules.pop("far_away", None)
        mlpx("train", "-m", *data, "seed=range(5)", *cluster.launcher, f"hydra.sweep.dir=s{slope}")
    mlpx("train", "-m", *data, "seed=range(5)", "hydra.sweep.dir=here")
    assert len(bits("here")) == 5 and bits("here") == bits("s22") != bits("s1")
    there, here = (Run(Path(name, "4")).result for name in ("s22", "here"))
    assert {key for key in here if here[key] != there[key]} <= {"started", "seconds"}
    hashes = {Path(name, "4/learnt_rows.safetensors").read_bytes() for name in ("s22", "here")}
    assert len(hashes) == 1  # They have this machine's key, and not a worker's.


def test_fine_tuning_a_baseline_and_an_object_need_no_shared_folder(cluster):
    first = train(*RANDOM)
    settings = {"model.init_from": first.path, "trainer.baseline": first.path, "seed": [0, 1]}
    settings |= {"trainer.epochs": 2, "optimizer.schedule": lambda step, steps: 1 - step / steps}
    there, here = (library.sweep(settings, *more) for more in (cluster.launcher, ()))
    assert bits(there.path) == bits(here.path) and there.gate["passed"]
    assert there.runs[0].result["gate"] == here.runs[0].result["gate"]


def test_a_modules_globals_travel_and_its_failure_is_shown(cluster, monkeypatch):
    Path("far_pkg").mkdir()
    Path("far_pkg/act.py").write_text("SLOPE = 1\ndef act(x): return x * (x > 0) * SLOPE")
    Path("far_pkg/reads.py").write_text("open('far_pkg/act.py').close()\ndef act(x): return x")
    monkeypatch.syspath_prepend(".")
    import_module("far_pkg.act").SLOPE = 5
    settings = *RANDOM, "model.activation=far_pkg.act.act"
    there, here = (library.sweep(*settings, *more) for more in (cluster.launcher, ()))
    assert bits(there.path) == bits(here.path)
    command = "train", "-m", *RANDOM, "model.activation=far_pkg.reads.act", *cluster.launcher
    assert "FileNotFoundError" in mlpx(*command, code=1).err


def test_a_search_prunes_the_same_trials(cluster):
    rates = "optimizer.learning_rate=tag(log,interval(1e-6,0.1))"
    command = "tune", *RANDOM, "trainer.epochs=10", "sweep.workers=2", rates, "--trials", "10"
    assert "pruned" in mlpx(*command, *cluster.launcher, "hydra.sweep.dir=there").out
    mlpx(*command, "hydra.sweep.dir=here")
    assert bits("there") == bits("here")


def test_a_folder_cannot_send_data_to_a_cluster_that_its_user_never_named(cluster):
    mlpx("train", "-m", *RANDOM, "seed=0,1", *cluster.launcher, "hydra.sweep.dir=s")
    shutil.rmtree("s/1")
    mlpx("resume", "s")
    record = json.loads(Path("s/sweep.json").read_text())
    record["hydra"][1] = f"hydra.launcher.address=tcp://127.0.0.1:{free_port()}"
    Path("s/sweep.json").write_text(json.dumps(record))
    assert "--trust-code" in refused("resume", "s")


def test_a_worker_with_another_version_is_refused(cluster):
    cluster.run(exec, "import mlpx; mlpx.__version__ = '0.0.1'")
    try:
        assert "has mlpx 0.0.1" in refused("train", "-m", *RANDOM, *cluster.launcher)
    finally:
        cluster.run(exec, f"import mlpx; mlpx.__version__ = {library.__version__!r}")
    assert not Path("outputs").exists()


def test_an_interrupted_trial_comes_back_and_goes_on_from_its_checkpoint(cluster):
    command = "train", "-m", *RANDOM, "trainer.epochs=100000", "trainer.patience=null"
    process, run = spawn(*command, *cluster.launcher, "hydra.sweep.dir=s"), Run(Path("s/0"))
    logs = (folder.glob("tmp*/0/metrics.jsonl") for folder in cycle(cluster.folders))
    wait_for(lambda: any(next(logs)), process)
    process.terminate()
    assert process.wait(60) == 130 and run.result["status"] == "interrupted"
    mlpx("resume", run, f"trainer.epochs={(epochs := run.result['epochs']) + 1}")
    assert run.history == train(*command[2:], f"trainer.epochs={epochs + 1}").history


def test_a_killed_worker_costs_only_its_batch(cluster):
    command = "train", "-m", *RANDOM, "trainer.epochs=200", "trainer.patience=null", "seed=range(5)"
    process = spawn(*command, *cluster.launcher, "hydra.sweep.dir=s")
    wait_for(Path("s/1/.lock").exists, process)
    cluster.processes[1].kill()
    assert "lost the worker" in process.communicate(timeout=100)[1] and process.returncode == 0
    mlpx(*command, "hydra.sweep.dir=here")
    assert len(bits("s")) == 5 and bits("s") == bits("here")


def test_an_address_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr("mlpx.sweeps.cluster.CONNECT_SECONDS", 0.2)
    address = f"hydra.launcher.address=tcp://127.0.0.1:{free_port()}"
    assert "no Dask scheduler answers" in refused("train", "-m", "hydra/launcher=dask", address)


def test_a_local_cluster_listens_on_loopback_only():
    launcher = "hydra/launcher=dask", "hydra.launcher.workers=1"
    process, listening = spawn("train", "-m", *RANDOM, "seed=0,1", *launcher), set()
    while process.poll() is None:
        try:
            for each in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
                listening |= {c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"}
        except psutil.Error:
            pass
        time.sleep(0.2)
    assert (process.returncode, listening) == (0, {"127.0.0.1"}), process.stderr.read()
