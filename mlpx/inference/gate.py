"""The gate of `evaluate`: requirements and a baseline, on the test rows or on a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mlpx.comparison.gate import checks_of, gate_of
from mlpx.comparison.paired import Sample, repeats_in, stored_sample
from mlpx.config.settings import Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.data.dataset import Scheme
from mlpx.inference.evaluate import Evaluation, evaluate
from mlpx.inference.predictor import Predictor
from mlpx.records import Gate
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.runs.run import Run
from mlpx.tables.arrays import Pair
from mlpx.tasks.intervals import jackknife, jackknife_blocks
from mlpx.tasks.requirements import Requirement
from mlpx.warnings import ScoreWarning, Warnings, add_warning

if TYPE_CHECKING:
    from mlpx.tables.frames import Given


def evaluation_gate(
    run: Run,
    result: Evaluation,
    given: "Given | Pair | None",
    *,
    require: Sequence[str],
    baseline: RunFolder | SweepFolder | None,
    sweep: SweepFolder | None = None,
    changes: Flat | None = None,
    trust_code: bool,
) -> Gate | None:
    """Check a run's `result` or, if it is the best of a `sweep`, the mean over its seeds."""
    if not (require or baseline):
        return None
    for text in require:
        run.task.check_scored(Requirement.parse(text).metric)
    scheme = Scheme(**run.record["data"]["scheme"])

    def scored(run: Run, result: Evaluation | None = None) -> Sample:
        with Warnings() as found:
            result = result or evaluate(run, Predictor.of(run, trust_code), given, trust_code)
        for warning in found.messages():  # Those about the file have been given already.
            if isinstance(warning, ScoreWarning):
                add_warning(ScoreWarning(f"{run.folder.name}: {warning}"))
        return _on_test_rows(run, result) if given is None else _on_a_file(run, result, scheme)

    others = (each for each in (repeats_in(sweep) if sweep else ()) if each != run.folder)
    samples = [scored(run, result), *(scored(Run.open(each, changes)) for each in others)]
    # The baseline keeps its own threshold and costs.
    reading = {key: v for key, v in (changes or {}).items() if key in keys_of(Stage.READING)}
    earlier = [
        stored_sample(each) if given is None else scored(Run.open(each, reading))
        for each in (repeats_in(baseline) if baseline else ())
    ]
    return gate_of(checks_of(samples, require, earlier))


def _on_test_rows(run: Run, result: Evaluation) -> Sample:
    """Return the scores as they are now, with the blocks that the run stored for those rows."""
    stored = Sample.stored(run.record, run.predictions)
    if stored.blocks is None or not result.by_row:
        return replace(stored, scores=result.scores)
    resampled = jackknife(result.predictions, result.by_row, (), stored.blocks)
    return replace(
        stored, scores=result.scores, predictions=result.predictions, resampled=resampled
    )


def _on_a_file(run: Run, result: Evaluation, scheme: Scheme) -> Sample:
    """Resample a file's rows. If they may depend on each other, take long stretches of them."""
    rows = np.arange(len(result.predictions.truth))
    dependent = scheme.group or scheme.clock or scheme.file_order
    blocks = jackknife_blocks(len(rows), None, rows if dependent else None)
    resampled = jackknife(result.predictions, result.by_row, (), blocks)
    return Sample(run.record, result.scores, result.predictions, rows, blocks, resampled)
