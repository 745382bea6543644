"""The charts on a sweep's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlpx.report.charts import BLUE, GREY, ORANGE, chart, label, log_scale
from mlpx.report.ranking_formats import value_text
from mlpx.storage.records import Line

NAMED_CURVES = 5


@chart
def score_against(
    axes: Axes, key: str, values: Sequence[Any], scores: Sequence[float], metric: str
) -> None:
    """A dot for each setting. They come best first."""
    if all(type(value) in (int, float) for value in values):
        x = np.array(values, float)
        log_scale(axes, "x", x)
    else:
        names = sorted(set(map(value_text, values)))
        x = np.array([names.index(value_text(value)) for value in values])
        axes.set_xticks(
            range(len(names)), map(label, names), rotation=30 * (len("".join(names)) > 45)
        )
        axes.set_xlim(-0.5, len(names) - 0.5)
    axes.scatter(x, scores, 18, BLUE, alpha=0.5, linewidths=0)
    axes.scatter(x[0], scores[0], 50, ORANGE, label="best")
    log_scale(axes, "y", np.array(scores))
    axes.set(xlabel=key, ylabel=f"validation {metric}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)


@chart
def overlaid(axes: Axes, histories: Sequence[Sequence[Line]], name: str) -> None:
    """A curve for each setting's first run, best first."""
    curves = [np.array([line[name] for line in history], float) for history in histories]
    for place, values in enumerate(curves):
        style: dict[str, Any] = {"color": GREY, "alpha": 0.35, "linewidth": 0.7}
        if place < NAMED_CURVES:
            style = {"label": f"rank {place + 1}", "zorder": 10 - place}
        axes.plot(range(1, len(values) + 1), values, marker="." * (len(values) == 1), **style)
    if not name.endswith("accuracy"):
        log_scale(axes, "y", np.concatenate(curves))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="epoch", ylabel=name.replace("_", " ", 1))
    axes.legend()
