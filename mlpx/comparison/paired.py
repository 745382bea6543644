"""Whether a difference in test scores is more than noise.

Both sides are scored on the same rows, so the jackknife is taken of their difference, in which the
rows' own difficulty cancels. With repeated runs, the variance over seeds is added.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from mlpx.comparison.ranking import rank_sweep
from mlpx.console import typed
from mlpx.errors import UsageError
from mlpx.records import RunRecord, Scores
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.runs.rescore import arrays_of_part
from mlpx.tasks import TASKS
from mlpx.tasks.intervals import jackknife, jackknife_blocks, student
from mlpx.tasks.metrics import Predictions, as_loss, is_mean_loss

# One run cannot show how seeds vary. Their variance is typically this many times the rows'. It is
# capped by that of the baseline's own score, as a far worse run would raise it without bound.
UNKNOWN_SEEDS = 3

Verdict = Literal["better", "worse", "within noise"]
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Sample:
    """One run's scores on some rows, with what is needed to resample them."""

    record: RunRecord
    scores: Scores
    predictions: Predictions | None = None
    rows: np.ndarray | None = None  # Their numbers in their file.
    blocks: np.ndarray | None = None
    # Each score's jackknife. Those that the predictions determine are added when needed.
    resampled: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def stored(cls, record: RunRecord, predictions: Arrays) -> "Sample":
        """Return a run's test scores. `predictions` is the content of predictions.safetensors."""
        if not (record["test"] and (arrays := arrays_of_part(predictions, "test"))):
            return cls(record, record["test"])
        blocks, data = arrays.get("block"), record["data"]
        independent = not (data["scheme"]["group"] or data["scheme"]["clock"] or data["split"])
        if blocks is None and (independent or "test" in data["own_parts"]):  # An earlier format.
            blocks = jackknife_blocks(len(arrays["row"]), arrays["row"], None)
        stored = TASKS[record["task"]].from_stored(arrays, record)
        resampled = arrays_of_part(predictions, "jackknife")
        return cls(record, record["test"], stored, arrays["row"], blocks, resampled)

    @cached_property
    def key(self) -> str | None:
        """Equal for samples with the same rows and targets, whatever their features were."""
        if self.predictions is None or self.rows is None or self.blocks is None:
            return None
        record, order = self.record, np.argsort(self.rows)
        task, target = TASKS[record["task"]], record["target"]
        goal = [record["config"]["task"][key] for key in task.target_settings]
        about = [task.ranking_metric, target["classes"], target["positive"], goal]
        arrays = [self.rows, self.blocks, self.predictions.truth]
        if task.target_type == "none":  # Its targets are not stored.
            about.append(record["data"]["fingerprint"])
            arrays.pop()
        digest = hashlib.sha256(repr([*about, record["data"]["weight"]]).encode())
        for array in arrays:
            digest.update(np.asarray(array[order], np.float64).tobytes())
        return digest.hexdigest()

    def jackknife(self, metric: str) -> np.ndarray | None:
        assert self.predictions and self.blocks is not None, "it has a key"
        if not (metric in self.resampled or is_mean_loss(metric)) and self.predictions.truth.size:
            self.resampled.update(jackknife(self.predictions, {}, [metric], self.blocks))
        return self.resampled.get(metric)


class Difference(NamedTuple):
    """Two sides' mean scores, and the 95% interval of the second minus the first."""

    a: float | None
    b: float | None
    difference: float | None = None
    interval: list[float] | None = None
    verdict: Verdict | None = None  # What B is.


def repeats_in(folder: RunFolder | SweepFolder) -> list[RunFolder]:
    """Return a run, or the runs of a sweep's best setting on each of its data sets."""
    if isinstance(folder, RunFolder):
        return [folder]
    rankings = rank_sweep(folder)
    if any(len(r.candidates) > 1 and not r.validates for r in rankings):
        raise UsageError(f"{folder.path} has no validation rows, so no setting is best.")
    best = [ranking.candidates[0] for ranking in rankings]
    if partial := next((each for each in best if not each.is_complete), None):
        raise UsageError(
            f"{folder.path} has finished only {len(partial.scored)} of the {partial.planned} "
            "trials of its best setting.",
            f"Name one trial, or continue it: mlpx resume {typed(folder.path)}",
        )
    return [RunFolder(run.path) for each in best for run in each.runs]


def stored_sample(folder: RunFolder) -> Sample:
    return Sample.stored(record := folder.record(), folder.stored_predictions(record))


def paired_with(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    """Return those of the `others` that were scored on the same rows as one of the samples."""
    keys = {each.key for each in samples}
    return [each for each in others if each.key and each.key in keys]


def shared_metrics(a: Sample, b: Sample) -> list[str]:
    """Return the metrics that mean the same for both. A loss depends on many settings."""
    costs = [(each.record["decision"] or {}).get("costs") for each in (a, b)]
    unlike = ["cost"] * (costs[0] != costs[1])
    unlike += ["loss"] * any(TASKS[s.record["task"]].ranking_metric != "loss" for s in (a, b))
    return [name for name in a.scores if name in b.scores and name not in unlike]


def mean_score(samples: Sequence[Sample], metric: str) -> float | None:
    values = [value for each in samples if (value := each.scores.get(metric)) is not None]
    return fmean(values) if len(values) == len(samples) else None


def difference(
    metric: str, a: Sequence[Sample], b: Sequence[Sample], *, a_is_baseline: bool = False
) -> Difference:
    """Compare two sides on each set of rows that both have, or else by their means alone.

    Against a baseline, only its seeds show the noise, so that B gains nothing by being erratic.
    """
    keys = list(dict.fromkeys(each.key for each in paired_with(b, a)))
    sides = [[[s for s in side if s.key == key] for key in keys] or [list(side)] for side in (a, b)]
    means = np.array([[mean_score(runs, metric) for runs in side] for side in sides], float)
    first, second = (float(mean) if np.isfinite(mean) else None for mean in means.mean(1))
    if first is None or second is None:
        return Difference(first, second)
    change = second - first
    if not keys or (of_rows := _row_variance(metric, *sides)) is None:
        return Difference(first, second, change)
    groups = [*sides[0], *([] if a_is_baseline else sides[1])]
    seeds = sum(len(runs) - 1 for runs in groups)
    squares = sum(
        len(runs) * np.var([float(s.scores[metric] or 0) for s in runs]) for runs in groups
    )
    share = sum(1 / len(runs) for side in sides for runs in side) / len(keys) ** 2
    parts = [of_rows, (squares / seeds * share, seeds)] if seeds else [of_rows]
    variance = sum(each for each, _ in parts)
    # Welch and Satterthwaite's degrees of freedom.
    freedom = 1 / sum((each / variance) ** 2 / n for each, n in parts) if variance else 1
    if a_is_baseline and not seeds:
        own = fmean(float(np.nanvar(np.asarray(s.jackknife(metric)))) for [s] in sides[0])
        variance += min(UNKNOWN_SEEDS * variance, own)
    margin = student(freedom) * float(np.sqrt(variance))
    worse = as_loss(metric, second) > as_loss(metric, first)
    noise = max(margin, 1e-6 * abs(first))  # Scores that differ only in their last bits are equal.
    verdict: Verdict = "within noise" if abs(change) <= noise else "worse" if worse else "better"
    return Difference(first, second, change, [change - margin, change + margin], verdict)


def _row_variance(
    metric: str, a: Sequence[Sequence[Sample]], b: Sequence[Sequence[Sample]]
) -> tuple[float, int] | None:
    """Return the variance that comes from the choice of test rows, and its degrees of freedom.

    Several splits of one table overlap, so their variances are averaged, and not divided further.
    """
    variances, blocks = [], 0
    for ours, theirs in zip(a, b, strict=True):
        values = [v for each in (*ours, *theirs) if (v := each.jackknife(metric)) is not None]
        if len(values) < len(ours) + len(theirs):
            return None
        changes = np.mean(values[len(ours) :], 0) - np.mean(values[: len(ours)], 0)
        if (blocks := int(np.isfinite(changes).sum())) < 2:
            return None
        variances.append(float(np.nanvar(changes)))
    return fmean(variances), blocks - 1
