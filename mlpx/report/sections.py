"""A part of a run's page. `pages.SECTIONS` lists the functions that make them."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    """A heading, and under it whichever of the rest are given."""

    title: str
    note: str = ""
    charts: Sequence[tuple[str, str]] = ()  # Titles and data URLs.
    table: Sequence[Sequence[str]] = ()  # The header, then the rows.
