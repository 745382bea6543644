"""An adaptive search: Optuna proposes trials, which train as a sweep that grows.

The sweep's folder is the only storage. The study is rebuilt from it, so a search resumes as a
sweep does.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

from mlpx.comparison.ranking import Ranking
from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.jobs import output_folder
from mlpx.config.hydra.overrides import Axis, Interval, spell
from mlpx.config.hydra.rules import dask_options, launches_here
from mlpx.config.settings import NAME_RUNS, Flat, anchored, keys_of, user_code
from mlpx.config.stages import Stage
from mlpx.console import print_note, typed, warn
from mlpx.errors import RunError, UsageError, import_extra
from mlpx.host import Host
from mlpx.machine import cores
from mlpx.plugins import check_trust
from mlpx.records import (
    ENDED,
    Proposal,
    SearchRecord,
    trial_settings,
)
from mlpx.sweeps.ending import save_ranking
from mlpx.sweeps.pruning import UNPRUNED_CHECKS, Pruning, replay
from mlpx.sweeps.space import repeat_axes, repeats_of, search_space
from mlpx.sweeps.sweep import Sweep
from mlpx.tasks.metrics import as_loss
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.unused_settings import refuse_unused_settings, unused_keys
from mlpx.training.watch import watch_sweep

DEFAULT_TRIALS = 30
RANDOM_TRIALS = 8  # The random trials before the sampler starts to model the scores.
MAX_DRAWS = 2000  # If this many random proposals have all been tried before, none is left.


def new_search(
    composer: Composer, host: Host, metric: str | None, trials: int | None, seconds: float | None
) -> "Search":
    """Create a search. One whose first trial could not train is refused before it has a folder."""
    check_limits(trials, seconds)
    trials = trials or (None if seconds else DEFAULT_TRIALS)
    if not launches_here(composer):
        raise UsageError("a search runs on this machine or with hydra/launcher=dask, and no other.")
    (axes, corners), base = search_space(composer), composer.config(composer.first)
    varied = [*(axis.key for axis in (*axes, *repeat_axes(composer))), "dataset.fold"]
    sweep = Sweep.new(output_folder(composer, "search"), base, [], metric, varied)
    sweep.record["search"] = SearchRecord(
        space=[asdict(axis) for axis in axes],
        proposals=[],
        seconds=0.0,
        arguments=[*(axis.line for axis in composer.axes), *composer.hydra_overrides],
        config_dir=str(config_dir.absolute())
        if (config_dir := composer.groups.config_dir)
        else None,
        config_name=composer.groups.primary,
        trials=trials,
        budget=seconds,
        # More at once would leave the sampler too little to learn from.
        at_once=base.sweep.workers or min(cores(), 4),
    )
    sweep.folder.check_free()
    sweep.host = host
    sweep.elsewhere = sweep.allow_other_devices = dask_options(composer) is not None
    host.will_use([composer.config(corner).trainer.device for corner in corners])
    search = Search(sweep, composer, trust_code=True)
    data = sweep.prepare(composer.config(composer.over_folds(composer.first)[0])).data
    untyped = {axis.key for axis in axes} - {axis.key for axis in composer.axes}
    refuse_unused_settings(_trainable(composer, corners, sweep), "search", untyped)
    if not data.rows["validation"]:
        raise UsageError("a search compares trials on validation rows, and there are none.")
    sweep.record["metric"] = sweep.record["metric"] or data.task.ranking_metric
    data.task.check_scored(search.metric)
    return search


def check_limits(*limits: float | None) -> None:
    if any(limit is not None and not 0 < limit <= 1e9 for limit in limits):
        raise UsageError("--trials and --time must be above 0, and at most 1,000,000,000.")


def _trainable(composer: Composer, points: list[Flat], sweep: Sweep) -> Iterator[Experiment]:
    """Yield the experiments that can train. Some ends of a range may not suit the data."""
    for point in points:
        with suppress(UsageError):
            yield sweep.prepare(composer.config(composer.over_folds(point)[0]))


def run_search(search: "Search") -> list[Ranking]:
    sweep, trials = search.sweep, search.record["trials"]
    total = trials and trials * len(repeats_of(search.composer, search.composer.first))
    with (
        sweep.placed(search.composer),
        sweep.folder.locked(),
        sweep.host.stopping_on_signals(sweep.stop),
    ):
        if not sweep.resumed:
            sweep.folder.claim()
        print_note(f"search   {sweep.folder.path}")
        print_note(*(f"note     {note}" for note in search.composer.notes))
        done = len(sweep.record["trials"]) - len(sweep.unfinished())
        watch_sweep(search.run(), sweep.record, done, total)
        warn(f"a proposal was not trained: {why}" for why in dict.fromkeys(search.refusals))
        if not sweep.record["trials"]:
            raise RunError("no proposal could be trained.")
        return save_ranking(sweep)


def winning_command(sweep: Sweep, number: int) -> str:
    overrides, words = dict(sweep.record["trials"][number]["overrides"]), ["mlpx train"]
    if folder := sweep.record["search"]["config_dir"]:
        words += ["--config-dir", typed(Path(folder))]
    if name := sweep.record["search"].get("config_name"):
        words += ["--config-name", typed(Path(name))]
    runs = next(
        each["runs"] for each in sweep.record["search"]["proposals"] if number in each["runs"]
    )
    seeds = []
    for key in keys_of(Stage.REPEAT):
        values = dict.fromkeys(sweep.record["trials"][n]["overrides"].get(key) for n in runs)
        if len(values) > 1:
            del overrides[key]
            seeds += [f"{key}={','.join(map(str, values))}"] * (key != "dataset.fold")
    words += ["-m"] * (len(runs) > 1)
    for key in NAME_RUNS:
        if overrides.get(key) == "latest":  # By now, that is this search.
            overrides[key] = trial_settings(sweep.record, number)[key]
    with suppress(UsageError):  # The data of a search that had ended may be gone.
        for key in unused_keys(sweep.trial(number), "sweep" if "-m" in words else "run"):
            overrides.pop(key, None)
    return " ".join([*words, *map(spell, overrides, overrides.values()), *seeds])


def _axis(stored: dict[str, Any]) -> Axis:
    interval = stored["interval"]
    return Axis(stored["key"], tuple(stored["values"]), Interval(**interval) if interval else None)


class Search:
    """A search in progress. A proposal is one of Optuna's trials: a run for each seed and fold."""

    def __init__(self, sweep: Sweep, composer: Composer, *, trust_code: bool) -> None:
        self.optuna = import_extra("optuna", "tune")
        self._trust_code = trust_code
        self.sweep, self.composer, self.record = sweep, composer, sweep.record["search"]
        self.axes = [_axis(stored) for stored in self.record["space"]]
        self.distributions = {axis.key: self._distribution(axis) for axis in self.axes}
        pruner = self.optuna.pruners.MedianPruner(
            n_startup_trials=4, n_warmup_steps=UNPRUNED_CHECKS
        )
        with self._quiet():
            self.study = self.optuna.create_study(pruner=pruner)
        self.refusals: list[str] = []  # Why some proposals could not be trained.

    @property
    def metric(self) -> str:
        assert self.sweep.record["metric"], "`new_search` has chosen it"
        return self.sweep.record["metric"]

    def run(self) -> Iterator[Event | Refusal]:
        """Go through rounds of proposals: first those on record, then new ones."""
        record, sweep = self.record, self.sweep
        began = time.monotonic() - record["seconds"]
        for start in count(0, record["at_once"]):
            proposals = record["proposals"][start : start + record["at_once"]]
            trials = [self._recall(proposal) for proposal in proposals]
            trials += self._propose(start + record["at_once"])
            if not trials or sweep.stop.is_set():
                return
            proposals = record["proposals"][start : start + len(trials)]
            asked = {
                p["runs"][0]: t
                for p, t in zip(proposals, trials, strict=True)
                if len(p["runs"]) == 1
            }
            if numbers := [
                n
                for p in proposals
                for n in p["runs"]
                if sweep.status(n) not in (*ENDED, "damaged")
            ]:
                batches, workers = sweep.batches(numbers)
                sweep.folder.write_record(sweep.record)
                yield from sweep.run(batches, workers, Pruning(self.metric, asked))
            record["seconds"] = time.monotonic() - began
            sweep.folder.write_record(sweep.record)
            # Scoring a trial that failed because of the machine would mislead the search.
            if sweep.stop.is_set() or sweep.unwritable or set(numbers) & set(sweep.refused):
                return
            for proposal, trial in zip(proposals, trials, strict=True):
                with self._quiet():
                    self._tell(proposal, trial)
            if len(trials) < record["at_once"]:
                return

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self.optuna.logging
        before = logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        try:
            yield
        finally:
            logging.set_verbosity(before)

    def _recall(self, proposal: Proposal) -> Any:
        self.study.enqueue_trial(proposal["parameters"])
        return self.study.ask(self.distributions)

    def _propose(self, end: int) -> list[Any]:
        """Propose trials until there are `end`, or a limit is reached."""
        record, done, trials = self.record, len(self.record["proposals"]), []
        if record["budget"] and record["seconds"] >= record["budget"]:
            return []
        for number in range(done, min(end, record["trials"] or end)):
            # Seeded by its number, a proposal is the same after a resume.
            seed = (self.sweep.base.seed * 1_000_003 + number) % 2**32
            self.study.sampler = self.optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS
            )
            with self._quiet():
                trial = self._untried(self.study.ask(self.distributions), seed)
            if trial is None:
                break
            trials.append(trial)
            record["proposals"].append(
                {"parameters": trial.params, "runs": self._add(trial.params)}
            )
        return trials

    def _untried(self, trial: Any, seed: int) -> Any:
        """Return the trial or, if its settings have been tried, a random new one."""
        tried = {repr(self._overrides(each["parameters"])) for each in self.record["proposals"]}
        if repr(self._overrides(trial.params)) not in tried:
            return trial
        self.study.tell(trial, state=self.optuna.trial.TrialState.FAIL)  # Samplers ignore it.
        draw = self.optuna.samplers.RandomSampler(seed).sample_independent
        for _ in range(MAX_DRAWS):
            drawn = {key: draw(self.study, trial, key, d) for key, d in self.distributions.items()}
            if repr(self._overrides(drawn)) not in tried:
                return self._recall({"parameters": drawn, "runs": []})
        return None

    def _add(self, parameters: Flat) -> list[int]:
        """Add the runs for a proposal, or none if its values do not go together."""
        try:
            points = repeats_of(self.composer, self.composer.first | self._overrides(parameters))
            configs = [self.composer.config(point) for point in points]
            check_trust(self.sweep.folder.path, user_code(configs[0]), self._trust_code)
            first = anchored(configs[0], self.sweep.record["directory"])
            self.sweep.prepare(first)
        except UsageError as error:
            self.refusals.append(str(error).split("\n")[0])
            return []
        return self.sweep.add(configs, points)

    def _distribution(self, axis: Axis) -> Any:
        distributions, span = self.optuna.distributions, axis.interval
        if span is None:  # Choose by index, since a choice may be a list.
            return distributions.CategoricalDistribution(list(range(len(axis.values))))
        if span.integer:
            return distributions.IntDistribution(int(span.low), int(span.high), log=span.log)
        return distributions.FloatDistribution(span.low, span.high, log=span.log)

    def _overrides(self, parameters: Flat) -> Flat:
        def value(axis: Axis) -> Any:
            drawn, span = parameters[axis.key], axis.interval
            if span is None:
                return axis.values[drawn]
            # Three digits make a command that can be typed.
            return drawn if span.integer else min(max(float(f"{drawn:.3g}"), span.low), span.high)

        return {axis.key: value(axis) for axis in self.axes}

    def _tell(self, proposal: Proposal, trial: Any) -> None:
        records = list(filter(None, map(self.sweep.folder.trial_record, proposal["runs"])))
        # It may have trained in another process, or before a resume.
        if len(proposal["runs"]) == len(records) == 1:
            replay(self.metric, trial, self.sweep.folder.trial(proposal["runs"][0]))
        if records and records[0]["ended_by"] == "pruning":
            self.study.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
            return
        # A trial with no score is infinitely bad, which steers the sampler away from it.
        scores = [as_loss(self.metric, each["validation"].get(self.metric)) for each in records]
        self.study.tell(trial, fmean(scores) if scores else math.inf)
