"""A part of a run's page. `pages.SECTIONS` lists the functions that make them."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    """A heading, with an optional note, charts and table."""

    title: str
    note: str = ""
    charts: Sequence[tuple[str, str]] = ()  # Titles and data URLs.
    table: Sequence[Sequence[str]] = ()  # The header, then the rows.
