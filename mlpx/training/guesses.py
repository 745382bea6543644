"""Makes the guesses about a whole dataset, or reads them from a run that has made them."""

from dataclasses import replace
from typing import NamedTuple

from mlpx.config.guess import GuessRecord, guess_records
from mlpx.config.schema import Config
from mlpx.data.dataset import Dataset
from mlpx.data.guess.outliers import guess_outliers
from mlpx.data.guess.scheme import guess_scheme
from mlpx.data.leakage.overlap import check_overlap
from mlpx.data.split.groups import with_scheme, without_group
from mlpx.errors import UsageError
from mlpx.runs.run import Run
from mlpx.tasks import TASKS, Task
from mlpx.tasks.choice import choose_task
from mlpx.version import __version__


class Guesses(NamedTuple):
    """The guesses that a run's record stores."""

    task_type: type[Task]
    task_reason: str
    records: list[GuessRecord]
    guessed_by: str = __version__

    @classmethod
    def of(cls, run: Run) -> "Guesses":
        data, task_type = run.record["data"], TASKS[run.record["task"]]
        return cls(task_type, data["task_reason"], run.record["guesses"], data["guessed_by"])


def make_guesses(
    dataset: Dataset, config: Config, *, keep_features: bool = False
) -> tuple[Dataset, Guesses]:
    """Choose the task, find outliers in the target, and decide how to hold rows out.

    With `keep_features`, as in fine-tuning, a column that names groups stays a feature.
    """
    if (folds := config.dataset.folds or 0) > dataset.rows.count:
        raise UsageError(
            f"dataset.folds={folds} needs as many rows, and there are {dataset.rows.count:,}."
        )
    check_overlap(dataset)
    task_type, reason, about_task = choose_task(dataset, config.task.asked)
    if task_type.target_type == "numbers":
        dataset, outliers = guess_outliers(dataset, config.dataset.find_slips)
        dataset = dataset.without_outliers(outliers)
    dataset, scheme = guess_scheme(dataset, config.dataset)
    if scheme.group and not config.dataset.group and not keep_features:
        dataset = without_group(dataset, scheme.group)
    if dataset.schema:
        split_by = [name for name in (scheme.group, *scheme.clock) if name]
        dataset = replace(dataset, schema=replace(dataset.schema, split_by=split_by))
    records = guess_records(dataset.guesses + about_task)
    return with_scheme(dataset, scheme), Guesses(task_type, reason, records)
