"""The charts of scores against settings, on a sweep's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mlpx.console import value_text
from mlpx.reports.charts import BLUE, ORANGE, chart, label, log_scale


@chart
def score_against(
    axes: Axes, key: str, values: Sequence[Any], scores: Sequence[float], metric: str
) -> None:
    """Draw a dot for each candidate. They are given best first."""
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
