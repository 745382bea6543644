"""Trains a sweep's trials through Hydra's launcher: in this process, or as jobs elsewhere."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlpx.config.compose import Composer
from mlpx.config.hydra_tools import launch, launches_here
from mlpx.host import Host
from mlpx.report.live import trial_line, watch_sweep
from mlpx.report.text import tell
from mlpx.storage.records import ENDED, GONE_WRONG
from mlpx.sweeps.sweep import Sweep

POLL_SECONDS = 1


def launch_trials(
    sweep: Sweep, composer: Composer, numbers: list[int], train_here: Callable[..., None]
) -> None:
    job = functools.partial(_train_job, sweep.host)
    with _watching_jobs(sweep, [] if launches_here(composer) else numbers):
        launch(composer, sweep.folder.path, numbers, train_here, job)


def _train_job(host: Host, path: Path, numbers: Sequence[int]) -> None:
    """What a job of another launcher does. After a pre-emption it is simply run again."""
    host.set_up_jax()
    sweep = Sweep.open(path)
    sweep.moved = False  # A node that lacks the devices is a mistake, not a move.
    ended = [sweep.status(number) in ENDED for number in numbers]
    failed = sweep.base.sweep.fail_fast and set(GONE_WRONG) & set(sweep.statuses())
    if not all(ended) and not failed:
        watch_sweep(sweep.run(*sweep.batches(numbers)), sweep.record, 0, 1)


@contextmanager
def _watching_jobs(sweep: Sweep, numbers: list[int]) -> Iterator[None]:
    """While another launcher waits for its jobs, show each trial as its folder says it ends."""
    over = threading.Event()
    seen = {number: sweep.folder.trial_record(number) for number in numbers}

    def watch() -> None:
        last = False
        while seen and not last:
            last = over.wait(POLL_SECONDS)
            for number in list(seen):
                record = sweep.folder.trial_record(number)
                if record and record != seen[number] and record["status"] in (*ENDED, "failed"):
                    tell(trial_line(sweep.record, number, record))
                    del seen[number]

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    except Exception as error:
        if not numbers:
            raise
        # Such as a job that the cluster refused or killed. The folders show what is left to do.
        tell(*f"error: the launcher reports {type(error).__name__}: {error}".splitlines()[:8])
    finally:
        over.set()
        watcher.join()
