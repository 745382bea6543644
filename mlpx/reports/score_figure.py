"""Scores against a setting, as a figure for a paper, with a line for each value of another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from mlpx.comparison.candidates import RERUN, Candidate
from mlpx.comparison.captions import caption
from mlpx.comparison.columns import Column
from mlpx.comparison.edges import edge, is_tunable
from mlpx.comparison.measures import Measure
from mlpx.comparison.ranking import Ranking, best_per
from mlpx.comparison.table import cautions, shown_scores, tables
from mlpx.console import value_text
from mlpx.errors import UsageError
from mlpx.reports.charts import label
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
from mlpx.tasks.metrics import as_loss

MARKERS = "osD^vP<>"
AXIS_CHARACTERS = 33  # How many fit along a panel.
MAX_TICKS, MAX_PANELS, PANEL_HEIGHT = 8, 2, 2.4
LINE: dict[str, Any] = {"ms": 3, "linewidth": 1.1}
DOTS: dict[str, Any] = {"linestyle": ""}
RING: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "none", "mew": 0.8, "linestyle": ""}
CROSS: dict[str, Any] = {"marker": "x", "ms": 5, "linestyle": "", "clip_on": False}


@dataclass(frozen=True)
class Plot:
    """One row of panels. Its `rankings` have one candidate for each point."""

    rankings: list[Ranking]
    x: Column
    by: Column | None
    scores: Sequence[Column]

    @property
    def lines(self) -> dict[str, list[Candidate]]:
        """Each line's name, and its candidates with the best first."""
        lines: dict[str, list[Candidate]] = {}
        for each in (each for ranking in self.rankings for each in ranking.candidates):
            name = value_text(each.value(str(self.by.what))) if self.by else ""
            lines.setdefault(name, []).append(each)
        return {name: lines[name] for name in sorted(lines, key=in_order)}

    def to_json(self) -> dict[str, Any]:
        """Return the caption, the notes and the numbers that are drawn."""
        x, by = str(self.x.what), [str(self.by.what)] if self.by else []
        whole = best_per([ranking.among or ranking for ranking in self.rankings], by)
        points = [
            each.values([*by, x])
            | {"status": each.status}
            | {column.label: each.score(*_measure(column)) for column in self.scores}
            for line in self.lines.values()
            for each in sorted(line, key=lambda each: in_order(value_text(each.value(x))))
        ]
        notes = dict.fromkeys(note for ranking in whole for note in cautions(ranking))
        return {"caption": caption(self.rankings), "notes": list(notes), "points": points}


def plots(
    rankings: Sequence[Ranking], x: Column, by: Column | None, scores: Sequence[Column]
) -> list[Plot]:
    """Return a plot for each ranking, or one for all if `x` or `by` is what sets them apart."""
    for column in (x, by):
        if column and column.is_number:
            raise UsageError(f"--x and --by take a setting, and {column.what} is not one.")
    keys = [str(column.what) for column in (by, x) if column]
    best = [ranking for ranking in best_per(rankings, keys) if ranking.record]
    if not any(each.scored for ranking in best for each in ranking.candidates):
        raise UsageError("no run has finished, so there is no score to draw.")

    def separates(key: str) -> bool:
        values = [{repr(each.value(key)) for each in r.candidates} for r in best]
        return sum(map(len, values)) == len(set().union(*values)) == len(best)

    together = len({ranking.metric for ranking in best}) == 1 and any(map(separates, keys))
    found = []
    for group in [best] if together else [[ranking] for ranking in best]:
        found.append(plot := Plot(group, x, by, scores or _usual_scores(group[0])))
        for key in (key for ranking in group for key in ranking.versions if key not in keys):
            if any(
                len({e.provenance.get(key) for e in line} - {None}) > 1
                for line in plot.lines.values()
            ):
                raise UsageError(
                    f"one line would join runs that differ in {key}, which mlpx compare shows.",
                    "Name fewer folders" + f", or add: --by {key}" * (key != RERUN),
                )
        if len(plot.lines) > len(STYLES):
            raise UsageError(
                f"{keys[0]} has {len(plot.lines)} values, and a figure holds {len(STYLES)} lines.",
                "Choose some with --where.",
            )
    return found


def _usual_scores(ranking: Ranking) -> list[Column]:
    """Return the score that ranks and the one that is reported, as far as there are such rows."""
    first, *_, last = shown_scores(ranking)
    usual = [each for each in (first, last) if ranking.record and ranking.record["rows"][each.part]]
    return [Column(each, str(each)) for each in usual or [Measure("train", ranking.metric)]]


def draw_plots(figure: Figure, plots: Sequence[Plot], scales: Scales) -> None:
    several, most = len(plots) > 1, max(len(plot.scores) for plot in plots)
    height = PANEL_HEIGHT * -(-most // MAX_PANELS) + 0.3 * several
    figure.set_size_inches(WIDTH if most > 1 or several else WIDTH * 2 / 3, height * len(plots))
    for plot, part in zip(plots, figure.subfigures(len(plots), squeeze=False).flat, strict=True):
        _draw(part, plot, scales)
    if several:
        for table, part in zip(tables([p.rankings[0] for p in plots]), figure.subfigs, strict=True):
            part.suptitle(label(table.heading, LEGEND_CHARACTERS), size="medium")


def _draw(figure: SubFigure, plot: Plot, scales: Scales) -> None:
    lines, key, count = plot.lines, str(plot.x.what), len(plot.scores)
    values = [each.value(key) for line in lines.values() for each in line]
    numeric = all(type(value) in (int, float) for value in values)
    names = sorted(set(map(value_text, values)), key=in_order)
    styles: list[dict[str, Any]] = [
        STYLES[n] | LINE | {"marker": MARKERS[n]} | ({} if numeric else DOTS)
        for n in range(len(lines))
    ]
    legend = [(Line2D([], [], **s), shortened(n, 30)) for s, n in zip(styles, lines, strict=True)]
    marks: dict[str, Line2D] = {}
    for number, column in enumerate(plot.scores, 1):
        axes = figure.add_subplot(-(-count // MAX_PANELS), min(count, MAX_PANELS), number)
        for position, (line, style) in enumerate(zip(lines.values(), styles, strict=True)):
            if numeric:
                x = np.array([each.value(key) for each in line], float)
            else:  # Names have no order to join them by, so their points stand side by side.
                x = np.array([names.index(value_text(each.value(key))) for each in line], float)
                x += (position - (len(lines) - 1) / 2) * 0.5 / len(lines)
            ranked = any(r.validates and set(line) <= set(r.candidates) for r in plot.rankings)
            marks |= _draw_line(axes, x, line, _measure(column), style, key if ranked else None)
        if numeric:
            _number_axis(axes, np.unique(values), scales.log_x)
        else:
            axes.set_xticks(range(len(names)), [shortened(name, 18) for name in names])
            axes.set_xlim(-0.5, len(names) - 0.5)
        if _ticks_overlap(axes):
            for text in axes.get_xticklabels():
                text.set(rotation=35, ha="right", rotation_mode="anchor")
        log_y_if_it_suits(axes, _measure(column).name, scales.log_y, factor=3)
        axes.margins(y=0.07)
        axes.set(xlabel=_label(plot.x), ylabel=_label(column))
    if (runs := max(len(each.scored) for line in lines.values() for each in line)) > 1:
        marks[f"s.d. of {runs} runs"] = Line2D(
            [], [], color="black", marker="|", linestyle="", ms=8
        )
    entries = [*(legend if plot.by else ()), *((marks[name], name) for name in sorted(marks))]
    if entries:
        title = plot.by and _label(plot.by)
        figure.legend(
            *zip(*entries, strict=True), title=title, loc="outside right center", handlelength=2.6
        )


def _draw_line(
    axes: Axes,
    x: np.ndarray,
    line: list[Candidate],
    measure: Measure,
    style: dict[str, Any],
    chosen_by: str | None,
) -> dict[str, Line2D]:
    """Draw one line, and return the legend's entries for its marks.

    A setting with a run that did not finish gets a cross, as the others' mean would flatter it.
    """
    complete = np.array([each.is_complete for each in line])
    means, spreads = np.array([each.score(*measure) for each in line], float).T
    means, order = np.where(complete, means, np.nan), np.argsort(x)
    colour = style["color"]
    marks: dict[str, Line2D] = {}
    axes.plot(x[order], means[order], **style)
    axes.errorbar(x, means, spreads, fmt="none", color=colour, elinewidth=0.8, capsize=2)
    if not complete.all():
        # The crosses stand at the axis's worse end.
        y = np.full((~complete).sum(), float(as_loss(measure.name, 1) > as_loss(measure.name, 0)))
        axes.plot(x[~complete], y, color=colour, transform=axes.get_xaxis_transform(), **CROSS)
        states = sorted({each.status for each in line if not each.is_complete})
        marks |= {state: Line2D([], [], color="black", **CROSS) for state in states}
    if chosen_by and is_tunable(chosen_by) and len(line) > 1 and complete[0]:
        at_edge = edge(line[0], line, chosen_by)
        ring = RING | {"marker": "s"} if at_edge else RING
        axes.plot(x[0], means[0], color=colour, **ring)
        name = "best, at grid edge" if at_edge else "best on validation"
        marks[name] = Line2D([], [], color="black", **ring)
    return marks


def _number_axis(axes: Axes, values: np.ndarray, logarithmic: bool | None) -> None:
    """By default, take a logarithmic axis if it spaces the values more evenly."""
    positive = values[values > 0]
    if logarithmic is None and values[0] >= 0 and len(positive) > 1:
        gaps = np.diff(np.log(positive)), np.diff(positive)
        unevenness = [each.std() / each.mean() for each in gaps]
        logarithmic = unevenness[0] < unevenness[1] or positive[-1] >= 100 * positive[0]
    if logarithmic and len(positive) == len(values):
        axes.set_xscale("log")
        if values[-1] < 100 * values[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif logarithmic and len(positive):  # Zero keeps a place, as a weight decay's must.
        axes.set_xscale("symlog", linthresh=positive[0], linscale=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    places = axes.xaxis.get_transform().transform(values.astype(float))
    if len(values) == 1 or np.diff(places).min() > np.ptp(places) / (1.5 * MAX_TICKS):
        axes.set_xticks(values)
        axes.set_xticks([], minor=True)


def _ticks_overlap(axes: Axes) -> bool:
    scale = axes.xaxis.get_transform().transform
    gaps = np.diff(scale(np.array(axes.get_xticks(), float))) / np.ptp(
        scale(np.array(axes.get_xlim()))
    )
    longest = max(len(text.get_text()) for text in axes.get_xticklabels())
    return bool(len(gaps) and gaps.min() * AXIS_CHARACTERS < longest)


def _measure(column: Column) -> Measure:
    if not isinstance(column.what, Measure):
        raise UsageError(f"--y takes a score, such as test.accuracy, and not {column.what}.")
    return column.what


def _label(column: Column) -> str:
    if column.label != str(column.what):
        return label(column.label, 60)
    return column.label.replace("_", " ") if column.is_number else short_name(column.label)
