"""Rankings as text for a terminal, and as JSON and CSV for programs."""

import csv
import io
import textwrap
from collections.abc import Sequence
from typing import Any

from mlpx.comparison.ranking import Ranking
from mlpx.comparison.table import differences_across, score_text, tables
from mlpx.console import aligned, value_text
from mlpx.errors import printable

NOTE_WIDTH = 100


def as_text(rankings: Sequence[Ranking], most: int | None = None) -> list[str]:
    """Format the first `most` candidates of each ranking."""
    lines: list[str] = []
    for table in tables(rankings):
        rows = [["", "run", *table.header]]
        for row in table.rows(most):
            cells = row.place, str(row.candidate.runs[0].path), *row.settings
            rows.append([*cells, *(score_text(*each) for each in row.scores), row.runs])
        lines += ["", table.title, *aligned(rows, 2 + len(table.keys))]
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


def as_json(rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    """List the candidates. Those in one `group` share their data and split, and are in order."""
    _, differences = differences_across(rankings)
    return [
        {
            "path": str(candidate.runs[0].path),
            "runs": len(candidate.scored),
            "planned": candidate.planned,
            "status": candidate.status,
            "group": group,
            "settings": values,
            "validation": candidate.means("validation"),
            "test": candidate.means("test"),
            "spread": candidate.spreads("validation"),
            "test_spread": candidate.spreads("test"),
        }
        for group, ranking in enumerate(rankings)
        for candidate, values in zip(ranking.candidates, differences[group], strict=True)
    ]


def as_csv(rankings: Sequence[Ranking]) -> str:
    def cell(value: Any) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        text = printable(value_text(value))
        formula = text.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{text}" if formula else text  # A spreadsheet would run it.

    rows = [
        {key: cell(entry[key]) for key in ("group", "path", "status", "runs", "planned")}
        | {cell(key): cell(value) for key, value in entry["settings"].items()}
        | {
            f"{part}_{k}": v
            for part in ("validation", "spread", "test", "test_spread")
            for k, v in entry[part].items()
        }
        for entry in as_json(rankings)
    ]
    text, names = io.StringIO(), {key: None for row in rows for key in row}
    writer = csv.DictWriter(text, list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
