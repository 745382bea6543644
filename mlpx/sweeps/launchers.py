"""Trains a sweep's trials through Hydra's launcher: in this process, or as jobs elsewhere."""

import itertools
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.jobs import Job, Jobs
from mlpx.config.hydra.rules import launches_here
from mlpx.config.hydra.tools import launch
from mlpx.console import print_note
from mlpx.host import Host
from mlpx.records import ENDED, GONE_WRONG, RunRecord
from mlpx.sweeps.sweep import Sweep
from mlpx.training.watch import trial_line, watch_sweep

POLL_SECONDS = 1
# Slurm refuses an array of over 1,001 jobs by default, so a longer sweep is submitted in parts.
LONGEST_ARRAY = 1000
# The lines to show of a launcher's error, whose cause is at the end of a job's log.
FIRST_LINES, LAST_LINES = 4, 12


def launch_trials(
    sweep: Sweep, composer: Composer, numbers: list[int], train_here: Callable[[list[int]], None]
) -> None:
    """Launch the trials. `train_here` trains some of them side by side, in this process."""
    folder, hydra = sweep.folder, Jobs(composer, sweep.folder.path)
    jobs = {
        n: hydra.trial(
            sweep.config(n), sweep.record["trials"][n]["overrides"], n, folder.trial(n).path
        )
        for n in (numbers if hydra.are_needed else ())
    }

    def train_one(number: int) -> RunRecord | None:
        train_here([number])
        return folder.trial_record(number)

    def here() -> None:
        for number in itertools.takewhile(lambda _: not sweep.stop.is_set(), jobs):
            # Without callbacks, a job only writes its files, and all can train side by side.
            jobs[number].run(partial(train_one, number) if hydra.one_at_a_time else lambda: None)
        if not hydra.one_at_a_time:
            train_here(numbers)

    away = partial(_train_job, sweep.host, folder.path.absolute(), jobs)
    remote = not launches_here(composer)
    size = LONGEST_ARRAY if remote else len(numbers)
    with hydra.multirun():
        for some in (numbers[start : start + size] for start in range(0, len(numbers), size)):
            subdirs = {n: folder.trial(n).path.relative_to(folder.path).as_posix() for n in some}
            with _watching_jobs(sweep, some if remote else []):
                launch(composer, folder.path, subdirs, here, away)


def _train_job(host: Host, path: Path, jobs: dict[int, Job], number: int) -> None:
    """Train one trial as another launcher's job. After a pre-emption it is simply run again."""

    def train() -> RunRecord | None:
        host.set_up_jax()
        sweep = Sweep.open(path, host)
        sweep.allow_other_devices = False  # A node that lacks the devices is a mistake, not a move.
        failed = sweep.base.sweep.fail_fast and set(GONE_WRONG) & set(sweep.statuses())
        if sweep.status(number) not in ENDED and not failed:
            watch_sweep(sweep.run(*sweep.batches([number])), sweep.record, 0, 1)
        return sweep.folder.trial_record(number)

    jobs[number].run(train) if number in jobs else train()


@contextmanager
def _watching_jobs(sweep: Sweep, numbers: list[int]) -> Iterator[None]:
    """While another launcher waits for its jobs, show each trial when its folder says it ended."""
    over = threading.Event()
    seen = {number: sweep.folder.trial_record(number) for number in numbers}

    def watch() -> None:
        last = False
        while seen and not last:
            last = over.wait(POLL_SECONDS)
            for number in list(seen):
                record = sweep.folder.trial_record(number)
                if record and record != seen[number] and record["status"] in (*ENDED, "failed"):
                    print_note(trial_line(sweep.record, number, record))
                    del seen[number]

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    except Exception as error:
        if not numbers:
            raise
        # The cluster may have refused or killed a job. The folders show what is left to do.
        lines = f"error: the launcher reports {type(error).__name__}: {error}".strip().splitlines()
        lines[FIRST_LINES:-LAST_LINES] = ["..."] * (len(lines) > FIRST_LINES + LAST_LINES)
        print_note(*lines)
        for job in _submitted(error):
            job.wait()
    finally:
        over.set()
        watcher.join()


def _submitted(error: Exception) -> list[Any]:
    """Find submitit's jobs. Its launcher raises at the first failure, and does not return them."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    found = (
        f.f_locals.get("jobs", []) for f in frames if "submitit_launcher" in f.f_code.co_filename
    )
    return next(found, [])
