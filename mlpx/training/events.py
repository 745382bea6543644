"""The events that training emits, for the terminal and the trackers."""

from typing import Literal, NamedTuple

from mlpx.records import GONE_WRONG, LogRecord, RunRecord
from mlpx.runs.folder import RunFolder

EventType = Literal["started", "epoch", "ended"]


class Event(NamedTuple):
    """A run has started, finished an epoch, or ended."""

    type: EventType
    folder: RunFolder
    record: RunRecord  # The content of result.json.
    line: LogRecord | None = None  # The epoch's record in metrics.jsonl.
    notes: tuple[str, ...] = ()

    @property
    def went_wrong(self) -> bool:
        return self.record["status"] in GONE_WRONG


class Refusal(NamedTuple):
    """A sweep's trial that could not start, and so has no record."""

    folder: RunFolder
    error: str

    @property
    def went_wrong(self) -> bool:
        return True
