"""The part of a run's page that shows the partial dependence on each important column."""

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from mlpx.inference.partial_dependence import Curve
from mlpx.reports.charts import BLUE, chart, label
from mlpx.reports.insights import Insights
from mlpx.reports.sections import Section
from mlpx.runs.run import Run


def sections(run: Run, insights: Insights) -> list[Section]:
    if not insights.curves:
        return []
    note = (
        "The mean prediction for held-out rows, when all are given one value in a column and keep "
        "their others. It shows what the model does, which need not be cause and effect."
    )
    charts = [(label(each.column, 60), dependence(each)) for each in insights.curves]
    return [Section("Partial dependence on the most important columns", note, charts)]


@chart
def dependence(axes: Axes, curve: Curve) -> None:
    names, lines = list(curve.means), []
    several = len(names) > 1
    if isinstance(curve.values[0], str):
        positions = range(len(curve.values))
        for means in curve.means.values():
            lines += axes.plot(means, positions, "o", color=None if several else BLUE)
        axes.set_yticks(positions, [label(value) for value in curve.values])
        axes.set(xlabel=label(curve.axis_label, 60), ylabel=label(curve.column, 44))
        axes.set_ylim(len(positions) - 0.5, -0.5)
    else:
        for means in curve.means.values():
            lines += axes.plot(curve.values, means, ".-", color=None if several else BLUE)
        axes.set(xlabel=label(curve.column, 60), ylabel=label(curve.axis_label, 44))
        if not isinstance(curve.values[0], int | float):
            axes.xaxis.set_major_locator(locator := AutoDateLocator())
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    if several:
        labels = [label(name, 14) for name in names]
        axes.figure.legend(lines, labels, loc="outside upper center", ncols=3)
