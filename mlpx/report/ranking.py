"""Ranks runs: those that differ only in seed or fold are one setting, scored on validation rows."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlpx.config.metrics import badness, check_metric, metrics_of, ranking_metric
from mlpx.config.schema import PATH_KEYS, SPLIT_KEYS
from mlpx.config.settings import Flat, flatten
from mlpx.errors import UsageError
from mlpx.runs.folder import Record, RunFolder, SweepFolder

REPEATS = ("seed", "dataset.fold")
# These do not bear on the result, or the data's fingerprint speaks for them.
INCIDENTAL = (
    *PATH_KEYS,
    "trainer.tensorboard",
    "trainer.require",
    "sweep.fail_fast",
    "sweep.placement",
    "sweep.workers",
    "sweep.search",
)
# A setting takes the first of these that any of its runs has.
STATUSES = ("failed", "diverged", "running", "interrupted", "missing", "pruned", "finished")


@dataclass(frozen=True)
class Run:
    path: Path
    settings: Flat
    choices: dict[str, str]
    typed: Collection[str]
    record: Record | None  # None for a sweep's trial that has not started.

    @property
    def repeat(self) -> tuple[Any, ...]:
        return tuple(self.settings[key] for key in REPEATS)

    @property
    def status(self) -> str:
        if self.record is None:
            return "missing"
        return "pruned" if self.record["ended_by"] == "pruning" else self.record["status"]


@dataclass
class Setting:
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
        """Folds differ in how hard they are, so a setting is complete only with all of them."""
        seeds, folds = (
            {run.settings["seed"] for run in self.runs},
            self.runs[0].settings["dataset.folds"],
        )
        return len(seeds) * (folds or 1)

    @property
    def status(self) -> str:
        absent = ["missing"] if len(self.runs) < self.planned else []
        return min([*absent, *(run.status for run in self.runs)], key=STATUSES.index)

    @property
    def scored(self) -> list[Record]:
        return [
            run.record for run in self.runs if run.record and run.record["status"] == "finished"
        ]

    def score(self, part: str, metric: str) -> tuple[float | None, float | None]:
        """The mean over the finished runs, and its sample standard deviation."""
        values = [record[part].get(metric) for record in self.scored]
        if not values or None in values:
            return None, None
        mean = math.fsum(values) / len(values)
        squares = math.fsum((value - mean) ** 2 for value in values)
        return mean, math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else None

    def means(self, part: str) -> dict[str, float | None]:
        return {
            name: self.score(part, name)[0] for record in self.scored[:1] for name in record[part]
        }


@dataclass(frozen=True)
class Ranking:
    """Settings on the same data under the same splitting scheme, best first."""

    record: Record | None  # Of any run that has started.
    metric: str
    settings: list[Setting]

    def differences(self) -> list[Flat]:
        """For each setting, the values in which the settings differ."""
        firsts = [setting.runs[0] for setting in self.settings]
        groups = [
            g
            for g in ("experiment", "model", "optimizer")
            if len({r.choices.get(g) for r in firsts}) > 1
        ]
        # What follows from the choice of a group's option need not be shown beside it.
        families: dict[tuple[Any, ...], list[Run]] = {}
        for run in firsts:
            families.setdefault(tuple(run.choices.get(group) for group in groups), []).append(run)
        typed = {key for run in firsts for key in run.typed}

        def differs(key: str, runs: list[Run]) -> bool:
            return any(run.settings.get(key) != runs[0].settings[key] for run in runs)

        keys = [
            key
            for key in firsts[0].settings
            if key not in REPEATS + INCIDENTAL
            and any(
                differs(key, runs) for runs in ([firsts] if key in typed else families.values())
            )
        ]
        return [
            {g: run.choices.get(g) for g in groups} | {k: run.settings.get(k) for k in keys}
            for run in firsts
        ]


def runs_in(folder: RunFolder | SweepFolder) -> Iterator[Run]:
    record = folder.record()
    if isinstance(folder, RunFolder):
        yield Run(
            folder.path,
            flatten(record["config"]),
            record["config"]["choices"],
            record["config"]["typed"],
            record,
        )
        return
    base = flatten(record["config"])
    for number, trial in enumerate(record["trials"]):
        run = folder.trial(number)
        if run.exists():
            yield from runs_in(run)
        else:
            yield Run(
                run.path,
                base | trial["changes"] | record.get("changes", {}),
                trial["choices"],
                trial["overrides"],
                None,
            )


def rank(runs: Iterable[Run], metric: str | None = None) -> list[Ranking]:
    """A ranking for each data set and splitting scheme, the one with the most runs first."""
    runs = list(runs)
    # A trial that has not started is taken to see the data that its started neighbours saw.
    known = {_data_settings(run): _data_seen(run.record) for run in runs if run.record}
    tables: dict[tuple[str, str], dict[str, Setting]] = {}
    for run in runs:
        data = (
            _data_seen(run.record)
            if run.record
            else known.get(_data_settings(run), _data_settings(run))
        )
        scheme = json.dumps([run.settings[key] for key in SPLIT_KEYS])
        same = repr(
            [value for key, value in run.settings.items() if key not in REPEATS + INCIDENTAL]
        )
        tables.setdefault((data, scheme), {}).setdefault(same, Setting()).add(run)
    rankings = [_ranked(list(table.values()), metric) for table in tables.values()]
    if metric and all(ranking.metric != metric for ranking in rankings):
        check_metric(metric, next((run.record["task"] for run in runs if run.record), None))
    return sorted(rankings, key=lambda ranking: -sum(len(s.runs) for s in ranking.settings))


def best_run(sweep: SweepFolder) -> RunFolder:
    """The first finished trial of a sweep's best setting."""
    rankings = rank(runs_in(sweep), sweep_metric(sweep))
    if len(rankings) > 1:
        raise UsageError(
            f"{sweep.path} spans several data sets or splits, so no trial is best.",
            f"Name one: {sweep.trial(0).path}",
        )
    for ranking in rankings:
        if (
            ranking.record
            and not ranking.record["rows"]["validation"]
            and len(ranking.settings) > 1
        ):
            raise UsageError(
                f"{sweep.path} has no validation rows, so no trial is best.",
                f"Name one: {sweep.trial(0).path}",
            )
        for run in ranking.settings[0].runs:
            if run.record and run.record["status"] == "finished":
                return RunFolder(run.path)
    raise UsageError(
        f"{sweep.path} has no finished trial.", f"Continue it: mlpx resume {sweep.path}"
    )


def sweep_metric(sweep: SweepFolder) -> str | None:
    return sweep.record().get("metric")


def _data_settings(run: Run) -> str:
    keys = (
        "name",
        "path",
        "target",
        "validation_path",
        "test_path",
        "rows",
        "features",
        "classes",
        "labels",
    )
    return repr(
        [run.path.parent, run.settings["task.name"], *(run.settings[f"dataset.{k}"] for k in keys)]
    )


def _data_seen(record: Record) -> str:
    data, target = record["data"], record["target"]
    positive = target["classes"] and target["positive"]  # It is what precision and recall are of.
    return repr(
        [data["fingerprint"], data["own_parts"], data["left_out"], target["names"], positive]
    )


def _ranked(settings: list[Setting], metric: str | None) -> Ranking:
    record = next((run.record for setting in settings for run in setting.runs if run.record), None)
    task = record["task"] if record else "multiclass"
    chosen = metric if metric and metric in metrics_of(task) else ranking_metric(task)

    def order(setting: Setting) -> tuple[bool, bool, float]:
        score = badness(chosen, setting.score("validation", chosen)[0])
        return not setting.scored, setting.status != "finished", score

    return Ranking(record, chosen, sorted(settings, key=order))
