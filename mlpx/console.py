"""Text for the terminal: results, notes, numbers, tables, and commands that users can copy."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlpx.errors import printable


def print_result(*lines: str) -> None:
    """Print results to stdout."""
    print("".join(printable(line) + "\n" for line in lines), end="", flush=True)


def print_json(content: Any) -> None:
    print(json.dumps(content), flush=True)


def print_note(*lines: str) -> None:
    """Print progress and notes to stderr."""
    print("".join(printable(line) + "\n" for line in lines), end="", file=sys.stderr, flush=True)


def warn(warnings: Iterable[object]) -> None:
    print_note(*(f"warning: {warning}" for warning in warnings))


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if 1e4 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.01 <= abs(value) < 10 or value == 0 else f"{value:.4g}"


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Format a table. The first `left` columns are aligned left, and the others right."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(position: int, cell: str) -> str:
        space = " " * (widths[position] - cell_len(cell))
        return cell + space if position < left else space + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]


def for_shell(word: str) -> str:
    """Quote a word for the shell. On Windows prefer double quotes, as cmd has no single ones."""
    if sys.platform == "win32" and not re.search(r"""["$%!`]|\\$""", word):
        return word if re.fullmatch(r"[\w.:/\\=-]+", word) else f'"{word}"'
    return shlex.quote(word)


def typed(path: Path | str) -> str:
    """Quote a path for a command, so that it is not mistaken for a flag or for `latest`."""
    return for_shell(
        f"./{path}" if str(path).startswith("-") or str(path) == "latest" else str(path)
    )


def value_text(value: Any) -> str:
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def assignments(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in settings.items())
