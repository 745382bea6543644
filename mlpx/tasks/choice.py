"""Chooses the task for a dataset's targets."""

from mlpx.config.guess import Guess
from mlpx.data.dataset import Dataset
from mlpx.data.rows import TargetType
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import TASKS, Task
from mlpx.tasks.profile import TargetProfile

# With more distinct whole numbers than this, regression is not reported as a guess.
MANY_VALUES = 100


def target_type(asked: str) -> TargetType:
    """Return how the target's cells must be read for this `task.name`."""
    if asked not in ("auto", *TASKS):
        raise UsageError(
            f"there is no task {quoted(asked)}.{nearest(asked, TASKS)}",
            f"The tasks: auto, {listed(TASKS)}",
        )
    return TASKS[asked].target_type if asked in TASKS else "auto"


def choose_task(dataset: Dataset, asked: str) -> tuple[type[Task], str, list[Guess]]:
    """Return the task, the reason for it, and a guess if whole numbers could be classes or not."""
    if not dataset.rows.targets:
        return TASKS[asked], "as asked", []
    profile = TargetProfile.of(dataset)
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
