"""One class a task. No JAX: losses take JAX arrays in training, and NumPy arrays in scoring."""

from mlpx.tasks.base import Task
from mlpx.tasks.binary import Binary
from mlpx.tasks.multiclass import Multiclass
from mlpx.tasks.multilabel import Multilabel
from mlpx.tasks.regression import Regression

__all__ = ["TASKS", "Binary", "Multiclass", "Multilabel", "Regression", "Task"]

# `task=auto` takes the first that suits the targets.
TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Binary, Multiclass, Multilabel, Regression)
}
