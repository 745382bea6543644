"""Chooses the task for a source's targets."""

from mlpx.config.guess import Guess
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


def choose_task(source: Source, asked: str) -> tuple[type[Task], str, list[Guess]]:
    """The task, and the reason for it. That is a guess if whole numbers could be either."""
    profile = TargetProfile.of(source)
    task = TASKS.get(asked) or next(task for task in TASKS.values() if task.suits(profile))
    task.check(profile)
    if asked in TASKS:
        return task, "as asked", []
    if profile.columns > 1 or profile.text or not profile.integers or len(profile.values) == 2:
        return task, str(profile), []
    classes = profile.looks_like_classes
    reason = f"{profile}, so they are {'classes' if classes else 'a quantity'}"
    overrule = f"task={'regression' if classes else 'multiclass'}"
    return task, str(profile), [Guess("task.name", task.name, reason, overrule)]
