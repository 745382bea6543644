"""The files that grow as a run goes on: its metrics, its log and its TensorBoard events."""

from typing import Any

from mlpx.errors import import_extra
from mlpx.report.summary import epoch_line
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Line


class Journal:
    def __init__(self, folder: RunFolder, tensorboard: bool) -> None:
        self._folder, self._tensorboard = folder, tensorboard
        self._events: Any = None

    def open(self, epochs_done: int, *lines: str) -> None:
        """Forget the epochs after the checkpoint, which will be trained again."""
        self._folder.keep_epochs(epochs_done)
        self.log(*lines)
        if self._tensorboard:
            writer = import_extra("tensorboardX", "tensorboard").SummaryWriter
            self._events = writer(str(self._folder.tensorboard), purge_step=epochs_done + 1)

    def add_epoch(self, line: Line, epochs: int) -> None:
        self._folder.add_epoch(line)
        self.log(epoch_line(line, epochs))
        for name, value in line.items():
            if self._events and name != "epoch" and value is not None:
                self._events.add_scalar(name, value, line["epoch"])

    def log(self, *lines: str) -> None:
        files.append_line(self._folder.log, "\n".join(lines))

    def close(self) -> None:
        if self._events:
            self._events.close()
