"""Gives a task the user's own loss function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp

from mlpx.plugins import find_part
from mlpx.tasks import Task


@dataclass(frozen=True)
class UserLoss:
    """Wraps a user's loss, so that it gets JAX arrays even when scoring passes NumPy's."""

    function: Callable[[Any, Any], Any]

    def __call__(self, outputs: Any, targets: Any) -> Any:

        return self.function(jnp.asarray(outputs), jnp.asarray(targets))


def with_loss(task: Task) -> Task:
    """Return the task with the user's loss imported, if its settings name one."""
    if task.config.loss is None or task.config.loss in task.losses:
        return task
    return replace(task, user_loss=UserLoss(find_part("task.loss", task.config.loss, task.losses)))
