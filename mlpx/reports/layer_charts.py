"""The parts of a run's page that look inside training: single steps, layers and their weights."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlpx.data.encoder.arrays import image_shape
from mlpx.errors import counted
from mlpx.records import LogRecord
from mlpx.reports.charts import BLUE, chart, label, log_scale
from mlpx.reports.insights import Insights
from mlpx.reports.sections import Section
from mlpx.runs import files
from mlpx.runs.files import read_lines
from mlpx.runs.run import Run

FIGURES = {
    "weight_norm": "weight norm",
    "gradient_norm": "gradient norm",
    "update_norm": "update norm",
    "activation_std": "standard deviation of activations",
    "dead_share": "share of dead units",
}
MAX_POINTS = 1000
NAMED_LAYERS = 8
SHOWN_UNITS = 64
FIRST_KERNELS = ("0/params/hidden.0.dense.kernel", "0/params/output.kernel")


def layer_sections(run: Run, _: Insights) -> list[Section]:
    return [*_step_sections(read_lines(run.folder.steps)), *_weight_sections(run)]


def _step_sections(lines: list[LogRecord]) -> list[Section]:
    if not lines:
        return []
    lines = lines[:: -(1 + (len(lines) - 1) // MAX_POINTS)][::-1]  # The last line is kept.
    curves = [(name, step_curve(lines, name)) for name in ("loss", "learning_rate")]
    sections = [Section("Steps", "The loss is that of the step's batch.", curves)]
    variants: dict[str, dict[int, list[LogRecord]]] = {}
    for line in lines:
        for layer in line.get("layers", ()):
            layers = variants.setdefault(layer.get("kind", ""), {})
            layers.setdefault(layer["layer"], []).append(layer | {"step": line["step"]})
    note = "The last layer is the output layer. A dead unit gives the same value for every row."
    for variant, layers in variants.items():
        charts = [
            (title, layer_curves(layers, name))
            for name, title in FIGURES.items()
            if any(line[name] is not None for records in layers.values() for line in records)
        ]
        sections.append(Section(f"Layers of {variant}" if variant else "Layers", note, charts))
    return sections


@chart
def step_curve(axes: Axes, lines: Sequence[LogRecord], name: str) -> None:
    _finish(axes, _plot(axes, lines, name, BLUE, name), name)


@chart
def layer_curves(axes: Axes, layers: dict[int, list[LogRecord]], name: str) -> None:
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(layers)))
    named = {*range(1, len(layers), 1 + len(layers) // NAMED_LAYERS), len(layers)}
    values = [
        _plot(axes, lines, name, colour, f"layer {number}" if number in named else "")
        for colour, (number, lines) in zip(colours, layers.items(), strict=True)
    ]
    _finish(axes, np.concatenate(values), name)
    if name == "dead_share":
        axes.set(yscale="linear", ylim=(-0.02, 1.02))
    axes.legend(ncols=1 + (len(named) > 4))


def _plot(
    axes: Axes, lines: Sequence[LogRecord], name: str, colour: object, text: str
) -> np.ndarray:
    values = np.array([line[name] for line in lines], float)
    if np.isfinite(values).any():
        steps, marker = [line["step"] for line in lines], "." * (len(lines) < 30)
        axes.plot(steps, values, color=colour, label=text, marker=marker, linewidth=1.2)
    return values


def _finish(axes: Axes, values: np.ndarray, name: str) -> None:
    if name not in ("learning_rate", "dead_share"):
        log_scale(axes, "y", values)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="step", ylabel=name)


def _weight_sections(run: Run) -> list[Section]:
    record = run.record
    shape, arrays = image_shape(record["data"]["shape"]), {}
    # A run may have no weights yet, or they may have been deleted.
    with suppress(files.DamagedError):
        arrays = run.weights if shape else {}
    hidden = len(record["model"]["widths"]) > 2
    kernel = arrays.get(FIRST_KERNELS[not hidden])  # A user's block has neither kernel.
    if not shape or kernel is None:
        return []
    # A row's own numbers come first among the layer's inputs, before any embeddings of them.
    units = kernel[: math.prod(shape), :SHOWN_UNITS].T
    pictures = units.reshape(-1, *shape)
    pictures = np.moveaxis(pictures, 1, 3) if len(shape) == 3 and shape[2] != 3 else pictures
    classes = record["target"]["classes"]
    names = classes[:SHOWN_UNITS] if not hidden and len(classes) == kernel.shape[1] else []
    count = counted(kernel.shape[1], "unit")
    shown = count if len(units) == kernel.shape[1] else f"the first {len(units)} of {count}"
    colours = "Red is positive and blue negative" if len(shape) == 2 else "Grey is zero"
    note = f"Each picture is one unit's weights, on a scale of its own. {colours}."
    return [Section("The first layer's weights", note, [(shown, weight_grid(pictures, names))])]


@chart
def weight_grid(axes: Axes, pictures: Float[np.ndarray, "units ..."], names: list[str]) -> None:
    count, height, width, *channels = pictures.shape
    across = min(count, 5 if names and count <= 20 else 8)
    down, gap = math.ceil(count / across), 1 + (height // 3 if names else height // 14)
    step_down, step_across = height + gap, width + 1 + width // 14
    sheet = np.full((down * step_down, across * step_across, *channels), np.nan)
    for n, picture in enumerate(pictures):
        top, left = n // across * step_down + gap, n % across * step_across
        sheet[top : top + height, left : left + width] = picture / (abs(picture).max() or 1) / 2
        if names:
            axes.text(left + width / 2, top - 1, label(names[n], 12), ha="center", va="bottom")
    axes.figure.set_figheight(np.clip(5 * len(sheet) / sheet.shape[1], 1, 7))  # type: ignore[union-attr]
    shown = np.nan_to_num(sheet + 0.5, nan=1) if channels else sheet + 0.5
    axes.imshow(shown, cmap="RdBu_r", vmin=0, vmax=1, interpolation="none")
    axes.set_axis_off()
