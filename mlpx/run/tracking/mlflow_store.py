"""The calls to MLflow's store, each with a time limit. MLflow itself chooses the store."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

from mlpx.config.settings import Flat
from mlpx.errors import import_extra, printable
from mlpx.report.values import value_text
from mlpx.run.tracking.background import Background
from mlpx.run.tracking.base import Point
from mlpx.storage import files
from mlpx.storage.folder import Folder
from mlpx.storage.records import Record

OPENING_SECONDS = 120  # A new database makes its tables. A server is not called yet.
BATCH_POINTS = 1000
LONGEST_VALUE = 6000
ID_FILE = ".mlflow"  # Holds the id of the MLflow run that a folder is logged to.
STATUSES = {"finished": "FINISHED", "interrupted": "KILLED"}  # Any other has FAILED.


def import_mlflow() -> ModuleType:
    # Left to itself, MLflow reports its use to its makers, and prints links among our results.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    return import_extra("mlflow", "mlflow")


class StoredRun(NamedTuple):
    """One of MLflow's runs."""

    id: str
    experiment: str
    has: dict[str, int]  # For each curve, the last step that an earlier command logged.


class Store:
    """Used from the background's thread only."""

    def __init__(self, background: Background, patience: float) -> None:
        self._background, self._patience = background, patience

    @contextmanager
    def opening(self, lock: AbstractContextManager[Any]) -> Iterator[None]:
        """Hold a lock that another process may have while it opens the store."""
        with ExitStack() as stack:
            with self._background.within(OPENING_SECONDS):
                stack.enter_context(lock)
            yield

    def open_run(
        self,
        folder: Folder[Any],
        name: str,
        record: Record,
        settings: Flat,
        parent: StoredRun | None = None,
    ) -> StoredRun:
        """Continue the run that this folder was logged to, if the store has it, or make one."""
        from mlflow.entities import Param, RunTag

        file = folder.path / ID_FILE
        run = self._find(file.read_text().strip()) if file.exists() else None
        if run:
            self._call("update_run", run.info.run_id, status="RUNNING")
        else:
            experiment = parent.experiment if parent else self._experiment()
            nested = {"mlflow.parentRunId": parent.id} if parent else {}
            run = self._call("create_run", experiment, tags=nested, run_name=_text(name))
            files.write_bytes(file, f"{run.info.run_id}\n".encode())
        values, known = {key: _text(value) for key, value in settings.items()}, run.data.params
        # MLflow lets no parameter change, so what a resume has changed becomes a tag.
        changed = {f"resumed.{k}": v for k, v in values.items() if known.get(k, v) != v}
        tags = _tags(folder, record, settings.get("tags", ())) | changed
        self._call(
            "log_batch",
            run.info.run_id,
            params=[Param(key, value) for key, value in values.items() if key not in known],
            tags=[RunTag(key, _text(value)) for key, value in tags.items()],
        )
        has = {name: self._last_step(run.info.run_id, name) for name in run.data.metrics}
        return StoredRun(run.info.run_id, run.info.experiment_id, has)

    def log_curves(self, run: StoredRun, points: Iterable[Point]) -> None:
        self.log_points(run, (p for p in points if p.step > run.has.get(_key(p.name), -1)))

    def log_points(self, run: StoredRun, points: Iterable[Point]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        metrics = (Metric(_key(point.name), point.value, now, point.step) for point in points)
        while batch := list(islice(metrics, BATCH_POINTS)):
            self._call("log_batch", run.id, metrics=batch)

    def log_file(self, run: StoredRun, name: str, text: str) -> None:
        self._call("log_text", run.id, text.encode(errors="replace").decode(), name)

    def end_run(self, run: StoredRun, status: str) -> None:
        self._call("set_terminated", run.id, STATUSES.get(status, "FAILED"))

    @cached_property
    def _client(self) -> Any:
        with self._background.within(OPENING_SECONDS):
            return import_mlflow().MlflowClient()

    def _call(self, method: str, *arguments: Any, **named: Any) -> Any:
        call = getattr(self._client, method)
        with self._background.within(self._patience):
            return call(*arguments, **named)

    def _find(self, run_id: str) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            run = self._call("get_run", run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run.info.lifecycle_stage == "active" else None

    def _last_step(self, run_id: str, name: str) -> int:
        return max(each.step for each in self._call("get_metric_history", run_id, name))

    def _experiment(self) -> str:
        if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME")):
            return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")  # MLflow's default experiment.
        found = self._call("get_experiment_by_name", name)
        return found.experiment_id if found else self._call("create_experiment", name)


def _tags(folder: Folder[Any], record: Record, labels: Iterable[str]) -> Flat:
    tags = {"mlpx.folder": str(folder.path.absolute())}
    tags |= {f"tags.{_key(label)}": label for label in labels}
    git: Any = record.get("git")
    return tags | {f"mlflow.source.git.{key}": value for key, value in (git or {}).items()}


def _key(name: str) -> str:
    """With only the characters that every store takes."""
    return re.sub(r"[^\w\-/]|^/|/(?=/|$)", "_", name)[:200]


def _text(value: Any) -> str:
    return printable(value_text(value))[:LONGEST_VALUE]
