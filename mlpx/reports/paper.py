"""What the figures for a paper share: their size, line styles, scales and names."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from mlpx.errors import UsageError
from mlpx.records import LogRecord, RunRecord
from mlpx.reports.charts import label

WIDTH = 6.75  # In inches: the text width of a two-column paper.
# Okabe and Ito's colours suit colour-blind readers, and the dashes suit print in grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
STYLES: list[dict[str, Any]] = [
    {"color": c, "linestyle": DASHES[n % len(DASHES)]} for n, c in enumerate(COLOURS)
]
LEGEND_CHARACTERS = 105  # The characters that fit on a line.


class Scales(NamedTuple):
    """What the curves are drawn against, and which axes are logarithmic. None is automatic."""

    x: str | None = None  # epoch or step.
    log_x: bool | None = None
    log_y: bool | None = None

    def filled(self, records: Sequence[RunRecord]) -> "Scales":
        """Go by steps if any run does, on a logarithmic axis if its evaluations are so spaced."""
        every = {record["config"]["trainer"].get("eval_every") for record in records}
        log_x = "log" in every if self.log_x is None else self.log_x
        return Scales(self.x or ("step" if any(every) else "epoch"), log_x, self.log_y)

    def points(self, history: Sequence[LogRecord], metric: str) -> np.ndarray:
        """Return a curve's positions and values. A logarithmic axis has no place for step 0."""
        if not all(self.x in line for line in history):
            raise UsageError("this run is too old to have logged its steps, so draw it by epoch.")
        lines = (line for line in history if line["epoch"] or not self.log_x)
        return (
            np.array([(line[str(self.x)], line.get(metric)) for line in lines], float)
            .reshape(-1, 2)
            .T
        )


def log_y_if_it_suits(axes: Axes, metric: str, asked: bool | None, factor: int = 10) -> None:
    """By default, errors that span this factor get a logarithmic axis."""
    shared = axes.get_shared_y_axes().get_siblings(axes)
    limits = np.array([each.dataLim.intervaly for each in shared if each.lines] or [[0, 0]])
    low, high = limits[:, 0].min(), limits[:, 1].max()
    suits_log = metric.endswith(("loss", "rmse")) and 0 < low < high / factor
    if (suits_log if asked is None else asked) and high > 0:
        axes.set_yscale("log")
        if high < 100 * low:
            axes.yaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 5, 7))
            )
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")


def shortened(text: str, most: int) -> str:
    """Shorten text in its middle, since paths and lists differ at their ends."""
    text = label(text, len(text) * 10)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def short_name(key: str) -> str:
    name = key.rpartition(".")[2]
    return (key.partition(".")[0] if name == "name" else name).replace("_", " ")


def in_order(text: str) -> list[tuple[float, str]]:
    """Return a sort key by which 0.0003 comes after 1e-05, and [64] before [128]."""

    def ranked(word: str) -> tuple[float, str]:
        with suppress(ValueError):
            return float(word), ""
        return np.inf, word

    return [ranked(word) for word in text.translate(str.maketrans("[],", "   ")).split()]
