"""Learning curves as one figure, fit for a paper: a run's, or the means of a sweep's settings."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mlpx.comparison.candidates import Candidate
from mlpx.comparison.table import Table
from mlpx.config.settings import Flat
from mlpx.console import value_text
from mlpx.records import LogRecord, RunRecord
from mlpx.reports.charts import GREY, label
from mlpx.reports.paper import (
    LEGEND_CHARACTERS,
    STYLES,
    WIDTH,
    Scales,
    in_order,
    log_y_if_it_suits,
    short_name,
    shortened,
)
from mlpx.runs.describe import final_point
from mlpx.runs.files import DamagedError
from mlpx.runs.folder import RunFolder
from mlpx.tasks import TASKS

ROW_HEIGHT, LEGEND_LINE = 1.75, 0.17
UNNAMED = {"color": GREY, "linewidth": 0.5, "alpha": 0.6, "zorder": 1}
MAX_PANELS, MAX_IN_ONE_PANEL, MAX_DRAWN = 4, 5, 100


class Series(NamedTuple):
    """A setting's runs, and where they are drawn."""

    panel: str
    name: str | None  # None if the legend leaves it out.
    histories: list[list[LogRecord]]


AUTOMATIC = Scales()


def run_curves(
    figure: Figure, record: RunRecord, history: list[LogRecord], scales: Scales = AUTOMATIC
) -> None:
    scales = scales.filled([record])
    figure.set_size_inches(WIDTH, 2.5)
    metrics = dict.fromkeys(["loss", TASKS[record["task"]].main_metric])
    for axes, metric in zip(
        figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
    ):
        for part, style in zip(("train", "validation"), STYLES, strict=False):
            _draw(axes, [scales.points(history, f"{part}_{metric}")], style | {"label": part})
        mark_final(axes, record, history, scales, linewidth=0.8)
        _finish(axes, metric, scales)
        axes.set(xlabel=scales.x, ylabel=metric)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def mark_final(
    axes: Axes, record: RunRecord, history: Sequence[LogRecord], scales: Scales, **style: Any
) -> None:
    """Draw a line where the final weights are from."""
    unit, number = final_point(record)
    for line in (line for line in history if number and line.get(unit) == number):
        axes.axvline(
            line[str(scales.x)], color=GREY, label=f"final weights: {unit} {number}", **style
        )


def sweep_curves(figure: Figure, tables: Sequence[Table], scales: Scales = AUTOMATIC) -> None:
    """Draw the curves of tables that have some. With several, each gets a titled subfigure."""
    plots = [_Plot(table, scales) for table in tables]
    heights = [plot.height + 0.3 * (len(plots) > 1) for plot in plots]
    figure.set_size_inches(WIDTH, sum(heights))
    parts = figure.subfigures(len(plots), squeeze=False, height_ratios=heights)
    for plot, table, part in zip(plots, tables, parts.flat, strict=True):
        plot.draw(part)
        if len(plots) > 1:
            part.suptitle(label(table.heading, LEGEND_CHARACTERS), size="medium")


def has_curves(table: Table) -> bool:
    return any(_histories(candidate) for candidate in table.ranking.candidates[:MAX_DRAWN])


class _Plot:
    """One ranking's curves. A grid gets a column of panels for each value of one setting."""

    def __init__(self, table: Table, scales: Scales) -> None:
        record = table.ranking.record
        assert record, "some run has curves"
        main = TASKS[record["task"]].main_metric
        self.metrics = ["train_loss", "validation_loss", f"validation_{main}"]
        if not record["rows"]["validation"]:
            self.metrics = ["train_loss", f"train_{main}"]
        self.metrics = list(dict.fromkeys(self.metrics))
        self.scales = scales.filled([run.record for run in table.ranking.runs if run.record])
        self.series, self.legend_title = _series(table)
        self.statuses = Counter(run.status for run in table.ranking.runs)
        self.panels = list(dict.fromkeys(each.panel for each in self.series))
        self.names = [n for n in dict.fromkeys(each.name for each in self.series) if n is not None]
        if len(self.panels) > 1:
            self.names.sort(key=in_order)
        longest = max(map(len, self.names), default=0)
        self.legend_columns = max(min(LEGEND_CHARACTERS // (longest + 10), len(self.names)), 1)

    @property
    def height(self) -> float:
        rows = ROW_HEIGHT * len(self.metrics) if len(self.panels) > 1 else 2.1
        return rows + LEGEND_LINE * (2 + -(-len(self.names) // self.legend_columns))

    def draw(self, figure: SubFigure) -> None:
        count, split = len(self.metrics), len(self.panels) > 1
        if split:
            grid = figure.subplots(count, len(self.panels), sharex=True, sharey="row")
        else:
            grid = figure.subplots(1, count, squeeze=False).T
        styles = dict(zip(self.names, STYLES, strict=False))
        for row, metric in zip(grid, self.metrics, strict=True):
            for each in self.series:
                style = UNNAMED if each.name is None else styles[each.name]
                curves = [self.scales.points(history, metric) for history in each.histories]
                _draw(row[self.panels.index(each.panel)], curves, style)
            _finish(row[0], metric, self.scales)
            row[0].set_ylabel(metric.replace("_", " ", 1))
        for axes, panel in zip(grid[0], self.panels, strict=True):
            axes.set_title(panel, size="medium")
        for axes in grid[-1] if split else grid.flat:
            axes.set_xlabel(self.scales.x)
        figure.align_ylabels(grid[:, 0] if split else [])
        figure.legend(
            handles=[Line2D([], [], label=name, **styles[name]) for name in self.names],
            title=self._caption(),
            loc="outside lower center",
            ncols=self.legend_columns,
            handlelength=2.6,
        )

    def _caption(self) -> str:
        """Say what the bands are, and how many runs have a short curve or none."""
        counts = sorted({len(each.histories) for each in self.series})
        runs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        remarks = [f"mean and range of {runs} runs"] * (counts[-1] > 1)
        remarks += [f"{n} {status}" for status, n in self.statuses.items() if status != "finished"]
        title, aside = self.legend_title, "; ".join(remarks)
        return f"{title} ({aside})" if title and aside else title or aside


def _series(table: Table) -> tuple[list[Series], str]:
    """Return the series in the order of the panels and the legend, and the legend's title."""
    differences = table.ranking.differences
    drawn = zip(table.ranking.candidates[:MAX_DRAWN], differences.values, strict=False)
    found = [(values, runs) for candidate, values in drawn if (runs := _histories(candidate))]
    rows = [values for values, _ in found]
    chosen = {*differences.groups, *(key for run in table.ranking.runs for key in run.typed)}
    keys = _distinguishing_keys(rows, differences.leading, chosen)
    panel_key = _panel_key(rows, keys)
    keys = [key for key in keys if key != panel_key]
    series = [
        Series(_named(values, [panel_key], 28) if panel_key else "", _name(values, keys), runs)
        for values, runs in found
    ]
    title = short_name(keys[0]) if len(keys) == 1 else ""
    if not panel_key and len(series) > len(STYLES):
        best = [each._replace(name=f"#{n}: {each.name}") for n, each in enumerate(series, 1)]
        rest = [each._replace(name=None) for each in series[MAX_IN_ONE_PANEL:]]
        title = f"{title or 'settings'}: the best {MAX_IN_ONE_PANEL}, with the next in grey"
        return best[:MAX_IN_ONE_PANEL] + rest, title
    return sorted(series, key=lambda s: (in_order(s.panel), in_order(s.name or ""))), title


def _distinguishing_keys(rows: list[Flat], keys: list[str], chosen: set[str]) -> list[str]:
    """Drop redundant keys that were not `chosen`, such as a batch size that follows the rows."""

    def distinct(some: list[str]) -> int:
        return len({repr([row[key] for key in some]) for row in rows})

    for key in [key for key in reversed(keys) if key not in chosen]:
        if distinct(fewer := [each for each in keys if each != key]) == distinct(keys):
            keys = fewer
    return keys


def _panel_key(rows: list[Flat], keys: list[str]) -> str | None:
    """Return the first key with few values, if that leaves few enough curves in each panel."""
    for key in keys if len(keys) > 1 and len(rows) > MAX_IN_ONE_PANEL else ():
        others = {repr([row[each] for each in keys if each != key]) for row in rows}
        if len({repr(row[key]) for row in rows}) <= MAX_PANELS and len(others) <= len(STYLES):
            return key
    return None


def _name(values: Flat, keys: list[str]) -> str:
    if len(keys) == 1:
        return shortened(value_text(values[keys[0]]), LEGEND_CHARACTERS - 12)
    return _named(values, keys, LEGEND_CHARACTERS - 15) or "mean"


def _named(values: Flat, keys: list[str], most: int) -> str:
    return shortened(", ".join(f"{short_name(k)} = {value_text(values[k])}" for k in keys), most)


def _histories(candidate: Candidate) -> list[list[LogRecord]]:
    found = []
    for run in candidate.runs:
        with suppress(DamagedError):
            found.append(RunFolder(run.path).history() if run.record else [])
    return list(filter(None, found))


def _draw(axes: Axes, curves: list[np.ndarray], style: dict[str, Any]) -> None:
    """Draw the mean and the range. The mean ends with the shortest run, to avoid a jump."""
    shared = min(curve.shape[1] for curve in curves)
    x, together = curves[0][0, :shared], np.stack([curve[1, :shared] for curve in curves])
    if not np.isfinite(together).any():
        return
    line: dict[str, Any] = {"linewidth": 1.2, "marker": "." * (shared == 1)} | style
    axes.plot(x, together.mean(0), **line)
    if len(curves) == 1 or style is UNNAMED:
        return
    low, high, colour = together.min(0), together.max(0), style["color"]
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    for curve in (curve for curve in curves if curve.shape[1] > shared):
        axes.plot(*curve[:, shared - 1 :], color=colour, linewidth=0.4)


def _finish(axes: Axes, metric: str, scales: Scales) -> None:
    log_y_if_it_suits(axes, metric, scales.log_y)
    if scales.log_x:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(
            MaxNLocator(5, integer=True, min_n_ticks=1, steps=(1, 2, 5, 10))
        )
