"""What `train -m`, `tune` and `resume` share for a sweep: run its trials, and show the ranking."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlpx.commands.arguments import typed
from mlpx.config.compose import Composer
from mlpx.config.hydra_tools import launch, launches_here
from mlpx.config.metrics import Requirement, check_metric
from mlpx.config.schema import DEVICE_KEYS
from mlpx.config.settings import Flat
from mlpx.errors import INTERRUPTED, RunError, UsageError, counted, listed
from mlpx.report.live import trial_line, watch_sweep
from mlpx.report.ranking import Ranking, rank, runs_in
from mlpx.report.standings import as_csv, ranking_lines
from mlpx.report.text import say, tell
from mlpx.runs import files
from mlpx.runs.records import ENDED, GONE_WRONG
from mlpx.workflow.earlier import check_same_config
from mlpx.workflow.signals import stop_on_signals
from mlpx.workflow.sweep import Sweep

SHOWN_SETTINGS = 20
POLL_SECONDS = 1


def start_sweep(composer: Composer, path: Path, metric: str | None, *, resume: bool) -> int:
    points = composer.grid()
    configs = [composer.config(point) for point in points]
    varied = [key for key in points[0] if any(point.get(key) != points[0][key] for point in points)]
    sweep = Sweep.new(path, configs[0], composer.hydra_overrides, metric, varied)
    sweep.add(configs, points)
    if resume and sweep.folder.exists():
        earlier = Sweep.open(path)
        if len(earlier.record["trials"]) != len(configs):
            raise UsageError(f"{path} holds a sweep of other trials.", "Choose another folder.")
        for number, config in enumerate(configs):
            check_same_config(path, earlier.config(number), config)
        return _run(earlier, composer)
    sweep.folder.check_free()
    for number in range(len(configs)):
        sweep.folder.trial(number).check_free()
    return _run(sweep, composer)


def resume_sweep(sweep: Sweep, changes: Flat, hydra_overrides: list[str]) -> int:
    if changes.keys() & {"trainer.epochs", "trainer.patience"}:
        raise UsageError(
            "a sweep resumes with the trials that it had.",
            f"Extend one: mlpx resume {typed(sweep.folder.trial(0).path)} trainer.epochs=N",
        )
    if swept := changes.keys() & set(sweep.record["varied"]):
        raise UsageError(f"the sweep is over {listed(swept)}, so a resume cannot set it.")
    sweep.record["changes"] = sweep.record.get("changes", {}) | changes
    if changes.keys() & DEVICE_KEYS:
        sweep.moved = False  # Devices that were just asked for must be there.
    if "search" in sweep.record:
        from mlpx.commands.tune import resume_search

        return resume_search(sweep)
    relaunched = any(each.startswith("hydra/launcher=") for each in hydra_overrides)
    earlier = [each for each in sweep.record["hydra"] if not (relaunched and "launcher" in each)]
    return _run(sweep, Composer(earlier + hydra_overrides, base=sweep.base))


def _run(sweep: Sweep, composer: Composer) -> int:
    numbers, total = sweep.unfinished(), len(sweep.record["trials"])
    here = launches_here(composer)
    # A cluster's nodes may have devices that this machine lacks.
    sweep.moved |= not here
    batches, workers = sweep.batches(numbers) if numbers else ([], 0)
    if numbers and sweep.record["metric"]:
        targets = sweep.datasets.get(sweep.config(numbers[0])).encoder.targets
        check_metric(sweep.record["metric"], targets.task)

    def train_here(*_: object) -> None:
        with stop_on_signals(sweep.stop):
            events = sweep.run(batches, workers)
            watch_sweep(events, sweep.record, total - len(numbers), total)

    with sweep.folder.locked():
        if not sweep.resumed:
            sweep.folder.check_free()
        sweep.folder.write_record(sweep.record)
        tell(f"sweep    {sweep.folder.path}: {counted(len(numbers), 'trial')} to train, of {total}")
        if numbers:
            with reporting_from_afar(sweep, [] if here else numbers):
                launch(composer, sweep.folder.path, numbers, train_here, train_job)
        return close_sweep(sweep, show_ranking(sweep))


def train_job(path: Path, numbers: Sequence[int]) -> None:
    """What a job of another launcher does. After a pre-emption it is simply run again."""
    sweep = Sweep.open(path)
    sweep.moved = False  # A node that lacks the devices is a mistake, not a move.
    ended = [sweep.status(number) in ENDED for number in numbers]
    failed = sweep.base.sweep.fail_fast and set(GONE_WRONG) & set(sweep.statuses())
    if not all(ended) and not failed:
        watch_sweep(sweep.run(*sweep.batches(numbers)), sweep.record, 0, 1)


@contextmanager
def reporting_from_afar(sweep: Sweep, numbers: list[int]) -> Iterator[None]:
    """While another launcher waits for its jobs, show each trial as its folder says it ends."""
    over = threading.Event()
    folders = {number: sweep.folder.trial(number) for number in numbers}
    seen = {number: folder.exists() and folder.record() for number, folder in folders.items()}

    def watch() -> None:
        last = False
        while folders and not last:
            last = over.wait(POLL_SECONDS)
            for number, folder in list(folders.items()):
                record = folder.exists() and folder.record()
                if record and record != seen[number] and record["status"] in (*ENDED, "failed"):
                    tell(trial_line(sweep.record, number, record))
                    del folders[number]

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


def show_ranking(sweep: Sweep) -> list[Ranking]:
    rankings = rank(runs_in(sweep.folder), sweep.record["metric"])
    files.write_bytes(sweep.folder.ranking, as_csv(rankings).encode(errors="replace"))
    for ranking in rankings:
        say(*ranking_lines(ranking, SHOWN_SETTINGS))
    say(f"folder   {sweep.folder.path}")
    return rankings


def close_sweep(sweep: Sweep, rankings: list[Ranking]) -> int:
    runs = [run for ranking in rankings for run in ranking.runs]
    searching, fail_fast = "search" in sweep.record, sweep.base.sweep.fail_fast
    # A search is meant to try rates that are too high.
    failures = ("failed",) if searching and not fail_fast else GONE_WRONG
    bad = sorted(int(run.path.name) for run in runs if run.status in failures)
    path = typed(sweep.folder.path)
    left = any(run.status in ("missing", "interrupted", "running") for run in runs)
    go_on = f"Not every trial has ended. To go on: mlpx resume {path}" if left else ""
    if (left or searching) and sweep.stop.is_set() and not (bad and fail_fast):
        tell(f"interrupted; to go on: mlpx resume {path}")
        return INTERRUPTED
    if sweep.refused:
        raise RunError(
            f"{counted(len(sweep.refused), 'trial')} could not start: "
            f"{listed(sorted(sweep.refused))}. The reasons are above.",
            f"If a trial's folder is damaged, delete it to train it anew. Then: mlpx resume {path}",
        )
    if bad:
        count = counted(len(bad), "trial")
        raise RunError(f"{count} failed or diverged: {listed(bad)}. See their train.log.", go_on)
    if left:
        raise RunError(go_on)
    for run in rankings[0].settings[0].runs if searching else runs:
        for text in run.settings["trainer.require"]:
            if run.record and (shortfall := Requirement.parse(text).shortfall(run.record["test"])):
                raise RunError(f"trial {run.path.name}: {shortfall}")
    tell(f"next     mlpx report {path}")
    return 0
