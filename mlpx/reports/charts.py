"""How a chart is drawn and embedded. `run_charts` and `sweep_charts` say what is in them."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from typing import Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from mlpx.errors import printable

Arguments = ParamSpec("Arguments")

BLUE, ORANGE, GREY = "#2563eb", "#ea580c", "#9ca3af"
STYLE = {
    "text.parse_math": False,  # A $ in a label is a dollar.
    "svg.fonttype": "none",  # The browser sets the text, so that every script shows.
    "svg.hashsalt": "mlpx",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef0f3",
    "legend.frameon": False,
}
FOR_PAPER = {
    "font.size": 8,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3.
    "axes.edgecolor": "#4b5563",
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
}
# These are left out of a file.
METADATA = {"svg": ("Date", "Creator"), "pdf": ("CreationDate", "Creator"), "png": ("Software",)}


def label(text: object, most: int = 24) -> str:
    shown = printable(str(text))
    return shown if len(shown) <= most else f"{shown[: most - 1]}…"


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Turn a function that draws on axes into one that returns the chart's data URL."""

    @functools.wraps(draw)
    def drawn(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
        return svg_url(rendered(lambda figure: draw(figure.subplots(), *arguments, **named)))

    return drawn


def rendered(
    draw: Callable[[Figure], None], file_type: str = "svg", *, paper: bool = False
) -> bytes:
    """Render a figure. The file has no date in it, so equal figures give equal files."""
    content, style = io.BytesIO(), STYLE | (FOR_PAPER if paper else {})
    with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((5, 3.4), dpi=144, layout="constrained")
        draw(figure)
        dpi = 300 if file_type == "png" else None
        figure.savefig(
            content, format=file_type, dpi=dpi, metadata=dict.fromkeys(METADATA[file_type])
        )
    return content.getvalue()


def svg_url(content: bytes) -> str:
    return _data_url("image/svg+xml", content)


def log_scale(axes: Axes, which: str, values: np.ndarray) -> None:
    """Use a logarithmic axis if the values span orders of magnitude."""
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() > 30 * values.min():
        axes.set(**{f"{which}scale": "log"})
        axis = getattr(axes, f"{which}axis")
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def image_url(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    imsave(content, pixels, vmin=0, vmax=1, cmap="gray_r", format="png", metadata={"Software": ""})
    return _data_url("image/png", content.getvalue())


def _data_url(file_type: str, content: bytes) -> str:
    return f"data:{file_type};base64,{base64.b64encode(content).decode()}"
