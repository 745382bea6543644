"""Ranks candidates, in one table for each data set and way of splitting it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlpx.comparison.candidates import Candidate, Entry, runs_in
from mlpx.comparison.differences import Differences, find_differences
from mlpx.comparison.where import matching
from mlpx.config.schema import USUAL_FRACTION
from mlpx.config.settings import Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.console import typed
from mlpx.errors import UsageError, listed
from mlpx.plugins import metric_name
from mlpx.records import HELD_OUT, RunRecord
from mlpx.runs.find import find_folder
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.tasks import TASKS
from mlpx.tasks.metrics import as_loss, check_metric

# Runs that differ only in these share a candidate. Data is compared by fingerprint, not path.
SHARED = set(keys_of(Stage.REPEAT | Stage.INCIDENTAL | Stage.PATH))


@dataclass(frozen=True)
class Ranking:
    """Candidates on the same data under the same splitting scheme, best first."""

    record: RunRecord | None  # The record of any run that has started.
    metric: str
    candidates: list[Candidate]

    @property
    def runs(self) -> list[Entry]:
        return [run for candidate in self.candidates for run in candidate.runs]

    @cached_property
    def differences(self) -> Differences:
        return find_differences(self.candidates)


def rank(runs: Iterable[Entry], metric: str | None = None) -> list[Ranking]:
    """Return a ranking for each dataset and splitting scheme, the one with the most runs first."""
    runs = list(runs)
    # Assume that a trial that has not started will see the data that its neighbours saw.
    known = {_data_settings(run): _data_seen(run, run.record) for run in runs if run.record}
    tables: dict[tuple[str, str], dict[str, Candidate]] = {}
    for run in runs:
        asked = _data_settings(run)
        data = _data_seen(run, run.record) if run.record else known.get(asked, asked)
        scheme = _scheme(run.settings)
        same = repr([value for key, value in run.settings.items() if key not in SHARED])
        if run.record and "weights" in run.record:  # A snapshot or an edit repeats no other run.
            same += str(run.path)
        tables.setdefault((data, scheme), {}).setdefault(same, Candidate()).add(run)
    metric = metric and metric_name(metric)
    rankings = [_ranked(list(table.values()), metric) for table in tables.values()]
    if metric and all(ranking.metric != metric for ranking in rankings):
        check_metric(metric, own := _own_metrics(runs))
        for record in filter(None, (ranking.record for ranking in rankings)):
            TASKS[record["task"]].check_metric(metric, own)
    scores = [run.record["validation"] for run in runs if run.record and run.record["validation"]]
    if metric and scores and all(metric not in each for each in scores):
        raise UsageError(f"no run has a validation {metric}. They have: {listed(scores[0])}")
    return sorted(rankings, key=lambda ranking: -len(ranking.runs))


def rank_sweep(sweep: SweepFolder, conditions: Sequence[str] = ()) -> list[Ranking]:
    return rank(matching(list(runs_in(sweep)), conditions), sweep.record()["metric"])


def damage_notes(rankings: Iterable[Ranking]) -> list[str]:
    return [
        f"{run.damage} To train a trial again, delete {typed(run.path)}, then resume its sweep."
        for ranking in rankings
        for run in ranking.runs
        if run.damage
    ]


def best_run(sweep: SweepFolder) -> RunFolder:
    """Return the first finished trial of a sweep's best candidate."""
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
        f"{sweep.path} has no finished trial.", f"Continue it: mlpx resume {typed(sweep.path)}"
    )


def named_run(name: str | Path) -> RunFolder:
    """Find a run by its folder, by its sweep's folder if it is the best, or as `latest`."""
    folder = find_folder(name)
    return best_run(folder) if isinstance(folder, SweepFolder) else folder


def _scheme(settings: Flat) -> str:
    """Return a key that is equal for settings that split the same data in the same way."""
    fractions = [settings[f"dataset.{part}_fraction"] for part in HELD_OUT]
    crossed = settings["model.folds"] and not settings["dataset.folds"]
    default = (
        [settings["model.folds"], settings["model.tested_folds"]] if crossed else USUAL_FRACTION
    )
    apart = ("_fraction", ".split", ".split_seed", ".tested_folds")
    others = [settings[key] for key in keys_of(Stage.SPLIT) if not key.endswith(apart)]
    return json.dumps([*(default if each is None else each for each in fractions), *others])


def _data_settings(run: Entry) -> str:
    stages = (
        Stage.ORIGIN | Stage.PATH | Stage.GENERATOR | Stage.LAYOUT | Stage.TARGET | Stage.SCHEME
    )
    return repr([run.sweep, *(run.settings[key] for key in keys_of(stages))])


def _data_seen(run: Entry, record: RunRecord) -> str:
    data, target, settings = record["data"], record["target"], run.settings
    positive = target["classes"] and target["positive"]  # Precision and recall depend on it.
    # dataset.split_seed also draws the `random` dataset, whose draws still count as repeats.
    drawn = data["name"] == "random" and not data["path"]
    rows = (
        [settings[key] for key in keys_of(Stage.GENERATOR | Stage.PATH)]
        if drawn
        else data["fingerprint"]
    )
    # A fine-tuned run is not scored on rows that the earlier run trained on.
    given = {part: record["rows"][part] for part in data["own_parts"]}
    earlier = data["scheme"]["new_rows_only"] and settings["model.init_from"]
    held = given, earlier, data["rows"], data["scheme"], data["weight"]
    task = TASKS[record["task"]]
    goal = task.ranking_metric, [settings[f"task.{key}"] for key in task.target_settings]
    return repr([rows, settings["dataset.sheet"], *held, target["names"], positive, goal])


def _own_metrics(runs: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.settings["task.metrics"]))


def _ranked(candidates: list[Candidate], metric: str | None) -> Ranking:
    record = next(
        (run.record for candidate in candidates for run in candidate.runs if run.record), None
    )
    task = TASKS[record["task"] if record else "multiclass"]
    own = _own_metrics(run for candidate in candidates for run in candidate.runs)
    chosen = metric if metric and task.has_metric(metric, own) else task.ranking_metric

    def order(candidate: Candidate) -> tuple[bool, bool, float]:
        score = as_loss(chosen, candidate.score("validation", chosen)[0])
        return not candidate.scored, candidate.status not in ("finished", "no weights"), score

    return Ranking(record, chosen, sorted(candidates, key=order))
