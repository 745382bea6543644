"""Machines unlike this one: broken back ends, another XLA, containers, and Windows."""

import builtins
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import jax
import psutil
import pytest
from helpers.commands import RANDOM, SMALL, mlpx, refused, spawn, train, wait_for
from helpers.sample_data import churn

from mlpx import machine
from mlpx.commands.process import set_up_jax
from mlpx.console import for_shell
from mlpx.engine import devices
from mlpx.engine.xla_options import USUAL
from mlpx.errors import RunError
from mlpx.runs import files

BROKEN_BACK_END = """
import sys, jax
from jax.extend.backend import clear_backends, register_backend_factory
from mlpx.cli import main
from mlpx.engine.devices import _start_back_ends

def start():
    print("started")
    raise RuntimeError("the driver is too old")

register_backend_factory("broken", start, priority=400, fail_quietly=False)
print("exit", main([*sys.argv[1:], "trainer.device=cpu"]))
jax.config.update("jax_platforms", "")  # As in a new process.
clear_backends()
_start_back_ends.cache_clear()
print("exit", main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_a_back_end_that_fails_is_reported_and_the_cpu_does_not_start_it():
    command = [sys.executable, "-c", BROKEN_BACK_END, "inspect", *RANDOM]
    every_back_end = os.environ | {"JAX_PLATFORMS": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=every_back_end)
    assert re.findall("started|exit .", done.stdout) == ["exit 0", "started", "exit 2"]
    assert "the driver is too old" in done.stderr


def test_a_failed_back_end_stops_training_and_resuming_but_not_scoring(monkeypatch):
    run = train(*RANDOM, "trainer.epochs=1")
    assert "JAX says: Backend 'tpu'" in refused("train", *RANDOM, "trainer.device=tpu")
    monkeypatch.setattr(devices, "_start_back_ends", lambda: "Failed to open libtpu")
    error = refused("train", *RANDOM)
    assert ("Failed to open libtpu" in error, "finds no" in error) == (True, False)
    assert "Failed to open libtpu" in refused("resume", run, "trainer.epochs=2")
    assert (run.result["status"], run.result["epochs"]) == ("finished", 1)
    assert run.evaluate()["accuracy"] == pytest.approx(run.result["test"]["accuracy"])


def test_a_resume_says_when_it_moves_to_other_devices():
    run = train(*RANDOM, "trainer.epochs=1")
    assert "goes on here" not in mlpx("resume", run, "trainer.epochs=2").err
    (run.path / "result.json").write_text(json.dumps(run.result | {"device": "TPU v5"}))
    assert "has trained on TPU v5, and goes on" in mlpx("resume", run, "trainer.epochs=3").err


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    platform, usual = jax.default_backend(), train(*RANDOM, "trainer.epochs=1")
    unknown = ("xla_gone", True), ("xla_cpu_experimental_ynn_fusion_type", "GONE")
    monkeypatch.setitem(USUAL, platform, USUAL.get(platform, ()) + unknown)
    assert train(*RANDOM, "trainer.epochs=1").bits == usual.bits


@pytest.mark.parametrize(
    ("own", "content", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, 2, 4096),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3, None),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "8192",
            },
            1,
            8192,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64, None),
    ],
)
def test_a_containers_limits_count(monkeypatch, own, content, cores, memory):
    for name, text in (content | {"own": own}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(machine, "PROCESS_CGROUPS", Path("own"))
    monkeypatch.setattr(machine, "CGROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.cores() == cores
    assert machine.memory_bytes() == (memory or psutil.virtual_memory().total)


@pytest.fixture
def _like_windows(monkeypatch):
    """No POSIX calls, text in a legacy encoding, and no replacing of a file that is open."""
    for name in ("sysconf", "sched_getaffinity", "posix_fallocate", "fork", "getuid", "killpg"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(machine, "PROCESS_CGROUPS", Path("absent"))
    real_open, real_replace, tried = io.open, os.replace, set()

    def open_text(file, mode="r", buffering=-1, encoding=None, *more, **named):
        if "b" not in mode and encoding in (None, "locale"):
            encoding = "ascii"
        return real_open(file, mode, buffering, encoding, *more, **named)

    def replace(source, target):
        held = {file.path for file in psutil.Process().open_files()}
        if {str(source), str(target)} & held or (Path(target).exists() and target not in tried):
            tried.add(target)  # Another program reads each file once.
            raise PermissionError(13, "Access is denied")
        real_replace(source, target)

    for module in (io, builtins):
        monkeypatch.setattr(module, "open", open_text)
    monkeypatch.setattr(io, "text_encoding", lambda encoding, *_: encoding or "locale")
    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(files, "WRITER_SECONDS", 0.2)


@pytest.mark.slow
@pytest.mark.usefixtures("_like_windows")
def test_the_commands_need_nothing_of_posix():
    run = train(*churn("é.csv"), *SMALL, "trainer.epochs=1", "dataset.memory_gb=0.00001")
    mlpx("resume", run, "trainer.epochs=2")
    for _ in range(2):
        mlpx("predict", run, "é.csv", "-o", "answers.csv")
    mlpx("compare", run)
    mlpx("train", "-m", *RANDOM, "trainer.epochs=1", "seed=0,1")
    assert run.result["epochs"] == 2
    for path in Path().rglob("*"):
        assert not set(path.name) & set('<>:"|?*') and not PureWindowsPath(path).is_reserved()


@pytest.mark.usefixtures("_like_windows")
def test_a_file_that_stays_open_is_kept_and_named():
    files.write_bytes(Path("held"), b"old")
    with Path("held").open("rb"), pytest.raises(RunError, match="cannot write held"):
        files.write_bytes(Path("held"), b"new")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("held", b"old")]


def test_hints_are_quoted_for_the_systems_shell(monkeypatch):
    words = r"C:\runs\1", r"my runs\1", "a=[1,2]", "$(x)"
    monkeypatch.setattr(sys, "platform", "linux")
    assert list(map(for_shell, words)) == [f"'{word}'" for word in words]
    monkeypatch.setattr(sys, "platform", "win32")
    assert list(map(for_shell, words)) == [words[0], f'"{words[1]}"', f'"{words[2]}"', "'$(x)'"]


@pytest.mark.slow
def test_a_plugin_that_fails_to_start_stops_training_unless_the_cpu_is_asked_for():
    Path("jax_plugins").mkdir()
    Path("jax_plugins/broken.py").write_text("def initialize(): raise RuntimeError('no cuDNN')")
    script = (
        "from mlpx.cli import main\n"
        "given = [f'trainer.device={each}' for each in ('auto', 'gpu', 'cpu')]\n"
        "print(*[main(['inspect', 'dataset=random', each]) for each in given])"
    )
    command, every_back_end = [sys.executable, "-c", script], os.environ | {"JAX_PLATFORMS": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=every_back_end)
    if jax.default_backend() == "cpu":
        assert (done.stdout.split("\n")[-2], done.stderr.count("no cuDNN")) == ("2 2 0", 2)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("given", "expected"), [(None, "false"), ("true", "true")])
def test_the_command_takes_a_gpus_memory_as_it_needs_it(given, expected, monkeypatch):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setenv(name, given) if given else monkeypatch.delenv(name)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    set_up_jax.__wrapped__()
    assert os.environ[name] == expected


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_until_an_import_is_over(number):
    Path("slow.py").write_text(
        f"import signal\ntry: signal.raise_signal({number})\nexcept BaseException: print('lost')\n"
        "import time\ndef rows(): [time.sleep(0.01) for _ in range(3000)]\n"
    )
    # A suite that was started in the background would pass on its own ignoring of SIGINT.
    process = spawn(
        "train",
        "dataset.loader=slow.rows",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert (process.communicate(), process.returncode) == (("", "interrupted\n"), 130)


@pytest.mark.slow
def test_sigterm_leaves_no_draft_of_the_predictions():
    run = train(*churn(), *SMALL)
    churn("new.csv", 200_000)
    process = spawn("predict", run, "new.csv", "-o", "answers.csv")
    wait_for(lambda: any(Path().glob(".answers*")), process)
    process.terminate()
    process.communicate()
    assert (process.returncode, list(Path().glob("*answers*"))) == (130, [])


def test_hints_quote_a_folder_and_a_ranking_is_utf_8_in_any_locale():
    command = "train", *RANDOM, "hydra.run.dir=a b;中"
    mlpx(*command)
    assert f"mlpx resume {for_shell('a b;中')}" in refused(*command)
    process = spawn(
        "compare", "a b;中", "--format", "csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "a b;中" in process.communicate()[0]
