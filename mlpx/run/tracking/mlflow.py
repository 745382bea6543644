"""Logs runs to MLflow, from a thread of its own. A sweep's trials nest under one parent."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType

from mlpx.config.settings import flatten
from mlpx.report.held_out import Insights
from mlpx.run.tracking.background import Background
from mlpx.run.tracking.base import Curves, Tracker, final_scores, settings_of
from mlpx.run.tracking.mlflow_store import Store, StoredRun, import_mlflow
from mlpx.storage.folder import RunFolder, SweepFolder
from mlpx.storage.records import RunRecord

SECONDS_BETWEEN_UPDATES = 5
PATIENCE_SECONDS = 10  # For one call to the store.


@dataclass
class _Followed:
    run: StoredRun
    curves: Curves


class MLflow(Tracker):
    """The public methods are called by the threads that train, and only queue the others."""

    title = "MLflow"

    def __init__(self, sweep: SweepFolder | None) -> None:
        super().__init__(sweep)
        self._background = Background()
        self._store = Store(self._background, PATIENCE_SECONDS)
        self._runs: dict[RunFolder, _Followed] = {}
        self._update_due = 0.0

    @staticmethod
    def library() -> ModuleType:
        return import_mlflow()

    def start(self, folder: RunFolder, record: RunRecord) -> None:
        record = copy.deepcopy(record)
        self._queue(lambda: self._start(folder, record))

    def update(self, folder: RunFolder) -> None:
        self._check_for_hang()
        if time.monotonic() >= self._update_due:
            self._update_due = float("inf")  # Until this one is done, so that none pile up.
            self._queue(self._update_all)

    def end(self, folder: RunFolder, record: RunRecord) -> None:
        self._queue(lambda: self._end(folder))

    def end_sweep(self, status: str) -> None:
        self.library()
        self._queue(lambda: self._end_sweep(status))

    def wait(self) -> None:
        self._background.wait()
        self._check_for_hang()

    def _queue(self, job: Callable[[], None]) -> None:
        self._background.add(lambda: self.guarded(lambda _: job()))

    def _check_for_hang(self) -> None:
        if self._background.hangs:
            self.give_up("its store does not answer. Check MLFLOW_TRACKING_URI")

    @cached_property
    def _parent(self) -> StoredRun:
        from filelock import FileLock

        assert self.sweep
        sweep = self.sweep.record()
        varied = {key for trial in sweep["trials"] for key in trial["changes"]}
        varied |= set(sweep["varied"])
        shared = sweep["config"]["choices"] | flatten(sweep["config"])
        shared = {key: value for key, value in shared.items() if key not in varied}
        # Under another launcher, every job looks for the parent, and the first one makes it.
        with self._store.opening(FileLock(self.sweep.path / ".mlflow.lock")):
            return self._store.open_run(self.sweep, self._name(self.sweep.path), sweep, shared)

    def _name(self, path: Path) -> str:
        """The folder's name, and for a trial its sweep's before that."""
        top = self.sweep.path if self.sweep else path
        return Path(top.absolute().name, path.relative_to(top)).as_posix()

    def _start(self, folder: RunFolder, record: RunRecord) -> None:
        parent = self._parent if self.sweep else None
        run = self._store.open_run(
            folder, self._name(folder.path), record, settings_of(record), parent
        )
        self._runs[folder] = _Followed(run, Curves(folder))

    def _update_all(self) -> None:
        for each in self._runs.values():
            self._store.log_curves(each.run, each.curves.new_points())
        self._update_due = time.monotonic() + SECONDS_BETWEEN_UPDATES

    def _end(self, folder: RunFolder) -> None:
        followed, record = self._runs.pop(folder), folder.record()
        self._store.log_curves(followed.run, followed.curves.new_points())
        self._store.log_points(followed.run, final_scores(record))
        self._store.end_run(followed.run, record["status"])
        if record["status"] == "finished":
            self._store.log_file(followed.run, folder.report.name, self._page(folder))

    def _page(self, folder: RunFolder) -> str:
        from mlpx.inference.insights import insights
        from mlpx.report.pages import run_page

        # What needs the data and the model again can cost more than a trial's training did.
        return run_page(folder, Insights() if self.sweep else insights(folder, trust_code=True))

    def _end_sweep(self, status: str) -> None:
        from mlpx.report.pages import sweep_page

        assert self.sweep
        self._store.end_run(self._parent, status)
        self._store.log_file(self._parent, self.sweep.report.name, sweep_page(self.sweep))
        ranking = self.sweep.ranking
        self._store.log_file(self._parent, ranking.name, ranking.read_text("utf-8", "replace"))
