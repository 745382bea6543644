"""Gathers what the HTML pages show, and fills their templates."""

import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mlpx.errors import listed, printable
from mlpx.report import ranking_formats, run_charts, summary, sweep_charts
from mlpx.report.charts import image_url
from mlpx.report.held_out import HeldOut, Insights, held_out
from mlpx.report.ranking import Ranking, damage_notes, rank_sweep
from mlpx.report.sections import Section
from mlpx.report.text import figure
from mlpx.storage.files import DamagedError
from mlpx.storage.folder import RunFolder, SweepFolder, as_yaml
from mlpx.storage.records import Line, RunRecord
from mlpx.tasks import TASKS

Charts = list[tuple[str, str]]  # Titles and data URLs.
# Each gives its sections of a run's page, or none if the run has nothing to show there.
SECTIONS: tuple[Callable[[RunFolder, Insights], list[Section]], ...] = ()


def run_page(folder: RunFolder, insights: Insights) -> str:
    record, history, held = folder.record(), folder.history(), held_out(folder)
    task, columns = TASKS[record["task"]], summary.score_columns(record)
    curves = [
        (name, run_charts.learning_curve(history, name, record["best_epoch"]))
        for name in ("loss", task.main_metric)
        if history
    ]
    importance = insights.importance and run_charts.importance(
        insights.importance, task.ranking_metric
    )
    held_and_baseline = list(columns.values())[-2:]
    headline = [
        (n, *(scores.get(n) for scores in held_and_baseline)) for n in task.headline_metrics
    ]
    name = Path(record["data"]["name"]).name or record["data"]["name"]
    return _render(
        "run.html",
        title=f"{name}: {listed(record['target']['names'], 3)}" if record["columns"] else name,
        path=str(folder.path),
        record=record,
        outcome=summary.outcome(record),
        headline=headline if columns else [],
        parts=list(columns),
        scores=summary.score_rows(columns, record["interval"]),
        giveaways=summary.giveaway_lines(record),
        curves=curves,
        held=held,
        answer_charts=_answer_charts(held, record) if held else [],
        class_scores=_class_scores(held, record) if held and record["target"]["classes"] else [],
        insights=insights,
        importance=importance,
        shown_columns=run_charts.SHOWN_COLUMNS,
        sections=[section for make in SECTIONS for section in make(folder, insights)],
        facts=summary.facts(record),
        columns=summary.column_rows(record),
        layers=summary.layer_rows(record),
        command=f"mlpx train --from {shlex.quote(str(folder.path))}",
        config=as_yaml(record["config"]).splitlines(),
    )


def _answer_charts(held: HeldOut, record: RunRecord) -> Charts:
    return [
        (title, chart)
        for title in TASKS[record["task"]].charts
        for chart in run_charts.ANSWER_CHARTS[title](held.answers, record["target"])
    ]


def _class_scores(held: HeldOut, record: RunRecord) -> list[tuple[Any, ...]]:
    found, predicted, present = (counts[0, :-1] for counts in held.answers.counts)
    with np.errstate(all="ignore"):
        ratios = found / predicted, found / present, 2 * found / (predicted + present)
    scores = ([None if np.isnan(value) else float(value) for value in each] for each in ratios)
    return list(
        zip(record["target"]["classes"], present.astype(int).tolist(), *scores, strict=True)
    )


def sweep_page(folder: SweepFolder) -> str:
    rankings = rank_sweep(folder)
    statuses = Counter(run.status for ranking in rankings for run in ranking.runs)
    return _render(
        "sweep.html",
        title=f"A sweep of {statuses.total():,} trials",
        path=str(folder.path),
        outcome=", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items())),
        damage=damage_notes(rankings),
        sections=[_section(ranking) for ranking in rankings],
    )


def _section(ranking: Ranking) -> dict[str, Any]:
    differences, metric = ranking.differences(), ranking.metric
    pairs = list(zip(ranking.candidates, differences, strict=True))
    scores = [candidate.score("validation", metric)[0] for candidate in ranking.candidates]
    scored = [pair for pair in zip(differences, scores, strict=True) if pair[1] is not None]
    against = []
    for key in differences[0] if scored else ():
        values, means = zip(*((each[key], mean) for each, mean in scored), strict=True)
        against.append((key, sweep_charts.score_against(key, values, means, metric)))
    histories = [_history(candidate.runs[0].path) for candidate in ranking.candidates]
    part = "validation" if scored else "train"
    record = ranking.record
    names = ["loss", TASKS[record["task"]].main_metric] if record and any(histories) else []
    return {
        "title": ranking_formats.title(ranking),
        "keys": list(differences[0]),
        "scores": ranking_formats.shown_scores(ranking),
        "settings": pairs,
        "against": against,
        "curves": [(name, sweep_charts.overlaid(histories, f"{part}_{name}")) for name in names],
    }


def _history(path: Path) -> list[Line]:
    with suppress(DamagedError):
        return RunFolder(path).history()
    return []


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("mlpx.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: printable(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    environment.filters |= {
        "figure": figure,
        "image_url": image_url,
        "value_text": ranking_formats.value_text,
        "run_count": ranking_formats.run_count,
    }
    return environment.get_template(template).render(values)
