"""Ranks runs: those that differ only in seed or fold are one candidate."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlpx.config.schema import DEVICE_KEYS, PATH_KEYS, SPLIT_KEYS, USUAL_FRACTION
from mlpx.config.settings import Flat, flatten
from mlpx.errors import UsageError
from mlpx.report.text import typed
from mlpx.storage.folder import RunFolder, SweepFolder
from mlpx.storage.records import HELD_OUT, Part, RunRecord, trial_settings
from mlpx.tasks import TASKS
from mlpx.tasks.metrics import badness, check_metric

REPEATS = ("seed", "dataset.fold")
# These change no more than the rounding, or the data's fingerprint speaks for them.
INCIDENTAL = (
    *DEVICE_KEYS,
    *PATH_KEYS,
    "trainer.tensorboard",
    "trainer.require",
    "sweep.fail_fast",
    "sweep.placement",
    "sweep.workers",
    "sweep.search",
)
SHARED = {*REPEATS, *INCIDENTAL}  # Runs that differ only in these share a candidate.
DATA_KEYS = (
    *PATH_KEYS,
    "task.name",
    "dataset.split",
    *(f"dataset.{key}" for key in ("name", "target", "rows", "features", "classes", "labels")),
)
MODEL_GROUPS = ("experiment", "model", "optimizer")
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
class Run:
    """A run or a trial, as far as a ranking needs it."""

    path: Path
    settings: Flat
    choices: dict[str, str]
    typed: Collection[str]
    record: RunRecord | None = None  # None for a sweep's trial that has not started.
    damage: str | None = None

    @classmethod
    def of(cls, path: Path, record: RunRecord) -> "Run":
        config = record["config"]
        folder = RunFolder(path)
        damage = None if folder.best.exists() else folder.damage()
        return cls(path, flatten(config), config["choices"], config["typed"], record, damage)

    @property
    def repeat(self) -> tuple[Any, ...]:
        return tuple(self.settings[key] for key in REPEATS)

    @property
    def status(self) -> str:
        if self.record is None:
            return "damaged" if self.damage else "missing"
        if self.damage:
            return "no weights"
        return "pruned" if self.record["ended_by"] == "pruning" else self.record["status"]


@dataclass
class Candidate:
    """One choice of settings, with its repeats over seeds and folds."""

    runs: list[Run] = field(default_factory=list)
    _places: dict[tuple[Any, ...], int] = field(default_factory=dict)

    def add(self, run: Run) -> None:
        """The same seed and fold give the same result, so only the furthest such run counts."""
        twin = self._places.setdefault(run.repeat, len(self.runs))
        if twin == len(self.runs):
            self.runs.append(run)
        elif STATUSES.index(run.status) > STATUSES.index(self.runs[twin].status):
            self.runs[twin] = run

    @property
    def planned(self) -> int:
        """Folds differ in how hard they are, so a candidate is complete only with all of them."""
        seeds = {run.settings["seed"] for run in self.runs}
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

    def score(self, part: Part, metric: str) -> tuple[float | None, float | None]:
        """The mean over the finished runs, and its sample standard deviation."""
        values = [v for record in self.scored if (v := record[part].get(metric)) is not None]
        if not values or len(values) < len(self.scored):
            return None, None
        mean = math.fsum(values) / len(values)
        squares = math.fsum((value - mean) ** 2 for value in values)
        return mean, math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else None

    def means(self, part: Part) -> dict[str, float | None]:
        return {
            name: self.score(part, name)[0] for record in self.scored[:1] for name in record[part]
        }


@dataclass(frozen=True)
class Ranking:
    """Candidates on the same data under the same splitting scheme, best first."""

    record: RunRecord | None  # Of any run that has started.
    metric: str
    candidates: list[Candidate]

    @property
    def runs(self) -> list[Run]:
        return [run for candidate in self.candidates for run in candidate.runs]

    def differences(self) -> list[Flat]:
        """For each candidate, the values in which the settings differ."""
        firsts = [candidate.runs[0] for candidate in self.candidates]
        groups = [g for g in MODEL_GROUPS if len({run.choices.get(g) for run in firsts}) > 1]
        # What follows from the choice of a group's option need not be shown beside it.
        families: dict[tuple[Any, ...], list[Run]] = {}
        for run in firsts:
            families.setdefault(tuple(run.choices.get(group) for group in groups), []).append(run)
        typed_keys = {key for run in firsts for key in run.typed}

        def differs(key: str) -> bool:
            return any(
                run.settings.get(key) != runs[0].settings[key]
                for runs in ([firsts] if key in typed_keys else families.values())
                for run in runs
            )

        keys = [
            key
            for key in firsts[0].settings
            if key not in SHARED and (key in typed_keys or key != "model.kinds") and differs(key)
        ]
        return [
            {g: run.choices.get(g) for g in groups} | {k: run.settings.get(k) for k in keys}
            for run in firsts
        ]


def runs_in(folder: RunFolder | SweepFolder) -> Iterator[Run]:
    if isinstance(folder, RunFolder):
        yield Run.of(folder.path, folder.record())
        return
    sweep = folder.record()
    for number, trial in enumerate(sweep["trials"]):
        path, record = folder.trial(number).path, folder.trial_record(number)
        if record:
            yield Run.of(path, record)
        else:
            settings, damage = trial_settings(sweep, number), RunFolder(path).damage()
            yield Run(path, settings, trial["choices"], trial["overrides"], None, damage)


def rank(runs: Iterable[Run], metric: str | None = None) -> list[Ranking]:
    """A ranking for each data set and splitting scheme, the one with the most runs first."""
    runs = list(runs)
    # A trial that has not started is taken to see the data that its started neighbours saw.
    known = {_data_settings(run): _data_seen(run.record) for run in runs if run.record}
    tables: dict[tuple[str, str], dict[str, Candidate]] = {}
    for run in runs:
        asked = _data_settings(run)
        data = _data_seen(run.record) if run.record else known.get(asked, asked)
        scheme = _scheme(run.settings)
        same = repr([value for key, value in run.settings.items() if key not in SHARED])
        tables.setdefault((data, scheme), {}).setdefault(same, Candidate()).add(run)
    rankings = [_ranked(list(table.values()), metric) for table in tables.values()]
    if metric and all(ranking.metric != metric for ranking in rankings):
        check_metric(metric)
        for record in filter(None, (ranking.record for ranking in rankings)):
            TASKS[record["task"]].check_metric(metric)
    return sorted(rankings, key=lambda ranking: -len(ranking.runs))


def rank_sweep(sweep: SweepFolder) -> list[Ranking]:
    return rank(runs_in(sweep), sweep.record()["metric"])


def damage_notes(rankings: Iterable[Ranking]) -> list[str]:
    return [
        f"{run.damage} To train a trial anew, delete {typed(run.path)}, then resume its sweep."
        for ranking in rankings
        for run in ranking.runs
        if run.damage
    ]


def best_run(sweep: SweepFolder) -> RunFolder:
    """The first finished trial of a sweep's best candidate."""
    rankings = rank_sweep(sweep)
    if len(rankings) > 1:
        raise UsageError(
            f"{sweep.path} spans several data sets or splits, so no trial is best.",
            f"Name one: {sweep.trial(0).path}",
        )
    for ranking in rankings:
        unranked = ranking.record and not ranking.record["rows"]["validation"]
        if unranked and len(ranking.candidates) > 1:
            raise UsageError(
                f"{sweep.path} has no validation rows, so no trial is best.",
                f"Name one: {sweep.trial(0).path}",
            )
        for run in sorted(ranking.candidates[0].runs, key=lambda run: bool(run.damage)):
            if run.record and run.record["status"] == "finished":
                return RunFolder(run.path)
    raise UsageError(
        f"{sweep.path} has no finished trial.", f"Continue it: mlpx resume {sweep.path}"
    )


def _scheme(settings: Flat) -> str:
    """Equal for settings that score on the same rows of the same data."""
    fractions = [settings[f"dataset.{part}_fraction"] for part in HELD_OUT]
    crossed = settings["model.folds"] and not settings["dataset.folds"]
    default = (
        [settings["model.folds"], settings["model.tested_folds"]] if crossed else USUAL_FRACTION
    )
    others = [settings[key] for key in SPLIT_KEYS if not key.endswith(("_fraction", ".split"))]
    return json.dumps([*(default if each is None else each for each in fractions), *others])


def _data_settings(run: Run) -> str:
    return repr([run.path.parent, *(run.settings[key] for key in DATA_KEYS)])


def _data_seen(record: RunRecord) -> str:
    data, target = record["data"], record["target"]
    positive = target["classes"] and target["positive"]  # It is what precision and recall are of.
    return repr(
        [
            data["fingerprint"],
            data["own_parts"],
            data["left_out"],
            data["split"],
            target["names"],
            positive,
        ]
    )


def _ranked(candidates: list[Candidate], metric: str | None) -> Ranking:
    record = next(
        (run.record for candidate in candidates for run in candidate.runs if run.record), None
    )
    task = TASKS[record["task"] if record else "multiclass"]
    chosen = metric if metric and metric in ("loss", *task.metrics) else task.ranking_metric

    def order(candidate: Candidate) -> tuple[bool, bool, float]:
        score = badness(chosen, candidate.score("validation", chosen)[0])
        return not candidate.scored, candidate.status not in ("finished", "no weights"), score

    return Ranking(record, chosen, sorted(candidates, key=order))
