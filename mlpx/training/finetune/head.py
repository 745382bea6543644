"""Whether an earlier run's last layer, its head, still answers the question that new rows ask."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import TaskConfig
from mlpx.data.dataset import Source
from mlpx.data.rows import Coded, as_coded
from mlpx.errors import listed, quoted
from mlpx.tasks.base import Task
from mlpx.tasks.multiclass import Multiclass
from mlpx.tasks.profile import TargetProfile
from mlpx.tasks.regression import Regression
from mlpx.training.prepare import with_positive

# Classes may be absent by chance if they had under this share, or so few rows were to be expected.
RARE_SHARE, RARE_ROWS = 0.05, 5
# In the earlier targets' standard deviations: how far the mean may move, and by what factor the
# spread may change.
FAR_MEAN, FAR_SPREAD = 3, 10


def why_new_head(earlier: Task, source: Source, chosen: type[Task], asked: str) -> str:
    """Empty if the head may stay. `chosen` is the task that the rows would get by themselves."""
    if source.target_names != earlier.names:
        return f"the target was {listed(map(quoted, earlier.names))}"
    other_task = f"the task was {earlier.name}"
    if asked not in ("auto", earlier.name):
        return other_task
    if isinstance(earlier, Multiclass):
        if _has_its_classes(earlier, source):
            return ""
        if issubclass(chosen, Multiclass):
            return f"the classes were {listed(earlier.classes, 10)}"
    # A month's amounts may be few enough to look like classes. Arrays have no name to go by.
    elif isinstance(earlier, Regression) and source.layout and not TargetProfile.of(source).text:
        return ""
    return "" if chosen is type(earlier) else other_task


def fit_like(earlier: Task, source: Source, train: np.ndarray, config: TaskConfig) -> Task:
    """Fit a task whose estimates mean what the earlier one's do."""
    if isinstance(earlier, Multiclass):
        task = _with_every_class(earlier, source, train, with_positive(config, earlier))
        return replace(task, config=config)
    task = type(earlier).fit(source, train, config)
    if isinstance(task, Regression) and isinstance(earlier, Regression) and _is_near(task, earlier):
        return replace(task, centre=earlier.centre, unit=earlier.unit)
    return task


def why_unlike(earlier: Task, task: Task) -> str:
    """Empty if `fit_like` could give what it was asked for."""
    if task.output != earlier.output:
        return f"the output was {earlier.output}"
    if list(task.value_columns) != list(earlier.value_columns):
        what = "classes" if earlier.record["classes"] else "outputs"
        return f"the {what} were {listed(earlier.value_columns, 10)}"
    if isinstance(task, Regression) and isinstance(earlier, Regression):
        return "" if _is_near(task, earlier) else "the targets were on another scale"
    return ""


def _has_its_classes(earlier: Multiclass, source: Source) -> bool:
    labels = source.rows.targets[0][source.rows.labelled()]
    present = set(as_coded(labels).keys)
    absent = sum(
        n for key, n in zip(earlier.keys, earlier.counts, strict=True) if key not in present
    )
    share = absent / sum(earlier.counts)
    return present <= set(earlier.keys) and (share < RARE_SHARE or share * len(labels) < RARE_ROWS)


def _with_every_class(
    earlier: Multiclass, source: Source, train: np.ndarray, config: TaskConfig
) -> Task:
    """A class that these rows lack counts as having one row."""
    labels = as_coded(source.rows.targets[0][train])
    keys = list(dict.fromkeys([*labels.keys, *earlier.keys]))
    codes = np.append(labels.codes, np.arange(len(labels.keys), len(keys), dtype=np.int32))
    weights = None if source.rows.weights is None else source.rows.weights[train]
    if weights is not None:
        weights = np.pad(weights, (0, len(codes) - len(train)), mode="mean")
    padded = replace(
        source,
        rows=replace(source.rows, targets=[Coded(codes, keys)], weights=weights),
        spellings=dict(zip(earlier.keys, earlier.classes, strict=True)),
    )
    return type(earlier).fit(padded, np.arange(len(codes)), config)


def _is_near(task: Regression, earlier: Regression) -> bool:
    moved = np.abs(np.subtract(task.centre, earlier.centre)) / earlier.unit
    stretched = np.abs(np.log(np.divide(task.unit, earlier.unit)))
    near = (moved < FAR_MEAN).all() and (stretched < np.log(FAR_SPREAD)).all()
    return bool(near) and task.output == earlier.output
