"""Gathers what the HTML pages show, and fills their templates."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mlpx.comparison.columns import Score
from mlpx.comparison.ranking import Ranking, damage_notes
from mlpx.comparison.table import Table, tables
from mlpx.console import figure, for_shell, value_text
from mlpx.errors import counted, listed, printable
from mlpx.records import RunRecord
from mlpx.reports import boundary, effect_charts, reconstructions, run_charts, sweep_charts
from mlpx.reports.charts import chart, image_url, rendered, svg_url
from mlpx.reports.curves import has_curves, sweep_curves
from mlpx.reports.decision_charts import decision_sections
from mlpx.reports.insights import Insights
from mlpx.reports.layer_charts import layer_sections
from mlpx.reports.sections import Section
from mlpx.runs import describe
from mlpx.runs.folder import as_yaml
from mlpx.runs.run import HeldOut, Run
from mlpx.tasks import TASKS

Charts = list[tuple[str, str]]  # Titles and data URLs.
# Each returns its sections of a run's page, or [] if the run has nothing to show there.
SECTIONS: tuple[Callable[[Run, Insights], list[Section]], ...] = (
    boundary.sections,
    reconstructions.sections,
    effect_charts.sections,
    decision_sections,
    layer_sections,
)


def run_page(run: Run, insights: Insights) -> str:
    folder, record, history, held = run.folder, run.record, run.folder.history(), run.held_out()
    task, columns = TASKS[record["task"]], describe.score_columns(record)
    curves = [
        (name, run_charts.learning_curve(history, name, record))
        for name in dict.fromkeys(["loss", task.main_metric])
        if history
    ]
    importance = insights.importance and run_charts.importance(
        insights.importance, task.ranking_metric
    )
    held_and_baseline = list(columns.values())[-2:]
    headline = [
        (n, *(scores.get(n) for scores in held_and_baseline))
        for n in describe.headline_metrics(record)
    ]
    name = Path(record["data"]["name"]).name or record["data"]["name"]
    return _render(
        "run.html",
        title=f"{name}: {listed(record['target']['names'], 3)}" if record["columns"] else name,
        path=folder.name,
        record=record,
        outcome=describe.outcome(record),
        headline=headline if columns else [],
        parts=list(columns),
        scores=describe.score_rows(columns, record["interval"]),
        # Without its scores, the line would only repeat a warning.
        leaks=describe.leak_lines(record) if record["test_without"] else [],
        curves=curves,
        held=held,
        prediction_charts=_prediction_charts(held, record) if held else [],
        class_scores=_class_scores(held, record) if held and record["target"]["classes"] else [],
        insights=insights,
        importance=importance,
        shown_columns=run_charts.SHOWN_COLUMNS,
        sections=[section for make in SECTIONS for section in make(run, insights)],
        facts=describe.facts(record),
        columns=describe.column_rows(record),
        layers=describe.layer_rows(record),
        command=f"mlpx train --from {for_shell(str(folder.path))}",
        config=as_yaml(record["config"]).splitlines(),
    )


def _prediction_charts(held: HeldOut, record: RunRecord) -> Charts:
    task, predictions = TASKS[record["task"]], held.predictions
    return [
        (title, url)
        for title in task.charts
        for url in run_charts.PREDICTION_CHARTS[title](predictions, record["target"])
    ] + [(title, chart(draw)(predictions)) for title, draw in task.custom_charts.items()]


def _class_scores(held: HeldOut, record: RunRecord) -> list[tuple[Any, ...]]:
    found, predicted, present = (counts[0, :-1] for counts in held.predictions.counts)
    with np.errstate(all="ignore"):
        ratios = found / predicted, found / present, 2 * found / (predicted + present)
    scores = ([None if np.isnan(value) else float(value) for value in each] for each in ratios)
    rows = held.predictions.confusion().sum(1).tolist()
    return list(zip(record["target"]["classes"], rows, *scores, strict=True))


def study_page(
    path: str,
    rankings: Sequence[Ranking],
    conditions: Sequence[str] = (),
    plot: bytes | None = None,
) -> str:
    """Return the page of a sweep, or of any runs. `plot` is a figure to show first, as SVG."""
    statuses = Counter(run.status for each in rankings for run in (each.among or each).runs)
    where = f" with {listed(conditions)}" if conditions else ""
    return _render(
        "sweep.html",
        title=f"A comparison of {counted(statuses.total(), 'run')}{where}",
        path=path,
        plot=plot and svg_url(plot),
        outcome=", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items())),
        damage=damage_notes(rankings),
        sections=[
            (table.led_by(rank="rank", trial="run"), _scores_against(table), _curves(table))
            for table in tables(rankings)
        ],
    )


def _scores_against(table: Table) -> Charts:
    ranking, charts = table.ranking.among or table.ranking, []
    scores = [candidate.score("validation", ranking.metric)[0] for candidate in ranking.candidates]
    scored = [p for p in zip(ranking.differences.values, scores, strict=True) if p[1] is not None]
    for key in ranking.differences.leading if scored else ():
        values, means = zip(*((each[key], mean) for each, mean in scored), strict=True)
        charts.append((key, sweep_charts.score_against(key, values, means, ranking.metric)))
    return charts


def _curves(table: Table) -> str | None:
    if not has_curves(table):
        return None
    return svg_url(rendered(lambda figure: sweep_curves(figure, [table]), paper=True))


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("mlpx.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: printable(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    environment.filters |= {"figure": figure, "image_url": image_url, "value_text": value_text}
    environment.globals["Score"] = Score
    return environment.get_template(template).render(values)
