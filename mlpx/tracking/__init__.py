"""What is noted about runs beyond their training: the git commit, and copies in other tools."""

import threading
from collections.abc import Callable
from pathlib import Path

from mlpx.config.schema import Config
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.runs.records import GitRecord, RunRecord
from mlpx.tracking.base import Tracker
from mlpx.tracking.mlflow import MLflow
from mlpx.tracking.tensorboard import TensorBoard
from mlpx.training.git import after_resume, git_state

# By the setting under `trainer` that turns each on.
TRACKERS: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "mlflow": MLflow}


def check_trackers(config: Config) -> None:
    """Refuse a tracker whose extra is not installed."""
    for name, tracker in TRACKERS.items():
        if getattr(config.trainer, name):
            tracker.library()


class Tracking:
    """Serves one run, or all the trials of a sweep, from any thread. It never fails a run."""

    def __init__(self, sweep: SweepFolder | None = None) -> None:
        self._sweep = sweep
        self._lock = threading.Lock()
        self._git: list[GitRecord | None] = []  # Empty until git has been asked.
        self._trackers: dict[str, Tracker] = {}
        self._following: dict[Path, list[Tracker]] = {}

    def git(self, folder: RunFolder) -> GitRecord | None:
        """For the record of a run that is about to start, or to resume."""
        with self._lock:
            [now] = self._git = self._git or [git_state()]
        return after_resume(folder.record().get("git"), now) if folder.exists() else now

    def start(self, folder: RunFolder, record: RunRecord) -> None:
        """Call this once the folder's files of lines are cut back to the checkpoint."""
        self._following[folder.path] = self._trackers_of(record)
        self._tell(folder, lambda tracker: tracker.start(folder, record))

    def update(self, folder: RunFolder) -> None:
        """The folder has new lines."""
        self._tell(folder, lambda tracker: tracker.update(folder))

    def end(self, folder: RunFolder, record: RunRecord) -> None:
        self._tell(folder, lambda tracker: tracker.end(folder, record))
        self._following.pop(folder.path, None)

    def catch_up(self, folder: RunFolder) -> None:
        """Send what the trackers lack of a run that has ended. Its folder must be locked."""
        for tracker in self._trackers_of(record := folder.record()):
            tracker.guarded(lambda each: each.catch_up(folder, record))

    def end_sweep(self, status: str) -> None:
        """The sweep has been ranked. Its trials may have trained in other processes."""
        assert self._sweep
        sweep = self._sweep.record()
        for name, kind in TRACKERS.items():
            changes = (trial["changes"] for trial in sweep["trials"])
            if sweep["config"]["trainer"].get(name) or any(f"trainer.{name}" in c for c in changes):
                tracker = self._trackers.setdefault(name, kind(self._sweep))
                tracker.guarded(lambda each: each.end_sweep(status))

    def _trackers_of(self, record: RunRecord) -> list[Tracker]:
        names = [name for name in TRACKERS if record["config"]["trainer"][name]]
        with self._lock:
            return [self._trackers.setdefault(name, TRACKERS[name](self._sweep)) for name in names]

    def _tell(self, folder: RunFolder, news: Callable[[Tracker], None]) -> None:
        for tracker in self._following.get(folder.path, ()):
            tracker.guarded(news)
