"""Logs runs to MLflow, which chooses the store. A sweep's trials nest under one parent."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from mlpx.config.settings import Flat, flatten
from mlpx.console import value_text
from mlpx.errors import import_extra, printable
from mlpx.records import Record, RunRecord
from mlpx.runs import files
from mlpx.runs.folder import Folder, RunFolder, SweepFolder
from mlpx.runs.run import Run
from mlpx.tracking.base import Curves, Point, Tracker, final_scores, settings_of

SECONDS_BETWEEN_UPDATES = 5
LONGEST_VALUE = 6000
STATUSES = {"finished": "FINISHED", "interrupted": "KILLED"}  # Any other status is FAILED.
SENT = "mlpx.sent"  # A tag that is set last, and says how the run had ended then.
# By default MLflow sends telemetry, prints links among our results, and retries a dead server for
# minutes.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_ASYNC_LOGGING_THREADPOOL_SIZE": "1",
}


@dataclass
class _Followed:
    id: str
    curves: Curves
    has: set[tuple[str, int]]  # The points that an earlier command logged, by name and step.
    update_due: float = 0


class MLflow(Tracker):
    """Logs curves asynchronously, one batch at a time, so that a dead server leaves no queue."""

    title = "MLflow"

    def __init__(self, sweep: SweepFolder | None) -> None:
        super().__init__(sweep)
        self._runs: dict[RunFolder, _Followed] = {}
        self._sending: Any = None

    @staticmethod
    def library() -> ModuleType:
        os.environ.update(DEFAULTS | {k: os.environ[k] for k in DEFAULTS if k in os.environ})
        return import_extra("mlflow", "mlflow")

    def start(self, folder: RunFolder, record: RunRecord) -> None:
        run = self._open(folder, record, settings_of(record), self._parent if self.sweep else None)
        history = (self._client.get_metric_history(run.info.run_id, n) for n in run.data.metrics)
        has = {(point.key, point.step) for points in history for point in points}
        self._runs[folder] = _Followed(run.info.run_id, Curves(folder, record), has)

    def update(self, folder: RunFolder) -> None:
        if time.monotonic() >= (run := self._runs[folder]).update_due:
            self._send(run, run.curves.new_points())
            run.update_due = time.monotonic() + SECONDS_BETWEEN_UPDATES + len(self._runs)

    def end(self, folder: RunFolder, record: RunRecord) -> None:
        run = self._runs.pop(folder)
        self._send(run, [*run.curves.new_points(), *final_scores(record)])
        self._send(run, [])
        self._client.set_terminated(run.id, STATUSES.get(record["status"], "FAILED"))
        if record["status"] == "finished":
            # The report's modules take long to import, and every run imports this one.
            from mlpx.reports.insights import Insights, insights
            from mlpx.reports.pages import run_page

            # Insights need the data and the model again, which can cost more than a trial's
            # training.
            stored = Run.open(folder)
            more = Insights() if self.sweep else insights(stored, trust_code=True)
            self._log_file(run.id, folder.report.name, run_page(stored, more))
        self._client.set_tag(run.id, SENT, _ending(record))

    def catch_up(self, folder: RunFolder, record: RunRecord) -> None:
        if not (run := self._find(folder)) or run.data.tags.get(SENT) != _ending(record):
            self.start(folder, record)
            self.end(folder, record)

    def end_sweep(self, status: str) -> None:
        from mlpx.comparison.ranking import rank_sweep
        from mlpx.reports.pages import study_page

        assert self.sweep
        run_id, ranking = self._parent.info.run_id, self.sweep.ranking
        self._client.set_terminated(run_id, STATUSES.get(status, "FAILED"))
        page = study_page(str(self.sweep.path), rank_sweep(self.sweep))
        self._log_file(run_id, self.sweep.report.name, page)
        self._log_file(run_id, ranking.name, ranking.read_text("utf-8", "replace"))

    @cached_property
    def _client(self) -> Any:
        return self.library().MlflowClient()

    @cached_property
    def _parent(self) -> Any:
        from filelock import FileLock

        assert self.sweep
        sweep = self.sweep.record()
        varied = {key for trial in sweep["trials"] for key in trial["changes"]}
        varied |= set(sweep["varied"])
        shared = sweep["config"]["choices"] | flatten(sweep["config"])
        shared = {key: value for key, value in shared.items() if key not in varied}
        # Under another launcher, every job looks for the parent, and the first one makes it.
        with FileLock(self.sweep.path / ".mlflow.lock"):
            return self._open(self.sweep, sweep, shared, None)

    def _open(self, folder: Folder[Any], record: Record, settings: Flat, parent: Any) -> Any:
        """Continue the run that this folder was logged to, if the store has it, or make one."""
        client = self._client
        from mlflow.entities import Param, RunTag

        if run := self._find(folder):
            client.update_run(run.info.run_id, status="RUNNING")
        else:
            top = (self.sweep or folder).path
            name = Path(top.absolute().name, folder.path.relative_to(top)).as_posix()
            experiment = parent.info.experiment_id if parent else self._experiment()
            nested = {"mlflow.parentRunId": parent.info.run_id} if parent else {}
            run = client.create_run(experiment, tags=nested, run_name=_text(name))
            files.write_bytes(folder.mlflow_id, f"{run.info.run_id}\n".encode())
        values, known = {key: _text(value) for key, value in settings.items()}, run.data.params
        # MLflow lets no parameter change, so what a resume has changed becomes a tag.
        changed = {f"resumed.{k}": v for k, v in values.items() if known.get(k, v) != v}
        tags = _tags(folder, record, settings.get("tags", ())) | changed
        client.log_batch(
            run.info.run_id,
            params=[Param(key, value) for key, value in values.items() if key not in known],
            tags=[RunTag(key, _text(value)) for key, value in tags.items()],
            synchronous=True,
        )
        return run

    def _find(self, folder: Folder[Any]) -> Any:
        if not folder.mlflow_id.exists():
            return None
        try:
            run = self._client.get_run(folder.mlflow_id.read_text().strip())
        except self.library().MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run.info.lifecycle_stage == "active" else None

    def _experiment(self) -> str:
        if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME")):
            return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")  # MLflow's default experiment.
        found = self._client.get_experiment_by_name(name)
        return found.experiment_id if found else self._client.create_experiment(name)

    def _send(self, run: _Followed, points: Iterable[Point]) -> None:
        """Wait for the previous batch, which raises any error now, and start this one."""
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        metrics = [Metric(_key(point.name), point.value, now, point.step) for point in points]
        metrics = [each for each in metrics if (each.key, each.step) not in run.has]
        if self._sending:
            self._sending.wait()
        self._sending = metrics and self._client.log_batch(run.id, metrics, synchronous=False)

    def _log_file(self, run_id: str, name: str, text: str) -> None:
        self._client.log_text(run_id, text.encode(errors="replace").decode(), name)


def _ending(record: RunRecord) -> str:
    return f"{record['status']} after {record['epochs']} epochs"


def _tags(folder: Folder[Any], record: Record, labels: Iterable[str]) -> Flat:
    tags = {"mlpx.folder": str(folder.path.absolute())}
    tags |= {f"tags.{_key(label)}": label for label in labels}
    git: Any = record.get("git")
    return tags | {f"mlflow.source.git.{key}": value for key, value in (git or {}).items()}


def _key(name: str) -> str:
    """Replace the characters that some stores do not accept."""
    return re.sub(r"[^\w\-/]|^/|/(?=/|$)", "_", name)[:200]


def _text(value: Any) -> str:
    return printable(value_text(value))[:LONGEST_VALUE]
