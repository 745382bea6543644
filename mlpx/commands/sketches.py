"""Small pictures made of characters: a loss curve and a confusion matrix."""

import math
import shutil
from collections.abc import Callable, Sequence

from mlpx.console import aligned, figure
from mlpx.records import LogRecord

LEVELS = "▁▂▃▄▅▆▇█"
CURVE_WIDTH = 48


def loss_curves(history: Sequence[LogRecord]) -> list[str]:
    """Draw a sparkline for each loss, on one scale, which is logarithmic unless it reaches 0."""
    history = [line for line in history if line["epoch"]]  # Step 0 has no training loss.
    step = math.ceil(len(history) / CURVE_WIDTH) or 1
    curves = {name: [line[name] for line in history] for name in ("train_loss", "validation_loss")}
    curves = {
        name: values for name, values in curves.items() if len(values) > 1 and None not in values
    }
    if not curves:
        return []
    least, most = (pick(map(pick, curves.values())) for pick in (min, max))
    scale: Callable[[float], float] = math.log if least > 0 else float
    low, high = scale(least), scale(most)

    def bar(value: float) -> str:
        return LEVELS[round((scale(value) - low) / (high - low or 1) * (len(LEVELS) - 1))]

    rows = [
        [name, figure(values[0]), "".join(map(bar, values[::step])), figure(values[-1])]
        for name, values in curves.items()
    ]
    return aligned(rows)


def confusion_lines(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> list[str]:
    """Draw true classes down and predicted ones across, unless that is wider than the terminal."""
    rows = [[label, *map(str, row)] for label, row in zip(classes, counts, strict=True)]
    lines = aligned([["true \\ predicted", *classes], *rows])
    return lines if max(map(len, lines)) <= shutil.get_terminal_size((100, 24)).columns else []
