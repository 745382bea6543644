"""Plain text for a terminal or a log."""

import sys
from collections.abc import Iterable, Sequence

from mlpx.errors import printable


def say(*lines: str) -> None:
    """Results go to stdout."""
    print("".join(printable(line) + "\n" for line in lines), end="", flush=True)


def tell(*lines: str) -> None:
    """Progress and notes go to stderr."""
    print("".join(printable(line) + "\n" for line in lines), end="", file=sys.stderr, flush=True)


def warn(warnings: Iterable[object]) -> None:
    tell(*(f"warning: {warning}" for warning in warnings))


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if 1e4 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.01 <= abs(value) < 10 or value == 0 else f"{value:.4g}"


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """A table whose first `left` columns are flush left, and the others flush right."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return cell + space if place < left else space + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]
