"""Where each epoch's figures go as a run trains: one class a destination."""

from mlpx.config.schema import Config
from mlpx.errors import import_extra
from mlpx.report.summary import epoch_line
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import Line, RunRecord


class Tracker:
    """Writes metrics.jsonl and train.log, which every run has."""

    def __init__(self, folder: RunFolder, record: RunRecord) -> None:
        """Forget the epochs after the checkpoint, which will be trained again."""
        self.folder, self.epochs = folder, record["plan"]["epochs"]
        folder.keep_epochs(record["epochs"])

    @staticmethod
    def is_wanted(config: Config) -> bool:
        return True

    def add_epoch(self, line: Line) -> None:
        self.folder.add_epoch(line)
        self.folder.add_to_log(epoch_line(line, self.epochs))

    def close(self) -> None:
        pass


class TensorBoard(Tracker):
    """Writes TensorBoard's events into the run's folder."""

    def __init__(self, folder: RunFolder, record: RunRecord) -> None:
        writer = import_extra("tensorboardX", "tensorboard").SummaryWriter
        self._events = writer(str(folder.tensorboard), purge_step=record["epochs"] + 1)

    @staticmethod
    def is_wanted(config: Config) -> bool:
        return config.trainer.tensorboard

    def add_epoch(self, line: Line) -> None:
        for name, value in line.items():
            if name != "epoch" and value is not None:
                self._events.add_scalar(name, value, line["epoch"])

    def close(self) -> None:
        self._events.close()


TRACKERS = (Tracker, TensorBoard)
