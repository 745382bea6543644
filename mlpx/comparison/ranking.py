"""Ranks candidates, in one table for each data set and way of splitting it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from mlpx.comparison.candidates import Candidate, Entry, check_key, runs_in
from mlpx.comparison.differences import Differences, find_differences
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
    # After `best_per`: its keys, and the whole ranking.
    per: tuple[str, ...] = ()
    among: "Ranking | None" = None

    @property
    def validates(self) -> bool:
        return bool(self.record and self.record["rows"]["validation"])

    @property
    def runs(self) -> list[Entry]:
        return [run for candidate in self.candidates for run in candidate.runs]

    @cached_property
    def differences(self) -> Differences:
        if self.among is None:
            return find_differences(self.candidates)
        # A rate that was tuned is shown even if the same one is best for all.
        whole, kept = self.among.differences, set(self.candidates)
        rows = zip(self.among.candidates, whole.values, strict=True)
        return replace(whole, values=[values for each, values in rows if each in kept])

    @cached_property
    def versions(self) -> list[str]:
        """The keys, such as code.my_module, that tell apart versions of the same settings."""
        hashes = {key for each in (self.among or self).candidates for key in each.provenance}
        return [key for key in self.differences.values[0] if key in hashes]

    def groups(self, keys: Sequence[str]) -> list[list[Candidate]]:
        """Divide the candidates by their values of the keys, and by version. The best are first."""
        found: dict[str, list[Candidate]] = {}
        for candidate in self.candidates:
            version = [candidate.provenance.get(key) for key in self.versions if keys]
            found.setdefault(repr([candidate.values(keys), version]), []).append(candidate)
        return list(found.values())


def best_per(rankings: Sequence[Ranking], keys: Sequence[str]) -> list[Ranking]:
    """Keep the best candidate for each value of the keys."""
    for key in keys:
        check_key(key, (run for ranking in rankings for run in ranking.runs))
        if key in keys_of(Stage.REPEAT | Stage.INCIDENTAL):
            raise UsageError(
                f"runs that differ only in {key} are averaged, so it cannot tell them apart.",
                f"To choose some: --where {key}=VALUE",
            )
    kept = []
    for ranking in rankings if keys else ():
        best = [group[0] for group in ranking.groups(keys)]
        if ranking.record and not ranking.validates and len(best) < len(ranking.candidates):
            raise UsageError("the runs have no validation rows, so no setting is best.")
        kept.append(replace(ranking, candidates=best, per=tuple(keys), among=ranking))
    return kept or list(rankings)


def rank(runs: Iterable[Entry], metric: str | None = None) -> list[Ranking]:
    """Return a ranking for each dataset and splitting scheme, the one with the most runs first."""
    runs = list(runs)
    # Assume that a trial that has not started will see the data that its neighbours saw.
    known = {_data_settings(run): _data_seen(run, run.record) for run in runs if run.record}
    tables: dict[tuple[str, str], dict[str, list[Candidate]]] = {}
    same = [repr([v for key, v in run.settings.items() if key not in SHARED]) for run in runs]
    # And that it will run the same code.
    made_by = {(r.sweep, s): r.provenance for r, s in zip(runs, same, strict=True) if r.record}
    for run, settings in zip(runs, same, strict=True):
        asked = _data_settings(run)
        data = _data_seen(run, run.record) if run.record else known.get(asked, asked)
        key = settings + repr(
            run.provenance if run.record else made_by.get((run.sweep, settings), {})
        )
        if run.record and "weights" in run.record:  # A snapshot or an edit repeats no other run.
            key += str(run.path)
        alike = tables.setdefault((data, _scheme(run.settings)), {}).setdefault(key, [])
        if not (candidate := next((each for each in alike if each.admits(run)), None)):
            alike.append(candidate := Candidate(rerun=len(alike)))
        candidate.add(run)
    metric = metric and metric_name(metric)
    rankings = [_ranked(list(chain(*table.values())), metric) for table in tables.values()]
    if metric and all(ranking.metric != metric for ranking in rankings):
        check_metric(metric, own := _own_metrics(runs))
        for record in filter(None, (ranking.record for ranking in rankings)):
            TASKS[record["task"]].check_metric(metric, own)
    scores = [run.record["validation"] for run in runs if run.record and run.record["validation"]]
    if metric and scores and all(metric not in each for each in scores):
        raise UsageError(f"no run has a validation {metric}. They have: {listed(scores[0])}")
    return sorted(rankings, key=lambda ranking: -len(ranking.runs))


def rank_sweep(sweep: SweepFolder) -> list[Ranking]:
    return rank(runs_in(sweep), sweep.record()["metric"])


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
        if ranking.record and not ranking.validates and len(ranking.candidates) > 1:
            raise UsageError(
                f"{sweep.path} has no validation rows, so no trial is best.",
                f"Name one: {sweep.trial(0).path}",
            )
        for run in sorted(ranking.candidates[0].runs, key=lambda run: bool(run.damage)):
            if run.is_scored:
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
        return not candidate.scored, not candidate.is_complete, score

    return Ranking(record, chosen, sorted(candidates, key=order))
