"""An adaptive search: Optuna proposes trials, which train as a sweep that grows.

The sweep's folder is the only storage. The study is rebuilt from it, so a search resumes as a
sweep does.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mlpx.config.compose import Composer
from mlpx.config.metrics import badness, check_metric, ranking_metric
from mlpx.config.overrides import Axis, Interval, parse_axis
from mlpx.config.settings import Flat
from mlpx.errors import UsageError, import_extra
from mlpx.report.events import Event
from mlpx.runs.folder import ENDED, Record
from mlpx.workflow.sweep import Sweep

if TYPE_CHECKING:
    from mlpx.workflow.tracker import Tracker

RANDOM_TRIALS = 8  # Before the sampler starts to model the scores.
CHECKS = 10  # Times in a trial at which it may be pruned.
UNPRUNED_CHECKS = 3
SCHEME_KEYS = (
    "seed",
    "dataset",
    "dataset.path",
    "dataset.target",
    "dataset.split",
    "dataset.split_seed",
    "dataset.fold",
)


def search_space(composer: Composer) -> list[Axis]:
    """The ranges that were typed or, if none were, the model's own."""
    axes = [axis for axis in composer.axes if axis.varies]
    if not axes:
        typed = {axis.key for axis in composer.axes}
        defaults = (
            parse_axis(text, sweep=True) for text in composer.config(composer.first).sweep.search
        )
        axes = [axis for axis in defaults if axis.key not in typed]
    if not axes:
        raise UsageError(
            "there is nothing to search.",
            "Give a range: 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))'",
        )
    for axis in axes:
        if axis.key in SCHEME_KEYS:
            raise UsageError(
                f"a search over {axis.key} would find luck, not a better model.",
                "Sweep it with: mlpx train -m",
            )
        span = axis.interval
        if span and (span.low > span.high or (span.log and span.low <= 0)):
            raise UsageError(f"{axis.key} needs a rising interval, above 0 if it is tagged log.")
        for value in (span.low, span.high) if span else axis.values:
            composer.config(composer.first | {axis.key: value})
    return axes


def search_record(axes: list[Axis], **settings: Any) -> Record:
    return {"space": [asdict(axis) for axis in axes], "proposals": [], "seconds": 0.0, **settings}


class Search:
    """A proposal is one of Optuna's trials: one run, or one for each fold."""

    def __init__(self, sweep: Sweep, composer: Composer) -> None:
        self.optuna = import_extra("optuna", "tune")
        self.optuna.logging.set_verbosity(self.optuna.logging.ERROR)
        self.sweep, self.composer, self.record = sweep, composer, sweep.record["search"]
        self.axes = [
            Axis(
                axis["key"],
                tuple(axis["values"]),
                axis["interval"] and Interval(**axis["interval"]),
            )
            for axis in self.record["space"]
        ]
        self.distributions = {axis.key: self._distribution(axis) for axis in self.axes}
        pruner = self.optuna.pruners.MedianPruner(
            n_startup_trials=4, n_warmup_steps=UNPRUNED_CHECKS
        )
        self.study = self.optuna.create_study(pruner=pruner)
        self._asked: dict[int, Any] = {}  # Optuna's trials, by the number of their first run.

    def check(self) -> None:
        """Refuse a search whose first trial could not train, before it has a folder."""
        probe = Sweep.new(self.sweep.folder.path, self.sweep.base, [])
        probe.datasets = self.sweep.datasets
        points = self.composer.over_folds(self.composer.first)
        probe.batches(probe.add([self.composer.config(point) for point in points], points))
        record = probe.tracker(0).record
        if not record["rows"]["validation"]:
            raise UsageError("a search compares trials on validation rows, and there are none.")
        self.sweep.record["metric"] = self.sweep.record["metric"] or ranking_metric(record["task"])
        check_metric(self.sweep.record["metric"], record["task"])

    def run(self) -> Iterator[Event]:
        record, sweep, stop = self.record, self.sweep, self.sweep.stop
        began = time.monotonic() - record["seconds"]
        statuses, waiting = sweep.statuses(), []
        for proposal in record["proposals"]:
            self.study.enqueue_trial(proposal["parameters"])
            self._asked[proposal["runs"][0]] = self.study.ask(self.distributions)
            if all(statuses[number] in ENDED for number in proposal["runs"]):
                self._tell(proposal, replay=True)
            else:
                waiting.append(proposal)
        while not stop.is_set() and (proposals := waiting or self._propose()):
            numbers = [
                n
                for p in proposals
                for n in p["runs"]
                if n >= len(statuses) or statuses[n] not in ENDED
            ]
            batches, workers = sweep.batches(numbers)
            sweep.folder.write_record(sweep.record)
            yield from sweep.run(batches, workers, self._prune)
            for proposal in () if stop.is_set() else proposals:
                self._tell(proposal)
            record["seconds"], waiting = time.monotonic() - began, []
            sweep.folder.write_record(sweep.record)

    def _propose(self) -> list[Record]:
        record, done = self.record, len(self.record["proposals"])
        if record["budget"] and record["seconds"] >= record["budget"]:
            return []
        count = min(record["at_once"], (record["trials"] or 2**62) - done)
        for number in range(done, done + count):
            # Seeded by its number, a proposal is the same after a resume.
            seed = (self.sweep.base.seed * 1_000_003 + number) % 2**32
            self.study.sampler = self.optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS
            )
            trial = self.study.ask(self.distributions)
            points = self.composer.over_folds(self.composer.first | self._overrides(trial.params))
            runs = self.sweep.add([self.composer.config(point) for point in points], points)
            record["proposals"].append({"parameters": trial.params, "runs": runs})
            self._asked[runs[0]] = trial
        return record["proposals"][done:]

    def _distribution(self, axis: Axis) -> Any:
        kinds, span = self.optuna.distributions, axis.interval
        if span is None:  # By place, since a choice may be a list.
            return kinds.CategoricalDistribution(list(range(len(axis.values))))
        if span.whole:
            return kinds.IntDistribution(int(span.low), int(span.high), log=span.log)
        return kinds.FloatDistribution(span.low, span.high, log=span.log)

    def _overrides(self, parameters: Flat) -> Flat:
        def value(axis: Axis) -> Any:
            drawn, span = parameters[axis.key], axis.interval
            if span is None:
                return axis.values[drawn]
            # Three digits make a command that can be typed.
            return drawn if span.whole else min(max(float(f"{drawn:.3g}"), span.low), span.high)

        return {axis.key: value(axis) for axis in self.axes}

    def _prune(self, tracker: "Tracker", line: Record) -> bool:
        trial = self._asked.get(int(tracker.folder.path.name))
        if trial is None or tracker.config.dataset.folds:
            return False
        return self._report(trial, line, tracker.plan.epochs) and trial.should_prune()

    def _report(self, trial: Any, line: Record, epochs: int) -> bool:
        """Tell Optuna of an epoch if it completes another tenth of the trial."""
        check = line["epoch"] * CHECKS // epochs
        if check == (line["epoch"] - 1) * CHECKS // epochs:
            return False
        # Losses differ in meaning between settings, so the fallback is the task's main metric.
        names: Sequence[str] = (self.sweep.record["metric"], "rmse", "accuracy")
        name = next(name for name in names if f"validation_{name}" in line)
        trial.report(badness(name, line[f"validation_{name}"]), check)
        return True

    def _tell(self, proposal: Record, *, replay: bool = False) -> None:
        trial, states = self._asked.pop(proposal["runs"][0]), self.optuna.trial.TrialState
        folders = [self.sweep.folder.trial(number) for number in proposal["runs"]]
        records = [folder.record() for folder in folders if folder.exists()]
        if len(records) < len(folders):
            self.study.tell(trial, state=states.FAIL)
            return
        for line in folders[0].history() if replay else ():
            self._report(trial, line, records[0]["plan"]["epochs"])
        if records[0]["ended_by"] == "pruning":
            self.study.tell(trial, state=states.PRUNED)
        else:  # A trial with no score is infinitely bad, which steers the sampler away from it.
            metric = self.sweep.record["metric"]
            self.study.tell(
                trial, fmean(badness(metric, r["validation"].get(metric)) for r in records)
            )
