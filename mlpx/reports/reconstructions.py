"""The part of an autoencoder's page that shows held-out rows beside their reconstructions."""

import numpy as np
from matplotlib.axes import Axes

from mlpx.data.encoder.arrays import image_shape
from mlpx.reports.charts import BLUE, GREY, chart, label
from mlpx.reports.insights import Insights
from mlpx.reports.sections import Section
from mlpx.runs.run import Run
from mlpx.warnings import Warnings

PAIRS, ACROSS, MAX_POINTS, MAX_COLUMNS = 30, 10, 500, 6


def sections(run: Run, insights: Insights) -> list[Section]:
    predictor, dataset = insights.predictor, insights.dataset
    if not (predictor and dataset) or dataset.rows.targets:
        return []
    task = predictor.task
    for part in ("test", "validation", "train"):
        file, index = run.rows_of(dataset, part)
        if len(index):
            break
    with Warnings():
        rows = task.encode(
            predictor.encoder, file, np.random.default_rng(0).permutation(index)[:MAX_POINTS]
        )
    predicted = task.predictions(predictor.numpy_outputs(rows.numbers, rows.codes)).predicted
    if shape := image_shape(run.record["data"]["shape"]):
        note = f"Images from the {part} rows, each above its reconstruction."
        return [
            Section(
                "Reconstructions",
                note,
                [("reconstructions", _images(rows.truth, predicted, shape))],
            )
        ]
    columns = list(zip(task.names, rows.truth.T, predicted.T, strict=True))[:MAX_COLUMNS]
    note = f"The first {len(columns)} of {len(task.names):,} columns, in the {part} rows."
    return [
        Section("Reconstructions", note, [(label(each[0]), _against(*each)) for each in columns])
    ]


@chart
def _images(axes: Axes, truth: np.ndarray, predicted: np.ndarray, shape: tuple[int, ...]) -> None:
    low, high = float(truth.min()), float(truth.max())
    pairs = np.resize(np.stack([truth, predicted], axis=1), (PAIRS // ACROSS, ACROSS, 2, *shape))
    pairs = np.moveaxis(pairs, 3, 5) if len(shape) == 3 and shape[2] != 3 else pairs
    sheet = np.vstack([np.hstack(row[:, side]) for row in pairs for side in (0, 1)])
    axes.imshow(((sheet - low) / (high - low or 1)).clip(0, 1), cmap="gray_r", vmin=0, vmax=1)
    axes.set_axis_off()


@chart
def _against(axes: Axes, name: str, truth: np.ndarray, predicted: np.ndarray) -> None:
    axes.scatter(truth, predicted, 10, BLUE, alpha=0.5, linewidths=0)
    axes.axline((truth[0], truth[0]), slope=1, color=GREY, linewidth=1)
    axes.set(xlabel=label(name, 60), ylabel="reconstruction")
