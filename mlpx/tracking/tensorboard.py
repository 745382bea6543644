"""Writes TensorBoard's events into each run's folder."""

import struct
import time
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from mlpx.console import value_text
from mlpx.errors import import_extra, printable
from mlpx.records import RunRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder, SweepFolder
from mlpx.tracking.base import Curves, Point, Tracker, final_scores, settings_of


class TensorBoard(Tracker):
    """Opens a run's event file only to append to it.

    A SummaryWriter holds a file, a pipe and two threads, which is too much for each of many trials.
    """

    title = "TensorBoard"

    def __init__(self, sweep: SweepFolder | None) -> None:
        super().__init__(sweep)
        self._runs: dict[RunFolder, tuple[Path, Curves]] = {}

    @staticmethod
    def library() -> ModuleType:
        return import_extra("tensorboardX", "tensorboard")

    def start(self, folder: RunFolder, record: RunRecord) -> None:
        from tensorboardX.proto.event_pb2 import SessionLog
        from tensorboardX.summary import hparams

        seconds, rest = divmod(time.time_ns(), 10**9)
        file = folder.tensorboard / f"events.out.tfevents.{seconds}.{rest:09}.mlpx"
        self._runs[folder] = file, Curves(folder, record)
        settings = {
            key: value if isinstance(value, int | float) else printable(value_text(value))
            for key, value in settings_of(record).items()
        }
        # A start at step 0 makes TensorBoard drop what earlier files hold. After a resume, the
        # curves are written again from the beginning, without the epochs that were lost.
        start = {"session_log": SessionLog(status=SessionLog.START), "step": 0}
        _, session, _ = hparams(settings, {})
        _append(file, [{"file_version": "brain.Event:2"}, start, {"summary": session}])
        self.update(folder)

    def update(self, folder: RunFolder) -> None:
        file, curves = self._runs[folder]
        _append(file, map(_scalar, curves.new_points()))

    def end(self, folder: RunFolder, record: RunRecord) -> None:
        file, curves = self._runs.pop(folder)
        _append(file, map(_scalar, [*curves.new_points(), *final_scores(record)]))


def _scalar(point: Point) -> dict[str, Any]:
    value = {"tag": point.name, "simple_value": point.value}
    return {"summary": {"value": [value]}, "step": point.step}


def _append(path: Path, events: Iterable[dict[str, Any]]) -> None:
    """Append events as TFRecords: a length and then the content, each followed by its checksum."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    with files.writing(path):
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            for fields in events:
                content = Event(wall_time=time.time(), **fields).SerializeToString()
                for part in (struct.pack("<Q", len(content)), content):
                    file.write(part + struct.pack("<I", masked_crc32c(part)))
