"""Chooses the task for a source's targets."""

from mlpx.data.rows import Source, TargetKind
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import TASKS, Task
from mlpx.tasks.profile import TargetProfile


def target_kind(asked: str) -> TargetKind:
    """What the reader is to make of the target's cells, given `task.name`."""
    if asked not in ("auto", *TASKS):
        raise UsageError(
            f"there is no task {quoted(asked)}.{nearest(asked, TASKS)}",
            f"The tasks: auto, {listed(TASKS)}",
        )
    return TASKS[asked].target_kind if asked in TASKS else "auto"


def choose_task(source: Source, asked: str) -> tuple[type[Task], str]:
    """The task, and the reason for it."""
    profile = TargetProfile.of(source)
    if asked == "auto":
        task, reason = next(task for task in TASKS.values() if task.suits(profile)), str(profile)
    else:
        task, reason = TASKS[asked], "as asked"
    task.check(profile)
    return task, reason
