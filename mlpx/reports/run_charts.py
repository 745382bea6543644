"""The charts on a run's page."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from mlpx.records import LogRecord, RunRecord, TargetRecord
from mlpx.reports.charts import BLUE, GREY, ORANGE, chart, label, log_scale
from mlpx.reports.curves import AUTOMATIC, mark_final
from mlpx.tasks.metrics import Predictions, hits_by_threshold

MAX_TARGETS = 6
MAX_POINTS = 3000
MAX_CURVES = 100
NAMED_CURVES = 10
NUMBERED_CLASSES = 15
NAMED_CLASSES = 30
SHOWN_COLUMNS = 25


@chart
def learning_curve(
    axes: Axes, history: Sequence[LogRecord], metric: str, record: RunRecord
) -> None:
    scales, parts = AUTOMATIC.filled([record]), {"train": BLUE, "validation": ORANGE}
    curves = np.array([scales.points(history, f"{part}_{metric}") for part in parts])
    for (part, colour), (x, values) in zip(parts.items(), curves, strict=True):
        if np.isfinite(values).any():
            axes.plot(x, values, color=colour, label=part, marker="." * (len(x) < 30))
    mark_final(axes, record, history, scales, linestyle="--", linewidth=1)
    if metric != "accuracy":
        log_scale(axes, "y", curves[:, 1])
    if scales.log_x:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel=scales.x, ylabel=metric)
    axes.legend()


@chart
def confusion(axes: Axes, counts: np.ndarray, classes: Sequence[str]) -> None:
    axes.figure.set_figheight(4.4)  # type: ignore[union-attr]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
    ticks = range(0, len(classes), 1 + (len(classes) - 1) // NAMED_CLASSES)
    names = [label(classes[tick], 14) for tick in ticks]
    size = 9 if len(ticks) <= NUMBERED_CLASSES else 7
    axes.set_xticks(ticks, names, rotation=90 * (sum(map(len, names)) > 36), fontsize=size)
    axes.set_yticks(ticks, names, fontsize=size)
    axes.set(xlabel="predicted", ylabel="true")
    axes.grid(False)
    if len(classes) > NUMBERED_CLASSES:
        axes.figure.colorbar(image, label="share of the true class", shrink=0.7)
        return
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.35 else "black"
        size = 10 if len(classes) < 7 else 7
        axes.text(
            column, row, counts[row, column], ha="center", va="center", color=colour, size=size
        )


@chart
def roc(axes: Axes, curves: Sequence[tuple[str, np.ndarray, np.ndarray, np.ndarray]]) -> None:
    """Draw ROC curves. Each has a name, and the rows' truths, probabilities and weights."""
    lines, names = [], []
    for name, truth, probabilities, weights in curves[:MAX_CURVES]:
        if truth.any() and not truth.all():
            _, true, false = hits_by_threshold(truth, probabilities, weights)
            x, y = (
                np.r_[0, hits[:: 1 + len(hits) // 1000] / hits[-1], 1] for hits in (false, true)
            )
            style = {"color": BLUE, "alpha": 0.25} if len(curves) > NAMED_CURVES else {}
            lines += axes.plot(x, y, linewidth=1.2, **style)  # type: ignore[arg-type]
            names.append(label(name))
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    if lines and len(curves) <= NAMED_CURVES:
        axes.legend(lines, names, loc="lower right", ncols=1 + (len(lines) > 5))


def _class_roc(predictions: Predictions, target: TargetRecord) -> list[str]:
    classes = target["classes"]
    shown = (
        range(len(classes))[:MAX_CURVES] if predictions.positive is None else [predictions.positive]
    )
    return [
        roc(
            [
                (
                    classes[n],
                    predictions.truth == n,
                    predictions.probabilities[:, n],
                    predictions.draws[0],
                )
                for n in shown
            ]
        )
    ]


def _label_roc(predictions: Predictions, target: TargetRecord) -> list[str]:
    columns = zip(target["names"], predictions.truth.T, predictions.probabilities.T, strict=True)
    return [
        roc(
            [
                (
                    name,
                    truth[truth >= 0] > 0,
                    probabilities[truth >= 0],
                    predictions.draws[0, truth >= 0],
                )
                for name, truth, probabilities in columns
            ]
        )
    ]


def _class_calibration(predictions: Predictions, target: TargetRecord) -> list[str]:
    if predictions.positive is None:
        chosen, what = predictions.predicted, "the predicted class"
    else:
        chosen, what = np.full(len(predictions.truth), predictions.positive), "the positive class"
    probabilities = predictions.probabilities[np.arange(len(chosen)), chosen]
    return [calibration(probabilities, predictions.truth == chosen, predictions.draws[0], what)]


def _label_calibration(predictions: Predictions, target: TargetRecord) -> list[str]:
    known = predictions.truth >= 0
    weights = predictions.draws[0, np.nonzero(known)[0]]
    return [
        calibration(
            predictions.probabilities[known], predictions.truth[known] > 0, weights, "a label"
        )
    ]


@chart
def calibration(
    axes: Axes, probabilities: np.ndarray, right: np.ndarray, weights: np.ndarray, what: str
) -> None:
    bins = np.minimum(probabilities * 10, 9).astype(int)
    sizes = np.bincount(bins, weights)
    mean_probability, seen = (
        np.bincount(bins, values * weights)[sizes > 0] / sizes[sizes > 0]
        for values in (probabilities, right)
    )
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(mean_probability, seen, color=BLUE, linewidth=1)
    axes.scatter(
        mean_probability, seen, 8 + 120 * np.sqrt(sizes[sizes > 0] / sizes.sum()), color=BLUE
    )
    axes.set(
        xlabel=f"probability of {what} (larger dots hold more rows)", ylabel="share that were of it"
    )


@chart
def predicted_against_true(axes: Axes, truth: np.ndarray, predicted: np.ndarray, name: str) -> None:
    _scatter(axes, truth, predicted)
    axes.plot(*[[truth.min(), truth.max()]] * 2, color=ORANGE, linewidth=1)
    axes.set(xlabel=f"true {label(name, 40)}", ylabel="predicted")


@chart
def residuals(axes: Axes, truth: np.ndarray, predicted: np.ndarray, name: str) -> None:
    _scatter(axes, predicted, truth - predicted)
    axes.axhline(0, color=ORANGE, linewidth=1)
    axes.set(xlabel=f"predicted {label(name, 40)}", ylabel="true minus predicted")


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    step, few = 1 + len(x) // MAX_POINTS, len(x) < 300
    axes.scatter(
        x[::step],
        y[::step],
        14 if few else 6,
        BLUE,
        alpha=0.6 if few else 0.3,
        linewidths=0,
        rasterized=True,
    )


@chart
def importance(axes: Axes, losses: dict[str, float], metric: str) -> None:
    names = sorted(losses, key=losses.__getitem__)[-SHOWN_COLUMNS:]
    axes.figure.set_size_inches(7.5, 0.9 + 0.21 * len(names))  # type: ignore[union-attr]
    axes.barh(range(len(names)), [losses[name] for name in names], color=BLUE)
    axes.set_yticks(range(len(names)), [label(name, 32) for name in names])
    axes.set(xlabel=f"rise in {metric} when the column is shuffled", ylim=(-0.7, len(names) - 0.3))
    axes.grid(False, axis="y")


PredictionCharts = Callable[[Predictions, TargetRecord], list[str]]


def _for_each_target(draw: Callable[[np.ndarray, np.ndarray, str], str]) -> PredictionCharts:
    return lambda predictions, target: [
        draw(predictions.truth[:, position], predictions.predicted[:, position], name)
        for position, name in enumerate(target["names"][:MAX_TARGETS])
    ]


# By title. A task names the ones that suit it.
PREDICTION_CHARTS: dict[str, PredictionCharts] = {
    "confusion matrix": lambda predictions, target: [
        confusion(predictions.confusion(), target["classes"])
    ],
    "ROC curve": _class_roc,
    "calibration": _class_calibration,
    "ROC curve of each label": _label_roc,
    "calibration of all labels": _label_calibration,
    "predicted against true": _for_each_target(predicted_against_true),
    "residuals": _for_each_target(residuals),
}
