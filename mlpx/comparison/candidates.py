"""The entries of a ranking: runs, and candidates, which gather the repeats of one config."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mlpx.config.settings import DEFAULTS, Flat, flatten, keys_of
from mlpx.config.stages import Stage
from mlpx.records import Part, RunRecord, trial_settings
from mlpx.runs.folder import RunFolder, SweepFolder

# A candidate takes the first of these that any of its runs has.
STATUSES = (
    "damaged",
    "failed",
    "diverged",
    "running",
    "interrupted",
    "missing",
    "pruned",
    "no weights",
    "finished",
)


@dataclass(frozen=True)
class Entry:
    """A run or a trial, as far as a ranking needs it."""

    path: Path
    settings: Flat
    choices: dict[str, str]
    typed: Collection[str]
    record: RunRecord | None = None  # None for a sweep's trial that has not started.
    damage: str | None = None
    sweep: Path | None = None
    number: int = 0  # Its number among its sweep's trials.

    @classmethod
    def of(cls, folder: RunFolder, record: RunRecord, sweep: Path | None = None) -> "Entry":
        config = record["config"]
        damage = None if folder.best.exists() else folder.damage()
        given = DEFAULTS | flatten(config), config["choices"], config["typed"]
        return cls(Path(folder.name), *given, record, damage, sweep, folder.number)

    @property
    def name(self) -> str:
        """The run's path, or a trial's folder within its sweep's."""
        return str(self.path.relative_to(self.sweep) if self.sweep else self.path)

    @property
    def repeat(self) -> tuple[Any, ...]:
        return tuple(self.settings[key] for key in keys_of(Stage.REPEAT))

    @property
    def status(self) -> str:
        if self.record is None:
            return "damaged" if self.damage else "missing"
        if self.damage:
            return "no weights"
        return "pruned" if self.record["ended_by"] == "pruning" else self.record["status"]

    @property
    def automatic(self) -> Flat:
        """The values that mlpx chose for automatic settings, as far as they are known yet."""
        if self.record is None:
            return {}
        plan, decision = self.record["plan"], self.record["decision"]
        chosen: Flat = {"trainer.epochs": plan["epochs"]}
        if self.settings["trainer.batch_size"] != "full":
            chosen["trainer.batch_size"] = plan["batch_size"]
        if decision and self.record["status"] == "finished":
            chosen["task.calibrate"] = decision.get("offsets") is not None
        return chosen


@dataclass
class Candidate:
    """One choice of settings, with its repeats over seeds, splits and folds."""

    runs: list[Entry] = field(default_factory=list)
    _positions: dict[tuple[Any, ...], int] = field(default_factory=dict)

    def add(self, run: Entry) -> None:
        """Add a run. Of runs with equal seeds and folds, only the most complete counts."""
        twin = self._positions.setdefault(run.repeat, len(self.runs))
        if twin == len(self.runs):
            self.runs.append(run)
        elif STATUSES.index(run.status) > STATUSES.index(self.runs[twin].status):
            self.runs[twin] = run

    @property
    def planned(self) -> int:
        """The number of runs that it needs. Folds differ in difficulty, so all of them count."""
        seeds = {(run.settings["seed"], run.settings["dataset.split_seed"]) for run in self.runs}
        return len(seeds) * (self.runs[0].settings["dataset.folds"] or 1)

    @property
    def status(self) -> str:
        absent = ["missing"] if len(self.runs) < self.planned else []
        return min([*absent, *(run.status for run in self.runs)], key=STATUSES.index)

    @property
    def scored(self) -> list[RunRecord]:
        return [
            run.record for run in self.runs if run.record and run.record["status"] == "finished"
        ]

    @cached_property
    def automatic(self) -> Flat:
        """The automatic settings' values, with a list where the repeats differ."""
        found: dict[str, set[Any]] = {}
        for run in self.runs:
            for key, value in run.automatic.items():
                found.setdefault(key, set()).add(value)
        found["dataset.split_seed"] = {run.settings["dataset.split_seed"] for run in self.runs}
        return {key: sorted(each) if len(each) > 1 else min(each) for key, each in found.items()}

    def score(self, part: Part, metric: str) -> tuple[float | None, float | None]:
        """Return the mean over the finished runs, and the sample standard deviation."""
        values = [v for record in self.scored if (v := record[part].get(metric)) is not None]
        if not values or len(values) < len(self.scored):
            return None, None
        mean = math.fsum(values) / len(values)
        squares = math.fsum((value - mean) ** 2 for value in values)
        return mean, math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else None

    def means(self, part: Part) -> dict[str, float | None]:
        return {name: self.score(part, name)[0] for name in self._metrics(part)}

    def spreads(self, part: Part) -> dict[str, float | None]:
        return {name: self.score(part, name)[1] for name in self._metrics(part)}

    def _metrics(self, part: Part) -> list[str]:
        return [name for record in self.scored[:1] for name in record[part]]


def runs_in(folder: RunFolder | SweepFolder) -> Iterator[Entry]:
    if isinstance(folder, RunFolder):
        yield Entry.of(folder, folder.record())
        return
    sweep = folder.record()
    for number, trial in enumerate(sweep["trials"]):
        trial_folder, record = folder.trial(number), folder.trial_record(number)
        if record:
            yield Entry.of(trial_folder, record, folder.path)
        else:
            given = DEFAULTS | trial_settings(sweep, number), trial["choices"], trial["overrides"]
            yield Entry(trial_folder.path, *given, None, trial_folder.damage(), folder.path, number)
