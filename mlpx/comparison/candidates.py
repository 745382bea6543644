"""The entries of a ranking: runs, and candidates, which gather the repeats of one config."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from mlpx.comparison.measures import Measure
from mlpx.config.schema import GROUPS
from mlpx.config.settings import DEFAULTS, Flat, find_setting, flatten, holder_of, keys_of
from mlpx.config.stages import Stage
from mlpx.records import HELD_OUT, RunRecord, trial_settings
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
HASH_CHARACTERS = 8  # How much of a hash is shown.
ROUNDING = 1e-4  # Scores that are closer than this share are those of the same run.
RERUN = "rerun"  # The column that tells apart candidates which differ in nothing that is known.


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
    varied: Flat = field(default_factory=dict)  # Its values of the keys that its sweep varies.
    searched: bool = False  # Whether a search chose those values.
    note: str | None = None

    @classmethod
    def of(cls, folder: RunFolder, record: RunRecord, **in_sweep: Any) -> "Entry":
        config = record["config"]
        damage = None if folder.best.exists() else folder.damage()
        settings, note = DEFAULTS | flatten(config), None
        if labels := folder.read_labels():
            settings["tags"], note = labels
        given = settings, config["choices"], config["typed"]
        return cls(Path(folder.name), *given, record, damage, note=note, **in_sweep)

    @property
    def name(self) -> str:
        """The run's path, or a trial's folder within its sweep's."""
        return str(self.path.relative_to(self.sweep) if self.sweep else self.path)

    @property
    def repeat(self) -> tuple[Any, ...]:
        return tuple(self.settings[key] for key in keys_of(Stage.REPEAT))

    @property
    def split(self) -> tuple[Any, ...]:
        return self.settings["dataset.split_seed"], self.settings["dataset.fold"]

    @property
    def status(self) -> str:
        if self.record is None:
            return "damaged" if self.damage else "missing"
        if self.damage:
            return "no weights"
        return "pruned" if self.record["ended_by"] == "pruning" else self.record["status"]

    @property
    def is_scored(self) -> bool:
        return self.record is not None and self.record["status"] == "finished"

    @cached_property
    def provenance(self) -> Flat:
        """What decides its result beside its settings and its data, as short hashes."""
        if self.record is None:
            return {}
        hashes: Flat = {f"code.{name}": each for name, each in self.record.get("code", {}).items()}
        hashes["starting_weights"] = self.record.get("starting_weights")
        return {key: each[:HASH_CHARACTERS] for key, each in hashes.items() if each}

    def values(self, key: str) -> list[Any]:
        """Return the value that the run was given for a key, and then the value that it used."""
        if (holder := holder_of(key)) and holder != key:
            within = self.settings[holder]
            if type(within) is list:
                within = {str(position): item for position, item in enumerate(within)}
            return [(within or {}).get(key.removeprefix(f"{holder}."))]
        if key in ("task", "task.name") and self.record:
            return [self.settings["task.name"], self.record["task"]]
        if key == "optimizer" and "optimizer.name" in self.typed:
            return [self.settings["optimizer.name"]]
        if key == "optimizer" and self.choices.get(key, "auto") == "auto":
            return ["auto", self.settings["optimizer.name"]]
        if key in GROUPS:
            return [self.choices.get(key)]
        if key not in self.settings:  # A helper key of a sweep, or a hash.
            return [(self.varied | self.provenance).get(key)]
        return [self.settings[key], self.automatic.get(key, self.settings[key])]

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


@dataclass(eq=False)
class Candidate:
    """One choice of settings, with its repeats over seeds, splits and folds."""

    runs: list[Entry] = field(default_factory=list)
    rerun: int = 0  # How many other candidates have the same settings and provenance.
    _positions: dict[tuple[Any, ...], int] = field(default_factory=dict)
    _splits: dict[tuple[Any, ...], str] = field(default_factory=dict)

    def admits(self, run: Entry) -> bool:
        """Return whether a run's held-out rows and scores agree with those of the same seeds."""
        if not run.record:
            return True
        split = run.record["data"].get("split_fingerprint")
        if split and self._splits.get(run.split, split) != split:
            return False
        twin = self.runs[self._positions[run.repeat]] if run.repeat in self._positions else run
        if not (twin.record and twin.status == run.status == "finished"):
            return True
        return all(
            math.isclose(value or 0, run.record[part].get(name, value) or 0, rel_tol=ROUNDING)
            for part in HELD_OUT
            for name, value in twin.record[part].items()
        )

    def add(self, run: Entry) -> None:
        """Add a run. Of runs with equal seeds and folds, only the most complete counts."""
        if run.record and (split := run.record["data"].get("split_fingerprint")):
            self._splits[run.split] = split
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
    def is_complete(self) -> bool:
        return self.status in ("finished", "no weights")

    @property
    def scored(self) -> list[RunRecord]:
        return [run.record for run in self.runs if run.record and run.is_scored]

    @property
    def provenance(self) -> Flat:
        hashes = {key: each for run in self.runs for key, each in run.provenance.items()}
        return hashes | {RERUN: self.rerun}

    def value(self, key: str) -> Any:
        """Return the value that its runs used for a setting or a group."""
        if key in keys_of(Stage.REPEAT):
            values = sorted({run.settings[key] for run in self.runs})
            return values if len(values) > 1 else values[0]
        started = (run for run in self.runs if run.record)
        return next(started, self.runs[0]).values(key)[-1]

    def values(self, keys: Iterable[str]) -> Flat:
        return {key: self.value(key) for key in keys}

    @cached_property
    def automatic(self) -> Flat:
        """The automatic settings' values, with a list where the repeats differ."""
        found: dict[str, set[Any]] = {}
        for run in self.runs:
            for key, value in run.automatic.items():
                found.setdefault(key, set()).add(value)
        found["dataset.split_seed"] = {run.settings["dataset.split_seed"] for run in self.runs}
        return {key: sorted(each) if len(each) > 1 else min(each) for key, each in found.items()}

    def score(self, part: str, metric: str) -> tuple[float | None, float | None]:
        """Return the mean over the finished runs, and the sample standard deviation."""
        values = [v for v in map(Measure(part, metric).of, self.scored) if v is not None]
        if not values or len(values) < len(self.scored):
            return None, None
        mean = math.fsum(values) / len(values)
        squares = math.fsum((value - mean) ** 2 for value in values)
        return mean, math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else None

    def means(self, part: str) -> dict[str, float | None]:
        return {name: self.score(part, name)[0] for name in self._metrics(part)}

    def spreads(self, part: str) -> dict[str, float | None]:
        return {name: self.score(part, name)[1] for name in self._metrics(part)}

    def _metrics(self, part: str) -> list[str]:
        return [name for record in self.scored[:1] for name in cast(Flat, record).get(part, ())]


def check_key(key: str, runs: Iterable[Entry]) -> None:
    """Refuse a key by which no run can be told from another."""
    if key not in GROUPS and not any(key in run.varied or key in run.provenance for run in runs):
        find_setting(key)


def runs_in(folder: RunFolder | SweepFolder) -> Iterator[Entry]:
    if isinstance(folder, RunFolder):
        yield Entry.of(folder, folder.record())
        return
    sweep = folder.record()
    for number, trial in enumerate(sweep["trials"]):
        trial_folder, record = folder.trial(number), folder.trial_record(number)
        overrides = trial["overrides"]
        varied = {key: overrides[key] for key in sweep["varied"] if key in overrides}
        place: Flat = {"sweep": folder.path, "number": number, "varied": varied}
        place["searched"] = "search" in sweep
        if record:
            yield Entry.of(trial_folder, record, **place)
        else:
            given = DEFAULTS | trial_settings(sweep, number), trial["choices"], overrides
            yield Entry(trial_folder.path, *given, None, trial_folder.damage(), **place)
