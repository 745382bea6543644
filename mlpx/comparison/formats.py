"""Rankings as text for a terminal, and as JSON and CSV for programs."""

import csv
import io
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from mlpx.comparison.columns import Column, Score
from mlpx.comparison.measures import COUNTS, PARTS
from mlpx.comparison.ranking import Ranking
from mlpx.comparison.table import differences_across, tables
from mlpx.console import aligned, value_text
from mlpx.errors import printable

NOTE_WIDTH = 100


def as_text(
    rankings: Sequence[Ranking], picked: Sequence[Column] = (), most: int | None = None
) -> list[str]:
    """Format the first `most` candidates of each ranking."""
    lines: list[str] = []
    for table in (each.led_by(rank="", run="run") for each in tables(rankings, picked)):
        rows = table.texts(most)
        words = (n for n, column in enumerate(table.columns, 1) if not column.is_number)
        lines += ["", table.title, *aligned(rows, max(words, default=0))]
        if more := len(table.ranking.candidates) - len(rows) + 1:
            lines.append(f"and {more} more")
        for note in table.notes:
            lines += textwrap.wrap(
                note,
                NOTE_WIDTH,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
    return lines[1:]


def as_json(rankings: Sequence[Ranking], picked: Sequence[Column] = ()) -> list[dict[str, Any]]:
    """List the candidates. Those in one `group` share their data and split, and are in order."""
    _, differences = differences_across(rankings)
    entries = [
        {
            "path": str(candidate.runs[0].path),
            "runs": len(candidate.scored),
            "planned": candidate.planned,
            "status": candidate.status,
            "group": group,
            "settings": candidate.values(ranking.per) | values,
            **{part: candidate.means(part) for part in PARTS},
            "spread": candidate.spreads("validation"),
            "test_spread": candidate.spreads("test"),
            **{name: candidate.score("", name)[0] for name in COUNTS},
        }
        for group, ranking in enumerate(rankings)
        for candidate, values in zip(ranking.candidates, differences[group], strict=True)
    ]
    laid_out = tables(rankings, picked) if picked else []
    rows = (_labelled(table.columns, row) for table in laid_out for row in table.values())
    for entry, row in zip(entries, rows, strict=False):
        entry["columns"] = dict(row)
    return entries


def _labelled(columns: Sequence[Column], row: list[Any]) -> Iterator[tuple[str, Any]]:
    for column, value in zip(columns, row, strict=True):
        yield column.label, value.mean if isinstance(value, Score) else value
        if isinstance(value, Score):
            yield f"{column.label} spread", value.spread


def as_csv(rankings: Sequence[Ranking], picked: Sequence[Column] = ()) -> str:
    def cell(value: Any) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        text = printable(value_text(value))
        formula = text.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{text}" if formula else text  # A spreadsheet would run it.

    def fields(entry: dict[str, Any]) -> dict[str, Any]:
        if picked:
            return ({"group": entry["group"]} if len(rankings) > 1 else {}) | entry["columns"]
        parts = "validation", "spread", "test", "test_spread"
        scores = {f"{part}_{name}": v for part in parts for name, v in entry[part].items()}
        about = {key: entry[key] for key in ("group", "path", "status", "runs", "planned")}
        return about | entry["settings"] | scores

    rows = [
        {cell(key): cell(value) for key, value in fields(entry).items()}
        for entry in as_json(rankings, picked)
    ]
    text, names = io.StringIO(), {key: None for row in rows for key in row}
    writer = csv.DictWriter(text, list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
