"""The gate of a run or a sweep: its requirements, and that it is no worse than a baseline."""

from collections.abc import Iterable, Sequence

from mlpx.comparison.paired import (
    Sample,
    difference,
    mean_score,
    paired_with,
    repeats_in,
    shared_metrics,
    stored_sample,
)
from mlpx.config.settings import Flat
from mlpx.console import figure
from mlpx.errors import RunError, UsageError
from mlpx.records import Check, Gate
from mlpx.runs import describe
from mlpx.runs.find import find_folder
from mlpx.tasks import TASKS
from mlpx.tasks.requirements import Requirement


def baseline_samples(name: str) -> list[Sample]:
    return list(map(stored_sample, repeats_in(find_folder(name))))


def check_paired(samples: Sequence[Sample], baseline: Sequence[Sample]) -> None:
    """Refuse a baseline whose test scores cannot be compared with these."""
    keys = {each.key for each in baseline if each.key}
    if not keys or not all(each.key for each in samples):
        raise UsageError(
            f"the {'run' if keys else 'baseline'} has not stored what a paired comparison needs.",
            "It is unfinished, a snapshot, or from an earlier mlpx. Train it again, or score "
            "both on a file: mlpx evaluate RUN FILE --baseline OTHER",
        )
    if not keys >= {each.key for each in samples}:
        raise UsageError(
            "the baseline was scored on other test rows, targets or row weights.",
            "mlpx diff shows how two runs differ. If it is the rows, give both one "
            "dataset.test_path, or score both on a file: mlpx evaluate RUN FILE --baseline OTHER",
            "A cross-validated trial is tested on its last fold alone. To match a sweep, a single "
            "run needs model.tested_folds=last",
        )


def checks_of(
    samples: Sequence[Sample], require: Iterable[str], baseline: Sequence[Sample] = ()
) -> list[Check]:
    """Check the mean of the samples, which are repeats of one setting."""
    checks = []
    for text in require:
        requirement = Requirement.parse(text)
        value = mean_score(samples, metric := requirement.metric)
        passed, verdict = requirement.verdict(value)
        verdict = verdict.removesuffix(".") + _mean_of(samples) + "."
        checks.append(Check(passed=passed, text=verdict, metric=metric, value=value, require=text))
    return checks + (_against(samples, baseline) if baseline else [])


def configured_checks(samples: Sequence[Sample], settings: Flat) -> list[Check]:
    """Check what the settings ask for. A baseline that is gone fails the gate."""
    try:
        baseline = baseline_samples(name) if (name := settings.get("trainer.baseline")) else []
        return checks_of(samples, settings["trainer.require"], baseline)
    except UsageError as error:
        text = f"trainer.baseline: {str(error).splitlines()[0]}"
        lost = Check(passed=False, text=text, metric=None, value=None)
        return [*checks_of(samples, settings["trainer.require"]), lost]


def gate_of(checks: list[Check]) -> Gate | None:
    return Gate(passed=all(each["passed"] for each in checks), checks=checks) if checks else None


def passed_lines(gate: Gate | None) -> list[str]:
    return [f"passed   {each['text']}" for each in gate["checks"] if each["passed"]] if gate else []


def enforce(gate: Gate | None) -> None:
    if gate and not gate["passed"]:
        raise RunError(*(each["text"] for each in gate["checks"] if not each["passed"]))


def _against(samples: Sequence[Sample], baseline: Sequence[Sample]) -> list[Check]:
    """Check the ranking metric, and the headline one, which also depends on the decision rule."""
    check_paired(samples, baseline)
    baseline = paired_with(samples, baseline)
    record, shared = baseline[0].record, shared_metrics(baseline[0], samples[0])
    headline = [name for name in describe.headline_metrics(record) if name in shared][:1]
    checks = []
    for metric in dict.fromkeys([TASKS[record["task"]].ranking_metric, *headline]):
        found = difference(metric, baseline, samples, a_is_baseline=True)
        text = f"{metric} is {figure(found.b)}{_mean_of(samples)}, "
        text += f"against the baseline's {figure(found.a)}{_mean_of(baseline)}: "
        if found.interval:
            low, high = map(figure, found.interval)
            text += f"{found.verdict} (allowing for noise, the difference is {low} to {high})."
        else:
            text += "the noise cannot be measured on these rows."
        passed = found.verdict in ("better", "within noise") or found.a is None
        check = Check(passed=passed, text=text, metric=metric, value=found.b)
        checks.append(check | {"baseline": found.a, "interval": found.interval})
    return checks


def _mean_of(samples: Sequence[Sample]) -> str:
    return f" (mean of {len(samples)} runs)" * (len(samples) > 1)
