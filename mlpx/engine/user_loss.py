"""Gives a task the user's own loss function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp

from mlpx.plugins import find_part
from mlpx.tasks import Task


@dataclass(frozen=True)
class OwnLoss:
    """A loss of the user's. It always gets JAX arrays, though scoring has NumPy's."""

    function: Callable[[Any, Any], Any]

    def __call__(self, estimates: Any, targets: Any) -> Any:

        return self.function(jnp.asarray(estimates), jnp.asarray(targets))


def with_loss(task: Task) -> Task:
    """The task, with the user's own loss imported if its settings name one."""
    if task.config.loss is None or task.config.loss in task.losses:
        return task
    return replace(task, own_loss=OwnLoss(find_part("task.loss", task.config.loss, task.losses)))
