"""Follows the events of runs, and passes them on to the trackers that their settings turn on."""

import operator
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

from mlpx.config.schema import Config
from mlpx.errors import MlpxError
from mlpx.host import LIBRARY, Host
from mlpx.records import RunRecord
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.tracking.base import Tracker
from mlpx.tracking.mlflow import MLflow
from mlpx.tracking.tensorboard import TensorBoard
from mlpx.training.cache import DataCache
from mlpx.training.events import Event
from mlpx.training.hosts import is_follower
from mlpx.training.train import train

# Keyed by the `trainer` setting that turns each on.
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

        self._trackers: dict[str, Tracker] = {}

    def follow(self, events: Generator[Event, None, None]) -> Iterator[Event]:
        """Yield the same events. The trackers see each while its run's folder is still locked."""
        running: dict[RunFolder, list[Tracker]] = {}
        try:
            for event in events:
                folder, record = event.folder, event.record
                if event.type == "started":
                    running[folder] = self._trackers_of(record)
                    _call(running[folder], "start", folder, record)
                elif event.type == "epoch":
                    _call(running[folder], "update", folder)
                else:
                    _call(running.pop(folder, []), "end", folder, record)
                yield event
        except BaseException:
            events.close()  # This marks its runs as interrupted.
            for folder, trackers in running.items():
                with suppress(MlpxError):
                    _call(trackers, "end", folder, folder.record())
            raise

    def catch_up(self, folder: RunFolder) -> None:
        """Send what MLflow lacks of a run that has ended."""
        if (record := folder.record())["config"]["trainer"]["mlflow"]:
            with folder.locked():
                _call(self._trackers_of(record), "catch_up", folder, record)

    def end_sweep(self, status: str) -> None:
        """Tell the trackers that the sweep is ranked, wherever its trials ran."""
        assert self._sweep
        sweep = self._sweep.record()
        for name, tracker_class in TRACKERS.items():
            changes = (trial["changes"] for trial in sweep["trials"])
            if sweep["config"]["trainer"].get(name) or any(f"trainer.{name}" in c for c in changes):
                tracker = self._trackers.setdefault(name, tracker_class(self._sweep))
                tracker.guarded(lambda each: each.end_sweep(status))

    def _trackers_of(self, record: RunRecord) -> list[Tracker]:
        names = [name for name in TRACKERS if record["config"]["trainer"][name]]
        with self._lock:
            return [self._trackers.setdefault(name, TRACKERS[name](self._sweep)) for name in names]


def tracked_training(
    config: Config, folder: RunFolder, cache: DataCache, host: Host = LIBRARY, resume: bool = False
) -> Iterator[Event]:
    """Call `train`, with the run's trackers following its events."""
    check_trackers(config)
    events = train(config, folder, cache, host, resume)
    return events if is_follower() else Tracking().follow(events)


def _call(trackers: list[Tracker], method: str, *arguments: Any) -> None:
    for tracker in trackers:
        tracker.guarded(operator.methodcaller(method, *arguments))
