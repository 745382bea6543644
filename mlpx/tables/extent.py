"""Where the rows of data lie in a file, as stored with a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Extent:
    """Where the rows of data lie in one of a run's own files. Lines count from 1."""

    names: list[str]
    header: bool
    separator: str | None
    first_line: int
    left_out: list[int]  # The lines of units, notes and totals.
