"""Shows training as it goes: a live bar in a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import truediv

from mlpx.console import figure, print_note, value_text, warn
from mlpx.errors import printable
from mlpx.records import RunRecord, SweepRecord, position_of
from mlpx.runs import describe
from mlpx.tasks import TASKS
from mlpx.training.events import Event, Refusal

# A longer run prints only some of its epochs, but at least one every few seconds.
LOGGED_EPOCHS = 50
QUIET_SECONDS = 5

Bar = Callable[[float, float, str], None]


@contextmanager
def live_bar() -> Iterator[Bar | None]:
    """Yield a function that updates a progress bar, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.table import Column

    caption = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    console = Console(stderr=True, soft_wrap=True)
    columns = BarColumn(20), TimeRemainingColumn(compact=True), caption
    with Progress(
        *columns, console=console, transient=True, expand=True, redirect_stdout=False
    ) as progress:
        task = progress.add_task("starting", total=None)
        yield lambda done, total, text: progress.update(
            task, completed=done, total=total, description=printable(text)
        )


def watch_run(events: Iterable[Event]) -> RunRecord:
    """Show a run's events and return its last record."""
    events = iter(events)
    event = next(events)
    record, plan, logged, before = event.record, event.record["plan"], time.monotonic(), -1
    print_note(*describe.opening(record), f"{'folder':<9}{event.folder.path}", *event.notes)
    warn(record["warnings"])
    with live_bar() as bar:
        for event in events:
            if not (line := event.line):
                continue
            done, total = position_of(line, plan)
            gap = total // LOGGED_EPOCHS + 1
            due, before = done // gap > (before if before >= 0 else done - 1) // gap, done
            if bar:
                scores = describe.epoch_scores(line).replace("validation_", "val ")
                caption = f"{done}/{total}  {scores.replace('train_', '')}"
                bar(done, total, caption)
            elif due or time.monotonic() > logged + QUIET_SECONDS:
                print_note(describe.epoch_line(line, plan))
                logged = time.monotonic()
    warn(event.record["warnings"][len(record["warnings"]) :])
    return event.record


def trial_label(sweep: SweepRecord, number: int) -> str:
    overrides = sweep["trials"][number]["overrides"]
    values = (f"{key}={value_text(overrides[key])}" for key in sweep["varied"] if key in overrides)
    return " ".join([f"trial {number}", *values])


def trial_line(sweep: SweepRecord, number: int, end: RunRecord | Refusal) -> str:
    """Describe how one of a sweep's trials ended."""
    outcome = f"failed: {end.error}" if isinstance(end, Refusal) else _outcome(end, sweep["metric"])
    return f"{trial_label(sweep, number)}: {outcome.splitlines()[0]}"


def _outcome(record: RunRecord, asked: str | None) -> str:
    if record["status"] != "finished":
        return f"{record['status']}: {record['error']}" if record["error"] else record["status"]
    metric = asked if asked in record["validation"] else TASKS[record["task"]].ranking_metric
    pruned = ", pruned" if record["ended_by"] == "pruning" else ""
    return f"validation {metric} {figure(record['validation'].get(metric))}{pruned}"


def watch_sweep(
    events: Iterable[Event | Refusal], sweep: SweepRecord, done: int, total: int | None
) -> None:
    """Show the events of many trials, of which `done` had ended before."""
    shares: dict[int, float] = {}
    warned: set[str] = set()
    shown: set[str] = set()
    with live_bar() as bar:
        for event in events:
            number = event.folder.number
            if isinstance(event, Refusal):
                done += 1
                print_note(trial_line(sweep, number, event), *event.error.splitlines()[1:])
            elif event.type == "started":
                rows = describe.rows_lines(event.record)  # Print these again only if they differ.
                if lines := [line for line in rows if line not in shown]:
                    heading = f"{'for':<9}{trial_label(sweep, number)}"
                    print_note(heading, *(lines if shown else describe.opening(event.record)))
                    shown.update(rows)
                warn(warning for warning in event.record["warnings"] if warning not in warned)
                warned.update(event.record["warnings"])
            elif event.line:
                shares[number] = truediv(*position_of(event.line, event.record["plan"]))
            else:
                shares.pop(number, None)
                done += 1
                if not bar or event.went_wrong:
                    print_note(trial_line(sweep, number, event.record))
            if bar:
                text = f"{done}{f'/{total}' if total else ''} trials done, {len(shares)} training"
                bar(done + sum(shares.values()), total or done + len(shares) + 1, text)
