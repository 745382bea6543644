"""Decides whether fine-tuning can keep the earlier run's output layer, its head."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Dataset
from mlpx.data.rows import Coded, as_coded
from mlpx.errors import listed, quoted
from mlpx.tasks.base import Task
from mlpx.tasks.multiclass import Multiclass
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression
from mlpx.training.prepare import with_positive

# A class may be absent by chance if its share was below this, or fewer rows were expected.
RARE_SHARE, RARE_ROWS = 0.05, 5
# The most that a target's mean may move, in standard deviations, and the largest factor by which
# its standard deviation may change.
FAR_MEAN, FAR_SPREAD = 3, 10


def why_new_head(earlier: Task, dataset: Dataset, chosen: type[Task], asked: str) -> str:
    """Return why a new head is needed, or "". `chosen` is the task that these rows would get."""
    if dataset.target_names != earlier.names:
        return f"the target was {listed(map(quoted, earlier.names))}"
    other_task = f"the task was {earlier.name}"
    if asked not in ("auto", earlier.name):
        return other_task
    if isinstance(earlier, Multiclass):
        if _has_its_classes(earlier, dataset):
            return ""
        if issubclass(chosen, Multiclass):
            return f"the classes were {listed(earlier.classes, 10)}"
    # A small file's amounts may look like classes. Arrays have no column name to rule that out.
    elif isinstance(earlier, Regression) and dataset.schema and not TargetProfile.of(dataset).text:
        return ""
    return "" if chosen is type(earlier) else other_task


def fit_like(earlier: Task, dataset: Dataset, train: np.ndarray, config: TaskConfig) -> Task:
    """Fit a task whose outputs have the same meaning as the earlier task's."""
    if isinstance(earlier, Multiclass):
        task = _with_every_class(earlier, dataset, train, with_positive(config, earlier))
        return replace(task, config=config)
    task = type(earlier).fit(dataset, train, config)
    if isinstance(task, Regression) and isinstance(earlier, Regression) and _is_near(task, earlier):
        return replace(task, centre=earlier.centre, unit=earlier.unit)
    return task


def why_different(earlier: Task, task: Task) -> str:
    """Return how the task from `fit_like` still differs from the earlier one, or ""."""
    if task.output != earlier.output:
        return f"the output was {earlier.output}"
    if list(task.value_columns) != list(earlier.value_columns):
        what = "classes" if earlier.record["classes"] else "outputs"
        return f"the {what} were {listed(earlier.value_columns, 10)}"
    if isinstance(task, Regression) and isinstance(earlier, Regression):
        return "" if _is_near(task, earlier) else "the targets were on another scale"
    return ""


def _has_its_classes(earlier: Multiclass, dataset: Dataset) -> bool:
    labels = dataset.rows.targets[0][dataset.rows.labelled()]
    present = set(as_coded(labels).keys)
    absent = sum(
        n for key, n in zip(earlier.keys, earlier.counts, strict=True) if key not in present
    )
    share = absent / sum(earlier.counts)
    return present <= set(earlier.keys) and (share < RARE_SHARE or share * len(labels) < RARE_ROWS)


def _with_every_class(
    earlier: Multiclass, dataset: Dataset, train: np.ndarray, config: TaskConfig
) -> Task:
    """Fit a task with all the earlier classes. A class that these rows lack counts as one row."""
    labels = as_coded(dataset.rows.targets[0][train])
    keys = list(dict.fromkeys([*labels.keys, *earlier.keys]))
    codes = np.append(labels.codes, np.arange(len(labels.keys), len(keys), dtype=np.int32))
    weights = None if dataset.rows.weights is None else dataset.rows.weights[train]
    if weights is not None:
        weights = np.pad(weights, (0, len(codes) - len(train)), mode="mean")
    padded = replace(
        dataset,
        rows=replace(dataset.rows, targets=[Coded(codes, keys)], weights=weights),
        spellings=dict(zip(earlier.keys, earlier.classes, strict=True)),
    )
    return type(earlier).fit(padded, np.arange(len(codes)), config)


def _is_near(task: Regression, earlier: Regression) -> bool:
    moved = np.abs(np.subtract(task.centre, earlier.centre)) / earlier.unit
    stretched = np.abs(np.log(np.divide(task.unit, earlier.unit)))
    near = (moved < FAR_MEAN).all() and (stretched < np.log(FAR_SPREAD)).all()
    return bool(near) and task.output == earlier.output
