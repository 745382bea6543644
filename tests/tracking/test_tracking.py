"""The git commit, TensorBoard and MLflow, each against the real thing."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from helpers.commands import RANDOM, Run, mlpx, refused, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.tracking.follower import Tracking
from mlpx.tracking.mlflow import MLflow
from mlpx.training.events import Event
from mlpx.training.git import git_state

SWEEP = ("train", "-m", *RANDOM, "hydra.sweep.dir=s")


def git(*arguments):
    author = "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
    return subprocess.check_output(["git", *author, *arguments], text=True).strip()


@pytest.fixture
def commit():
    if not shutil.which("git"):
        pytest.skip("needs git")
    git("init", "-q")
    assert git_state() is None
    Path("notes.txt").write_text("a")
    git("add", ".")
    git("commit", "-m", "first")
    return git("rev-parse", "HEAD")


def test_only_changed_files_and_new_code_are_dirty(commit, monkeypatch):
    for name in ("outputs/x/my.py", "answers.csv", "elsewhere/config.yaml", "mlflow.db"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert git_state() == {"commit": commit, "dirty": False}
    for name in ("my.py", "conf/model/mine.yaml", "notes.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("b")
        assert git_state() == {"commit": commit, "dirty": True}
        Path(name).unlink()
    monkeypatch.setenv("PATH", "")
    assert git_state() is None


def test_a_sweep_asks_git_once_and_a_resume_keeps_the_commit(commit, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "mlpx.training.provenance.git_state", lambda: asked.append(1) or git_state()
    )
    mlpx(*SWEEP, "seed=0,1")
    first, second = Run(Path("s/0")), Run(Path("s/1"))
    assert (len(asked), second.result["git"]) == (1, {"commit": commit, "dirty": False})
    mlpx("resume", first, "trainer.epochs=5")
    assert first.result["git"] == {"commit": commit, "dirty": False}
    git("commit", "--allow-empty", "-m", "second")
    mlpx("resume", first, "trainer.epochs=6")
    assert first.result["git"] == {"commit": commit, "dirty": True}


@pytest.mark.slow
def test_tensorboard_gets_settings_steps_and_scores_once():
    run = train(*RANDOM, "trainer.tensorboard=true", "trainer.log_every=16", "tags=[a]")
    mlpx("resume", run, "trainer.epochs=6")
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    [content] = events.PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(content).hparams
    assert settings["trainer.batch_size"].number_value == 16
    assert (settings["model.hidden"].string_value, run.result["git"]) == ("[16]", None)
    assert [each.step for each in events.Scalars("train_loss")] == [1, 2, 3, 4, 5, 6]
    assert [each.step for each in events.Scalars("steps/loss")] == list(range(16, 97, 16))
    [accuracy] = events.Scalars("test_accuracy")
    assert accuracy.value == pytest.approx(run.result["test"]["accuracy"])


def test_tensorboard_keeps_no_file_open():
    record = train(*RANDOM, "trainer.tensorboard=true").result
    tracking, before = Tracking(SweepFolder(Path())), psutil.Process().num_fds()
    events = tracking.follow(Event("started", RunFolder(Path(str(n))), record) for n in range(40))
    for number in range(40):
        Path(str(number)).mkdir()
        next(events)
    assert len(list(Path().glob("[0-9]*/tensorboard/events*"))) == 40
    assert psutil.Process().num_fds() <= before


def test_a_failing_tracker_warns_once():
    for number in range(2):
        Path(f"s/{number}").mkdir(parents=True)
        Path(f"s/{number}/tensorboard").touch()
    err = mlpx(*SWEEP, "seed=0,1", "trainer.tensorboard=true").err
    assert err.count("warning: logging to TensorBoard has stopped: cannot write") == 1


@pytest.mark.parametrize(
    ("name", "module"), [("mlflow", "mlflow"), ("tensorboard", "tensorboardX")]
)
def test_a_missing_extra_is_refused(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"Install the {name} extra" in refused("train", *RANDOM, f"trainer.{name}=true")
    assert not Path("outputs").exists()


@pytest.fixture
def store(tmp_path_factory, monkeypatch, request):
    """One database for all the tests, as making it is slow, and an experiment for each."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp()}/m.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return MLflow.library().MlflowClient()


def logged(store):
    experiment = store.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"])
    return sorted(store.search_runs([experiment.experiment_id]), key=lambda run: run.info.run_name)


@pytest.mark.slow
def test_mlflow_gets_a_run_and_its_resume(store, commit, monkeypatch):
    more = "trainer.log_every=16", "trainer.diagnostics=true", "tags=[paper,a&b]"
    with monkeypatch.context() as patch:
        patch.setattr("mlpx.reports.pages.run_page", lambda *_: "")  # One real page is enough.
        run = train(*RANDOM, "trainer.mlflow=true", *more)
    mlpx("resume", run, "trainer.epochs=6")
    [stored] = logged(store)
    data, number = stored.data, stored.info.run_id
    assert (stored.info.status, stored.info.run_name) == ("FINISHED", run.path.name)
    assert (data.params["trainer.epochs"], data.tags["resumed.trainer.epochs"]) == ("4", "6")
    assert (data.tags["tags.paper"], data.tags["tags.a_b"]) == ("paper", "a&b")
    assert data.tags["mlflow.source.git.commit"] == commit
    curve = sorted((m.step, m.value) for m in store.get_metric_history(number, "validation_loss"))
    assert curve == [(line["epoch"], line["validation_loss"]) for line in run.history]
    assert data.metrics["test_log_loss"] == run.result["test"]["log_loss"]
    assert data.metrics["steps/layer_1/weight_norm"] > 0
    page = Path(store.download_artifacts(number, "report.html")).read_text()
    assert commit in page and "confusion matrix" in page


@pytest.mark.slow
@pytest.mark.parametrize("how", ["jobs", "search"])
def test_mlflow_nests_a_sweeps_trials(store, monkeypatch, how):
    monkeypatch.setattr("mlpx.reports.pages.run_page", lambda *_: "page")
    monkeypatch.setattr("mlpx.reports.pages.study_page", lambda *_: "page")
    # Hydra's launcher resets logging, at which absl would close the stream that pytest lent it.
    monkeypatch.setattr("logging.shutdown", lambda *_: None)
    common = *SWEEP[2:], "trainer.mlflow=true"
    if how == "search":  # Its trials train in threads, as a grid's do.
        mlpx("tune", *common, "optimizer.learning_rate=interval(0.01,0.1)", "--trials", 2)
    else:
        mlpx(*SWEEP[:2], *common, "seed=0,1", "hydra/launcher=basic")
    before = [each.info.run_id for each in logged(store)]
    record = Run(Path("s/1")).result | {"status": "interrupted"}
    Path("s/1/result.json").write_text(json.dumps(record))
    mlpx("resume", "s")
    parent, *trials = runs = logged(store)
    assert [(r.info.run_name, r.info.status) for r in runs] == [
        (name, "FINISHED") for name in ("s", "s/0", "s/1")
    ]
    assert [each.info.run_id for each in runs] == before
    assert {trial.data.tags["mlflow.parentRunId"] for trial in trials} == {parent.info.run_id}
    files = [[file.path for file in store.list_artifacts(each)] for each in before]
    assert files == [["ranking.csv", "report.html"], ["report.html"], ["report.html"]]


def test_a_diverged_run_has_failed_in_mlflow(store):
    train(*RANDOM, "trainer.mlflow=true", "optimizer.learning_rate=1e12", code=1)
    assert [each.info.status for each in logged(store)] == ["FAILED"]


@pytest.mark.slow
def test_a_silent_server_or_a_bad_store_costs_one_warning(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        err = mlpx(*SWEEP, "seed=0,1", "trainer.mlflow=true").err
    assert err.count("logging to MLflow has stopped") == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    assert train(*RANDOM, "trainer.mlflow=true").err.count("logging to MLflow has stopped") == 1


def test_mlflows_telemetry_is_off_unless_the_user_wants_it(monkeypatch):
    MLflow.library()
    from mlflow.telemetry.client import get_telemetry_client

    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    MLflow.library()
    assert (os.environ["MLFLOW_DISABLE_TELEMETRY"], get_telemetry_client()) == ("true", None)


@pytest.mark.slow
@pytest.mark.parametrize("command", [("train", *RANDOM, "hydra.run.dir=s"), (*SWEEP, "seed=0,1")])
def test_a_resume_sends_what_mlflow_has_missed_and_nothing_twice(store, monkeypatch, command):
    monkeypatch.setattr("mlpx.reports.pages.run_page", lambda *_: "page")
    monkeypatch.setattr("mlpx.reports.pages.study_page", lambda *_: "page")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
        mlpx(*command, "trainer.mlflow=true")
    for _ in range(2):
        mlpx("resume", "s")
    last = logged(store)[-1].info
    steps = [each.step for each in store.get_metric_history(last.run_id, "train_loss")]
    assert (last.status, sorted(steps)) == ("FINISHED", [1, 2, 3, 4])


@pytest.mark.slow
def test_a_server_that_answers_429_three_times_is_asked_again(monkeypatch):
    asked = []

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            asked.append(self.path.rpartition("/")[2])
            run = {
                "info": {
                    "run_id": "a" * 32,
                    "experiment_id": "0",
                    "user_id": "",
                    "status": "RUNNING",
                }
            }
            self.send_response(429 if len(asked) <= 3 else 200)
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(json.dumps({"run": run}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        try:
            train(*RANDOM, "trainer.mlflow=true")
        finally:
            server.shutdown()
    assert asked[:6] == ["create"] * 4 + ["log-batch"] * 2
    assert "update" in asked
