"""mlpx's Hydra launcher: it keeps a whole batch of trials in this process.

There they share their data and compiled programs. Every Hydra program imports this file at its
start, so it imports nothing from mlpx.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class MlpxLauncher(Launcher):
    work: Callable[[Path, Sequence[int]], None]

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.folder = Path(config.hydra.sweep.dir)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        jobs = [dict(override.split("=", 1) for override in job) for job in job_overrides]
        self.work(self.folder, [int(job["hydra.sweep.subdir"]) for job in jobs])
        return [JobReturn(overrides=job, status=JobStatus.COMPLETED) for job in job_overrides]
