"""The training loop. New, resumed and fine-tuned runs, and a sweep's trials, all enter `fit`."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence

from mlpx.engine.hosts import GROUP
from mlpx.records import LogRecord
from mlpx.training.events import Event
from mlpx.training.networks import Networks, placed
from mlpx.training.score import score_run
from mlpx.training.writer import RunWriter

# Given a run and its latest epoch, returns whether a search should prune the run.
Pruner = Callable[[RunWriter, LogRecord], bool]


def fit(
    runs: Sequence[RunWriter], stop: threading.Event, *, threads: int, prune: Pruner | None = None
) -> Generator[Event, None, None]:
    """Train, save and score runs that share their data and their compiled program.

    The caller locks their folders. However training ends, no run is left with the status "running".
    """
    try:
        for run in runs:
            with run.isolating_errors():
                run.begin()  # This stores the experiment in its folder.
            yield run.event("started")
        with GROUP.exchanging(), placed(runs, threads) as networks:
            yield from _epochs(runs, networks, stop, prune or (lambda *_: False))
    except Exception as error:
        for run in (run for run in runs if run.running):
            run.fail(error)
            yield run.event("ended")
    finally:
        for run in (run for run in runs if run.running):
            run.end("interrupted")


def _epochs(
    runs: Sequence[RunWriter], networks: Networks, stop: threading.Event, prune: Pruner
) -> Iterator[Event]:
    """Train, evaluate and save. One call of the engine advances all the runs still training."""
    # A resumed run may have been saved just as it was pruned.
    resumed = (run for run in runs if run.running and run.progress.evaluations)
    pruned = {run for run in resumed for line in run.folder.history()[-1:] if prune(run, line)}

    while runs := [run for run in runs if run.running]:
        interrupted = stop.is_set()
        for run in runs:
            ending = run.reason_to_end() or ("pruning" if run in pruned else None)
            with run.isolating_errors():
                if run.takes_snapshots and (ending or not run.progress.evaluations):
                    run.save_snapshot(run.progress.step, networks.weights(run))
                if ending or interrupted or run.save_is_due:
                    run.save(networks.states(run))
                if ending:  # Blend the variants, calibrate, and score.
                    run.finish(ending, *score_run(run.experiment, run.progress, run.record))
                elif interrupted:
                    run.end("interrupted")
            if not run.running:
                yield run.event("ended")

        runs = [run for run in runs if run.running]
        if runs and GROUP.meets and not GROUP.agree("training"):  # Another host has stopped.
            stop.set()
            continue
        for run, results, seconds in networks.train_to_evaluation(runs):
            line = None
            with run.isolating_errors():  # A run that has diverged ends here.
                line = run.add_evaluation(results, seconds) if run.running else None
            yield run.event("epoch", line)
            if line and prune(run, line):
                pruned.add(run)
