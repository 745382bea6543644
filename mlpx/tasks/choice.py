"""Chooses the task for a source's targets."""

from mlpx.config.guess import Guess
from mlpx.data.dataset import Source
from mlpx.data.rows import TargetKind
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import TASKS, Task
from mlpx.tasks.profile import TargetProfile

MANY_VALUES = 100  # More whole numbers than this are plainly a quantity, unless named otherwise.


def target_kind(asked: str) -> TargetKind:
    """What the reader is to make of the target's cells, given `task.name`."""
    if asked not in ("auto", *TASKS):
        raise UsageError(
            f"there is no task {quoted(asked)}.{nearest(asked, TASKS)}",
            f"The tasks: auto, {listed(TASKS)}",
        )
    return TASKS[asked].target_kind if asked in TASKS else "auto"


def choose_task(source: Source, asked: str) -> tuple[type[Task], str, list[Guess]]:
    """The task, and the reason for it. That is a guess if whole numbers could be either."""
    profile = TargetProfile.of(source)
    task = TASKS.get(asked) or next(task for task in TASKS.values() if task.suits(profile))
    task.check(profile)
    if asked in TASKS:
        return task, "as asked", []
    classes, count = profile.looks_like_classes, len(profile.values)
    either = profile.integers and count > 2 and (classes or count <= MANY_VALUES)
    if profile.columns > 1 or profile.text or not either:
        return task, str(profile), []
    reason = f"{profile}, so they are {'classes' if classes else 'a quantity'}"
    overrule = f"task={'regression' if classes else 'multiclass'}"
    return task, str(profile), [Guess("task.name", task.name, reason, overrule)]
