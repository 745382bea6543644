"""The types of warning, and the collector that gathers them while a command works."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from mlpx.errors import counted


@dataclass(unsafe_hash=True)
class MlpxWarning(UserWarning):
    """Something that a user should know, and that does not stop the command."""

    text: str


class ReadingWarning(MlpxWarning):
    """A file was read in a way that its author may not have meant."""


class ShiftWarning(MlpxWarning):
    """Rows are unlike those that the model was trained on."""


class UnseenLabelWarning(MlpxWarning):
    """A label is not among the training classes."""


class ScoreWarning(MlpxWarning):
    """A model or its scores deserve less trust than they seem to."""


class Warnings:
    """Collects warnings. Inside `with Warnings() as found:`, it receives those of `add_warning`.

    Only the innermost collector of a thread receives a warning, so one that is never read silences
    its block.
    """

    def __init__(self, counts: dict[MlpxWarning, int] | None = None) -> None:
        self.counts = counts or {}  # The number of rows that each warning affects, or 0.

    def __enter__(self) -> "Warnings":
        self._token = _active.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.reset(self._token)

    def add(self, warning: MlpxWarning, rows: int | None = None) -> None:
        """Add a warning. With `rows`, `messages` ends its text with the total of rows."""
        if rows != 0:
            self.counts[warning] = self.counts.get(warning, 0) + int(rows or 0)

    def messages(self, noun: str = "row") -> list[MlpxWarning]:
        return [
            type(warning)(f"{warning} in {counted(rows, noun)}.") if rows else warning
            for warning, rows in self.counts.items()
        ]


_active: ContextVar[Warnings | None] = ContextVar("warnings", default=None)


def add_warning(warning: MlpxWarning, rows: int | None = None) -> None:
    if collector := _active.get():
        collector.add(warning, rows)


def add_warnings(warnings: Iterable[MlpxWarning]) -> None:
    for warning in warnings:
        add_warning(warning)
