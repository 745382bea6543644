"""What training tells those who watch it."""

from typing import NamedTuple

from mlpx.runs.folder import Record, RunFolder


class Event(NamedTuple):
    kind: str  # started, epoch or ended
    folder: RunFolder
    record: Record  # As in result.json.
    line: Record | None = None  # An epoch's line of metrics.jsonl.
    notes: tuple[str, ...] = ()
