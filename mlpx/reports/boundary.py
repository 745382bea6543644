"""The part of a run's page that maps the predictions of a model with two inputs over the plane."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize

from mlpx.data.dataset import Dataset
from mlpx.inference.background import encoded
from mlpx.inference.predictor import Predictor
from mlpx.reports.charts import BLUE, ORANGE, chart, label
from mlpx.reports.insights import Insights
from mlpx.reports.sections import Section
from mlpx.runs.run import Run
from mlpx.warnings import Warnings

GRID, MAX_POINTS, NAMED = 200, 800, 10
COLOURS: Any = (BLUE, ORANGE, *map(colormaps["tab10"], (2, 4, 3, 5, 6, 7, 8, 9)))


def sections(run: Run, insights: Insights) -> list[Section]:
    predictor, dataset = insights.predictor, insights.dataset
    if not (predictor and dataset and dataset.rows.targets) or predictor.encoder.text_models:
        return []
    title = "Decision boundary" if run.task.classifies else "Predictions over the plane"
    note = (
        "The background is the model's prediction. The dots are training rows, with their targets."
    )
    return [Section(title, note, [(title, chart(draw_boundary)(run, predictor, dataset))])]


def draw_boundary(axes: Axes, run: Run, predictor: Predictor, dataset: Dataset) -> None:
    """Draw the prediction and the training rows. Of several targets, it shows the first."""
    encoder, task, (rows, index) = predictor.encoder, predictor.task, run.rows_of(dataset, "train")
    index = np.sort(np.random.default_rng(0).permutation(index)[:MAX_POINTS])
    with Warnings():
        shown = task.encode(encoder, rows, index)
        points = encoder.summary_values(rows, index, shown.codes)
        ranges = (_axis(points[name], name in encoder.vocabularies) for name in points)
        grid = dict(zip(points, np.meshgrid(*ranges), strict=True))
        flat = {n: (g.round() if n in encoder.vocabularies else g).ravel() for n, g in grid.items()}
        outputs = predictor.numpy_outputs(*encoded(encoder, encoder.from_summary_values(flat)))
    predicted = task.predictions(outputs).predicted.reshape(GRID, GRID, -1)[..., task.main_value]
    truth = shown.truth.reshape(len(index), -1)[:, 0]
    classes = task.record["classes"] or ["no", "yes"] * (task.target_type == "flags")
    colours = (
        ListedColormap([COLOURS[n % len(COLOURS)] for n in range(len(classes))])
        if classes
        else "viridis"
    )
    limits = (-0.5, len(classes) - 0.5) if classes else (truth.min(), truth.max())
    style: dict[str, Any] = {"cmap": colours, "norm": Normalize(*limits)}
    (x, y), names = grid.values(), list(points)
    extent = x.min(), x.max(), y.min(), y.max()
    axes.imshow(
        predicted.astype(float),
        extent=extent,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        alpha=0.25 if classes else 0.8,
        **style,
    )
    dots = axes.scatter(
        points[names[0]], points[names[1]], 12, truth, edgecolors="white", linewidths=0.4, **style
    )
    axes.set(xlabel=label(names[0], 60), ylabel=label(names[1], 44))
    axes.grid(False)
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        if keys := encoder.vocabularies.get(name, [])[: 2 * NAMED]:
            axis.set_ticks(range(1, len(keys) + 1), [label(key, 12) for key in keys])
    if len(classes) <= NAMED:
        bar = axes.figure.colorbar(dots, label=label(task.names[0], 44))
        if classes:
            bar.set_ticks(range(len(classes)), labels=[label(name, 14) for name in classes])


def _axis(values: np.ndarray, categorical: bool) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.49 if categorical else (high - low) / 12 or 1
    return np.linspace(low - margin, high + margin, GRID)
