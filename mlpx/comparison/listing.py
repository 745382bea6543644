"""Runs as `mlpx list` shows them, and the labels that `mlpx tag` gives them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from mlpx.comparison.candidates import Entry
from mlpx.comparison.gather import Folders, runs_of
from mlpx.comparison.where import NoMatchError, matching
from mlpx.config.settings import keys_of
from mlpx.config.stages import Stage
from mlpx.console import aligned, figure, print_note, value_text, warn
from mlpx.errors import UsageError
from mlpx.runs.folder import RunFolder
from mlpx.tasks import TASKS

Listed = dict[str, Any]
SHOWN_CHARACTERS = 70  # Of a run's settings.


def list_runs(folders: Folders, where: Sequence[str] = ()) -> list[Listed]:
    """Describe the runs that have started and that meet the conditions, newest first."""
    runs = runs_of(folders)
    warn(f"left out: {run.damage}" for run in runs if run.damage and not run.record)
    runs = [run for run in runs if run.record]
    try:
        runs = matching(runs, where, by_scores=True) if runs else []
    except NoMatchError as error:  # In a script, that no run has failed is an answer.
        print_note(*str(error).split("\n"))
        return []
    return sorted(map(_described, runs), key=lambda run: run["started"], reverse=True)


def tag_runs(
    folders: Folders, add: Iterable[str], remove: Iterable[str], note: str | None
) -> list[Listed]:
    """Change the labels of these runs, and of each trial that these sweeps have started."""
    add, remove = ([t.strip() for text in each for t in text.split(",")] for each in (add, remove))
    runs = [run for run in runs_of(folders) if run.record]
    if not all(add):
        raise UsageError("a tag cannot be blank.")
    if both := set(add) & set(remove):
        raise UsageError(f"the tag {min(both)} cannot be both added and removed.")
    if snapshot := next((run for run in runs if not RunFolder(run.path).exists()), None):
        raise UsageError(f"{snapshot.path} is a snapshot. Tag its run instead.")
    had = {tag for run in runs for tag in run.settings["tags"]}
    warn(f"no run has the tag {tag}." for tag in remove if tag not in had)
    for run in runs if add or remove or note is not None else ():
        tags = [tag for tag in dict.fromkeys([*run.settings["tags"], *add]) if tag not in remove]
        RunFolder(run.path).write_labels(tags, run.note if note is None else note or None)
    return list_runs(folders)


def as_lines(runs: Sequence[Listed]) -> list[str]:
    """Format the runs. A column that is empty for all of them is left out."""

    def cells(run: Listed) -> dict[str, str]:
        metric = TASKS[run["task"]].main_metric
        settings = " ".join(f"{key}={value_text(v)}" for key, v in run["settings"].items())
        cut = settings[SHOWN_CHARACTERS:] and f"{settings[: SHOWN_CHARACTERS - 3]}..."
        return {
            "run": run["run"],
            "started": f"{datetime.fromisoformat(run['started']).astimezone():%Y-%m-%d %H:%M}",
            "status": run["status"],
            "gate": {True: "passed", False: "failed", None: ""}[run["passed"]],
            "data": run["data"],
            "metric": metric,
            "validation": figure(run["validation"].get(metric)),
            "test": figure(run["test"].get(metric)),
            "tags": ",".join(run["tags"]),
            "settings": cut or settings,
            "note": run["note"] or "",
        }

    rows = list(map(cells, runs))
    names = [name for row in rows[:1] for name in row if any(each[name] for each in rows)]
    return aligned([names, *([row[n] for n in names] for row in rows)], len(names)) if rows else []


def _described(run: Entry) -> Listed:
    record = run.record
    assert record, "it has started"
    of_data = ("dataset.target", "tags", *keys_of(Stage.ORIGIN | Stage.PATH))
    chosen = {
        group: option
        for group, option in run.choices.items()
        if group != "dataset" and option not in ("auto", "default")
    }
    typed = {key: run.settings.get(key) for key in run.typed if key not in of_data}
    return {
        "run": str(run.path),
        "started": record["started"],
        "status": run.status,
        "tags": run.settings["tags"],
        "note": run.note,
        "data": record["data"]["name"],
        "task": record["task"],
        "settings": run.varied | chosen | typed,  # What tells a sweep's trials apart is first.
        "validation": record["validation"],
        "test": record["test"],
        "passed": gate["passed"] if (gate := record.get("gate")) else None,
        "parent": record.get("parent"),
    }
