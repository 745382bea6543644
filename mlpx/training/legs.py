"""Chooses the steps up to a run's next evaluation, and cuts them into the engine's legs."""

import math
from collections.abc import Iterator

import numpy as np

from mlpx.config.schema import Interval
from mlpx.engine.epoch import REPEATS
from mlpx.engine.loop import Leg
from mlpx.records import Plan
from mlpx.training.experiment import Experiment

MARKS_PER_DECADE = 10


def next_mark(every: Interval, step: int) -> float:
    """Return the first multiple of `every`, or the first log-spaced step, that follows `step`."""
    if not isinstance(every, str):
        return (step // every + 1) * every if every else math.inf
    start = int(math.log10(step + 0.5) * MARKS_PER_DECADE) if step else 0
    marks = (round(10 ** (n / MARKS_PER_DECADE)) for n in range(start, start + MARKS_PER_DECADE))
    return next(mark for mark in marks if mark > step)


def count_marks(every: Interval, steps: float) -> int:
    """Count the steps that `next_mark` picks. For log-spaced ones, that is an estimate."""
    if isinstance(every, str):
        return math.ceil(math.log10(steps) * MARKS_PER_DECADE)
    return math.ceil(steps / every) if every else 0


def next_legs(
    experiment: Experiment, plan: Plan, variant: int, done: int, evaluations: int
) -> Iterator[Leg]:
    """Yield a variant's legs from step `done` to its next evaluation. There is at least one."""
    trainer, size = experiment.config.trainer, experiment.epoch_steps(plan)
    if not trainer.eval_every:
        # An epoch that `max_steps` cut short is not completed when the run is extended.
        end = min(done + size, plan.get("max_steps") or math.inf)
        origin = done - evaluations * size
    elif trainer.eval_every == "log" and not evaluations:
        end, origin = 0, 0
    else:
        end = min(next_mark(trainer.eval_every, done), experiment.scheduled_steps(plan, variant))
        origin = 0
    repeats = trainer.eval_every and size == 1
    while True:
        epochs, skipped = divmod(done - origin, size)
        room = REPEATS if repeats else size - skipped
        last = int(min(end, done + room, next_mark(trainer.snapshot_every, done)))
        steps = range(done + 1, last + 1)
        yield Leg(
            steps, epochs + 1, skipped, _logged(experiment, plan, steps, skipped, last == end)
        )
        if (done := last) >= end:
            return


def _logged(
    experiment: Experiment, plan: Plan, steps: range, skipped: int, evaluated: bool
) -> np.ndarray:
    trainer, logged = experiment.config.trainer, steps[:0]
    if every := trainer.log_every:
        logged = steps[-steps.start % every :: every]
    # Once for each evaluation. Avoid a short last batch, whose gradient has a larger norm.
    elif trainer.diagnostics and evaluated:
        ends_epoch = len(steps) > 1 and skipped + len(steps) == experiment.epoch_steps(plan)
        short = ends_epoch and experiment.data.split.epoch_rows % plan["batch_size"]
        logged = steps[-2:-1] if short else steps[-1:]
    return np.array(logged, int)
