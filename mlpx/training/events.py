"""What training tells those who watch it."""

from typing import Literal, NamedTuple

from mlpx.runs.folder import RunFolder
from mlpx.runs.records import GONE_WRONG, Line, RunRecord

Kind = Literal["started", "epoch", "ended"]


class Event(NamedTuple):
    """A run has started, finished an epoch, or ended."""

    kind: Kind
    folder: RunFolder
    record: RunRecord  # As in result.json.
    line: Line | None = None  # An epoch's line of metrics.jsonl.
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
