"""The parts of a run's page that help to choose a threshold, and the scores of each label."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mlpx.console import figure
from mlpx.errors import quoted
from mlpx.reports.charts import BLUE, GREY, ORANGE, chart, label
from mlpx.reports.insights import Insights
from mlpx.reports.sections import Section
from mlpx.runs.describe import label_rows
from mlpx.runs.run import Run
from mlpx.tasks.metrics import Predictions, hits_by_threshold, score

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_POINTS = 1000


def decision_sections(run: Run, insights: Insights) -> list[Section]:
    record, held = run.record, run.held_out()
    if held is None:
        return []
    if by_label := record.get("labels"):
        note = f"On the {held.part} rows where the label is not blank."
        return [Section("Scores for each label", note, table=label_rows(by_label))]
    predictions, classes = held.predictions, record["target"]["classes"]
    if predictions.positive is None:
        if not predictions.costs:
            return []
        costliest = int(np.argmax(predictions.costs))
        note = f"On the {held.part} rows, for the class that costs most to miss."
        return [
            Section("Finding the costliest class", note, _gains(predictions, costliest, classes))
        ]
    threshold = (record["decision"] or {}).get("threshold", 0.5)
    charts = _gains(predictions, predictions.positive, classes)
    if predictions.costs:
        charts.append(("cost by threshold", cost_curve(predictions, threshold)))
    note = (
        f"On the {held.part} rows. A row is flagged when its probability of "
        f"{quoted(classes[predictions.positive])} reaches the threshold. To use another, give "
        "task.threshold or task.costs to predict, evaluate or export."
    )
    return [Section("Choosing a threshold", note, charts, threshold_rows(predictions, threshold))]


def threshold_rows(predictions: Predictions, in_use: float) -> list[list[str]]:
    """Tabulate scores by threshold. The one in use shows the run's own predictions."""
    positive = predictions.positive
    assert positive is not None
    names = ["precision", "recall", "f1", "accuracy"] + ["cost"] * bool(predictions.costs)
    truth, probabilities = predictions.truth == positive, predictions.probabilities[:, positive]
    table = [["threshold", "flagged", "found", "false alarms", "missed", *names]]
    for threshold in sorted({*THRESHOLDS, in_use}):
        used = threshold == in_use
        flagged = predictions.predicted == positive if used else probabilities >= threshold
        chosen = replace(predictions, predicted=np.where(flagged, positive, 1 - positive))
        counts = (flagged & truth).sum(), (flagged & ~truth).sum(), (truth & ~flagged).sum()
        table.append(
            [
                f"{threshold:.3g}{' (in use)' if used else ''}",
                f"{predictions.mean(flagged)[0]:.1%}",
                *(f"{count:,}" for count in counts),
                *map(figure, score(chosen, names).values()),
            ]
        )
    return table


def _gains(predictions: Predictions, wanted: int, classes: list[str]) -> list[tuple[str, str]]:
    if not (predictions.truth == wanted).any():
        return []
    return [("gains curve", gains(predictions, wanted, classes[wanted]))]


@chart
def gains(axes: Axes, predictions: Predictions, wanted: int, name: str) -> None:
    truth, chosen = predictions.truth == wanted, predictions.predicted == wanted
    _, true, false = hits_by_threshold(
        truth, predictions.probabilities[:, wanted], predictions.draws[0]
    )
    share, taken, found = predictions.mean(np.column_stack([truth, chosen, truth & chosen]))[0]
    step = 1 + len(true) // MAX_POINTS
    x, y = (np.r_[0, hits[::step] / hits[-1], 1] for hits in (true + false, true))
    axes.plot(x, y, color=BLUE, label="the model")
    axes.plot([0, share, 1], [0, 1, 1], ":", color=GREY, linewidth=1, label="perfect")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="at random")
    axes.plot(taken, found / share, "o", color=ORANGE, label="the decision in use")
    axes.set(
        xlabel="rows selected, highest probability first",
        ylabel=f"{quoted(label(name))} rows found",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")


@chart
def cost_curve(axes: Axes, predictions: Predictions, in_use: float) -> None:
    positive, costs = predictions.positive, predictions.costs
    assert positive is not None and costs
    truth, probabilities = predictions.truth == positive, predictions.probabilities[:, positive]
    levels, true, false = hits_by_threshold(
        truth, probabilities, predictions.draws[0] / predictions.draws.sum()
    )
    each = (true[-1] - true) * costs[positive] + false * costs[1 - positive]
    step = 1 + len(levels) // MAX_POINTS
    constant = min(true[-1] * costs[positive], false[-1] * costs[1 - positive])
    axes.plot(levels[::step], each[::step], color=BLUE, label="the model")
    axes.axhline(
        constant, color=GREY, linestyle="--", linewidth=1, label="best constant prediction"
    )
    axes.axvline(in_use, color=ORANGE, linewidth=1, label="the threshold in use")
    axes.set(xlabel="threshold", ylabel="cost a row", xlim=(0, 1), ylim=(0, None))
    axes.legend()
