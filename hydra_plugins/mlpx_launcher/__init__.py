"""mlpx's Hydra launcher: it keeps a whole batch of trials in this process.

There they share their data and compiled programs. Every Hydra program imports this file at its
start, so it imports nothing from mlpx.
"""

from collections.abc import Callable, Sequence

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class MlpxLauncher(Launcher):
    train_batch: Callable[[], None]

    def __init__(self, **_: object) -> None:
        """mlpx reads the launcher's options itself."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        pass

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        self.train_batch()
        return [JobReturn(overrides=job, status=JobStatus.COMPLETED) for job in job_overrides]
