"""Gives a task the user's own loss and metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp

from mlpx.data.rows import scaled_pixels
from mlpx.plugins import find_part, metric_name
from mlpx.tasks import Task

SCORING_CODE = ("task.loss", "task.metrics")


@dataclass(frozen=True)
class UserLoss:
    """Wraps a user's loss or metric, so that it gets JAX arrays in scoring too."""

    function: Callable[[Any, Any], Any]

    def __call__(self, outputs: Any, targets: Any) -> Any:
        return self.function(jnp.asarray(outputs), scaled_pixels(jnp.asarray(targets)))


def with_loss(task: Task) -> Task:
    """Return the task with the user's loss and metrics imported, if its settings name any."""
    if names := task.config.metrics:
        metrics = {metric_name(n): UserLoss(find_part("task.metrics", n, {})) for n in names}
        task = replace(task, user_metrics=metrics)
    if task.config.loss is None or task.config.loss in task.losses:
        return task
    return replace(task, user_loss=UserLoss(find_part("task.loss", task.config.loss, task.losses)))
