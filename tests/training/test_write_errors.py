"""After a write error, the same command works once the cause is gone, and gives the same result."""

import errno
import shutil
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path

import pytest
from helpers.commands import RANDOM, Run, mlpx, train

from mlpx.cli import main
from mlpx.runs import files

pytestmark = pytest.mark.slow


@pytest.fixture
def fails(monkeypatch):
    """Run a command on a disk that is full for `writes` writes from one on. Say if it failed."""
    writing = files.writing

    def run(first, writes, *command):
        numbers = count()

        @contextmanager
        def full(path):
            with writing(path):
                if first <= next(numbers) < first + writes:
                    raise OSError(errno.ENOSPC, "No space left on device")
                yield

        with (
            monkeypatch.context() as patch,
            redirect_stderr(StringIO()),
            redirect_stdout(StringIO()),
        ):
            patch.setattr(files, "writing", full)
            return main(list(map(str, command))) != 0

    return run


@pytest.mark.parametrize("writes", [1, 1000])
def test_at_the_start(fails, writes):
    whole = train(*RANDOM)
    for first in range(11):
        assert fails(first, writes, "train", *RANDOM, f"hydra.run.dir=r{first}")
        mlpx("train", *RANDOM, f"hydra.run.dir=r{first}")
        assert Run(Path(f"r{first}")).bits == whole.bits


@pytest.mark.parametrize("writes", [1, 1000])
def test_while_extending(fails, writes):
    run, whole = train(*RANDOM), Run(Path("whole"))
    mlpx("resume", shutil.copytree(run.path, whole.path), "trainer.epochs=5")
    for first in count():
        copy = Run(shutil.copytree(run.path, Path(f"r{first}")))
        if not fails(first, writes, "resume", copy, "trainer.epochs=5"):
            break
        mlpx("resume", copy, "trainer.epochs=5")
        assert copy.bits == whole.bits
        assert Run(copy.path / "after_epoch_4").bits == run.bits
    assert first > 10


def test_a_search_trains_the_same_trials(fails):
    space = "optimizer.learning_rate=tag(log,interval(1e-5,0.1))"
    tune = "tune", *RANDOM, space, "sweep.workers=1", "--trials", "11"
    mlpx(*tune, "hydra.sweep.dir=whole")
    for first in (30, 77, 125):
        assert fails(first, 1, *tune, f"hydra.sweep.dir=s{first}")
        mlpx("resume", f"s{first}")
        for n in range(11):
            assert Run(Path(f"s{first}/{n}")).bits == Run(Path(f"whole/{n}")).bits


@pytest.mark.parametrize("bad", [b"{not json", b"\0\0\0", b"[]", b"\xff"])
def test_a_bad_line_in_a_log_costs_only_that_line(bad):
    run = train(*RANDOM, "trainer.log_every=2")
    for file in (run.path / "metrics.jsonl", run.path / "steps.jsonl"):
        lines = file.read_bytes().split(b"\n")
        file.write_bytes(b"\n".join([lines[0], bad, *lines[2:]]))
    mlpx("resume", run, "trainer.epochs=6")
    assert [line["epoch"] for line in run.history] == [1, 3, 4, 5, 6]


def test_latest_passes_over_a_record_that_is_empty():
    mlpx("train", *RANDOM)
    Path("outputs/other").mkdir()
    Path("outputs/other/result.json").touch()
    assert "outputs/other/result.json is damaged" in mlpx("evaluate", "latest").err
