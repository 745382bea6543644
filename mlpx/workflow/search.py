"""An adaptive search: Optuna proposes trials, which train as a sweep that grows.

The sweep's folder is the only storage. The study is rebuilt from it, so a search resumes as a
sweep does.
"""

import math
import time
from collections.abc import Iterator
from itertools import count
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mlpx.config.compose import Composer
from mlpx.config.metrics import badness, check_metric, ranking_metric
from mlpx.config.overrides import Axis, Interval, parse_axis
from mlpx.config.schema import PATH_KEYS, SPLIT_KEYS
from mlpx.config.settings import Flat
from mlpx.errors import UsageError, import_extra
from mlpx.report.events import Event, Refusal
from mlpx.runs.records import ENDED, Line, Proposal
from mlpx.workflow.earlier import anchored
from mlpx.workflow.sweep import Sweep

if TYPE_CHECKING:
    from mlpx.workflow.tracker import Tracker

RANDOM_TRIALS = 8  # Before the sampler starts to model the scores.
CHECKS = 10  # Times in a trial at which it may be pruned.
UNPRUNED_CHECKS = 3
# Trials that differ in these are not scored on the same rows, or differ only by chance.
UNSEARCHABLE = (*SPLIT_KEYS, *PATH_KEYS, "seed", "dataset", "dataset.target", "dataset.fold")


def search_space(composer: Composer) -> list[Axis]:
    """The ranges that were typed or, if none were, the model's own."""
    axes = [axis for axis in composer.axes if axis.varies]
    if not axes:
        typed = {axis.key for axis in composer.axes}
        ranges = composer.config(composer.first).sweep.search
        defaults = (parse_axis(text, sweep=True) for text in ranges)
        axes = [axis for axis in defaults if axis.key not in typed]
    if not axes:
        raise UsageError(
            "there is nothing to search.",
            "Give a range: 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))'",
        )
    for axis in axes:
        if axis.key in UNSEARCHABLE:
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


def _axis(key: str, values: list[Any], interval: dict[str, Any] | None) -> Axis:
    return Axis(key, tuple(values), Interval(**interval) if interval else None)


class Search:
    """A proposal is one of Optuna's trials: one run, or one for each fold."""

    def __init__(self, sweep: Sweep, composer: Composer) -> None:
        self.optuna = import_extra("optuna", "tune")
        self.optuna.logging.set_verbosity(self.optuna.logging.ERROR)
        self.sweep, self.composer, self.record = sweep, composer, sweep.record["search"]
        self.axes = [_axis(**stored) for stored in self.record["space"]]
        self.distributions = {axis.key: self._distribution(axis) for axis in self.axes}
        pruner = self.optuna.pruners.MedianPruner(
            n_startup_trials=4, n_warmup_steps=UNPRUNED_CHECKS
        )
        self.study = self.optuna.create_study(pruner=pruner)
        self._asked: dict[int, Any] = {}  # Optuna's trials, by the number of their first run.
        self.refusals: list[str] = []  # Why some proposals could not be trained.

    def check(self) -> None:
        """Refuse a search whose first trial could not train, before it has a folder."""
        composer, record = self.composer, self.sweep.record
        first = composer.config(composer.over_folds(composer.first)[0])
        data = self.sweep.prepare_trial(first).data
        if not data.rows["validation"]:
            raise UsageError("a search compares trials on validation rows, and there are none.")
        record["metric"] = record["metric"] or ranking_metric(data.encoder.targets.task)
        check_metric(self.metric, data.encoder.targets.task)

    @property
    def metric(self) -> str:
        assert self.sweep.record["metric"], "`check` has chosen it"
        return self.sweep.record["metric"]

    def run(self) -> Iterator[Event | Refusal]:
        """Go through rounds of proposals: first those on record, then new ones."""
        record, sweep = self.record, self.sweep
        began = time.monotonic() - record["seconds"]
        for start in count(0, record["at_once"]):
            proposals = record["proposals"][start : start + record["at_once"]]
            trials = [self._recall(proposal) for proposal in proposals] or self._propose()
            if not trials or sweep.stop.is_set():
                return
            proposals = record["proposals"][start : start + len(trials)]
            self._asked = {
                p["runs"][0]: t for p, t in zip(proposals, trials, strict=True) if p["runs"]
            }
            if numbers := [n for p in proposals for n in p["runs"] if sweep.status(n) not in ENDED]:
                batches, workers = sweep.batches(numbers)
                sweep.folder.write_record(sweep.record)
                yield from sweep.run(batches, workers, self._prune)
            record["seconds"] = time.monotonic() - began
            sweep.folder.write_record(sweep.record)
            if sweep.stop.is_set():
                return
            for proposal, trial in zip(proposals, trials, strict=True):
                self._tell(proposal, trial)

    def _recall(self, proposal: Proposal) -> Any:
        self.study.enqueue_trial(proposal["parameters"])
        trial = self.study.ask(self.distributions)
        for folder in map(self.sweep.folder.trial, proposal["runs"][:1]):
            if folder.exists():
                record = folder.record()
                for line in folder.history()[: record["epochs"]]:
                    self._report(trial, line, record["plan"]["epochs"])
        return trial

    def _propose(self) -> list[Any]:
        record, done, trials = self.record, len(self.record["proposals"]), []
        if record["budget"] and record["seconds"] >= record["budget"]:
            return []
        end = done + record["at_once"]
        for number in range(done, min(end, record["trials"] or end)):
            # Seeded by its number, a proposal is the same after a resume.
            seed = (self.sweep.base.seed * 1_000_003 + number) % 2**32
            self.study.sampler = self.optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS
            )
            trials.append(self.study.ask(self.distributions))
            parameters = trials[-1].params
            record["proposals"].append({"parameters": parameters, "runs": self._add(parameters)})
        return trials

    def _add(self, parameters: Flat) -> list[int]:
        """The runs for a proposal: none, if its values do not go together."""
        try:
            points = self.composer.over_folds(self.composer.first | self._overrides(parameters))
            configs = [self.composer.config(point) for point in points]
            self.sweep.prepare_trial(anchored(configs[0], self.sweep.record["directory"]))
        except UsageError as error:
            self.refusals.append(str(error).split("\n")[0])
            return []
        return self.sweep.add(configs, points)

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

    def _prune(self, tracker: "Tracker", line: Line) -> bool:
        trial = self._asked.get(int(tracker.folder.path.name))
        if trial is None or tracker.trial.config.dataset.folds:
            return False
        return self._report(trial, line, tracker.plan["epochs"]) and trial.should_prune()

    def _report(self, trial: Any, line: Line, epochs: int) -> bool:
        """Tell Optuna of an epoch if it completes another tenth of the trial."""
        check = line["epoch"] * CHECKS // epochs
        if check == (line["epoch"] - 1) * CHECKS // epochs:
            return False
        trial.report(badness(self.metric, line[f"validation_{self.metric}"]), check)
        return True

    def _tell(self, proposal: Proposal, trial: Any) -> None:
        folders = [self.sweep.folder.trial(number) for number in proposal["runs"]]
        records = [folder.record() for folder in folders if folder.exists()]
        if records and records[0]["ended_by"] == "pruning":
            self.study.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
            return
        # A trial with no score is infinitely bad, which steers the sampler away from it.
        scores = [badness(self.metric, each["validation"].get(self.metric)) for each in records]
        self.study.tell(trial, fmean(scores) if scores else math.inf)
