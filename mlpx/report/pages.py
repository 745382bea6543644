"""Gathers what the HTML pages show, and fills their templates."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mlpx.config.metrics import main_metric, ranking_metric
from mlpx.errors import listed
from mlpx.report import run_charts, standings, summary, sweep_charts
from mlpx.report.charts import image_url
from mlpx.report.held_out import HeldOut, Insights, held_out
from mlpx.report.ranking import Ranking, rank, runs_in, sweep_metric
from mlpx.report.text import figure, printable
from mlpx.runs.folder import Record, RunFolder, SweepFolder, as_yaml

MOST_TARGETS = 6

Charts = list[tuple[str, str]]  # Titles and data URLs.


def run_page(folder: RunFolder, insights: Insights) -> str:
    record, history, held = folder.record(), folder.history(), held_out(folder)
    metric, columns = main_metric(record["task"]), summary.score_columns(record)
    curves = [
        (name, run_charts.learning_curve(history, name, record["best_epoch"]))
        for name in ("loss", metric)
        if history
    ]
    importance = insights.importance and run_charts.importance(
        insights.importance, ranking_metric(record["task"])
    )
    headline = (
        (metric, "r2", "mae")
        if record["task"] == "regression"
        else (metric, "f1", "roc_auc", "log_loss")
    )
    name = Path(record["data"]["name"]).name or record["data"]["name"]
    return _render(
        "run.html",
        title=f"{name}: {listed(record['target']['names'], 3)}" if record["columns"] else name,
        path=str(folder.path),
        record=record,
        outcome=summary.outcome(record),
        headline=[
            (name, *(columns[c].get(name) for c in list(columns)[-2:]))
            for name in headline
            if columns
        ],
        parts=list(columns),
        scores=summary.score_rows(columns),
        curves=curves,
        held=held,
        answer_charts=_answer_charts(held, record) if held else [],
        class_scores=_class_scores(held, record) if held and record["target"]["classes"] else [],
        insights=insights,
        importance=importance,
        shown_columns=run_charts.SHOWN_COLUMNS,
        facts=summary.facts(record),
        columns=summary.column_rows(record),
        layers=summary.layer_rows(record),
        command=f"mlpx train --from {shlex.quote(str(folder.path))}",
        config=as_yaml(record["config"]).splitlines(),
    )


def _answer_charts(held: HeldOut, record: Record) -> Charts:
    answers, classes = held.answers, record["target"]["classes"]
    if classes:
        return [
            ("confusion matrix", run_charts.confusion(answers.confusion(), classes)),
            ("ROC curve", run_charts.roc(answers, classes)),
            ("calibration", run_charts.calibration(answers)),
        ]
    kinds = {
        "predicted against true": run_charts.predicted_against_true,
        "residuals": run_charts.residuals,
    }
    return [
        (title, draw(answers.truth[:, place], answers.predicted[:, place], name))
        for place, name in enumerate(record["target"]["names"][:MOST_TARGETS])
        for title, draw in kinds.items()
    ]


def _class_scores(held: HeldOut, record: Record) -> list[tuple[Any, ...]]:
    found, predicted, present = (counts[:-1] for counts in held.answers.counts)
    with np.errstate(all="ignore"):
        ratios = found / predicted, found / present, 2 * found / (predicted + present)
    scores = ([None if np.isnan(value) else float(value) for value in each] for each in ratios)
    return list(zip(record["target"]["classes"], present.tolist(), *scores, strict=True))


def sweep_page(folder: SweepFolder) -> str:
    rankings = rank(runs_in(folder), sweep_metric(folder))
    statuses = [run.status for ranking in rankings for s in ranking.settings for run in s.runs]
    return _render(
        "sweep.html",
        title=f"A sweep of {len(statuses):,} trials",
        path=str(folder.path),
        outcome=", ".join(
            f"{statuses.count(status):,} {status}" for status in sorted(set(statuses))
        ),
        sections=[_section(ranking) for ranking in rankings],
    )


def _section(ranking: Ranking) -> dict[str, Any]:
    differences, metric = ranking.differences(), ranking.metric
    pairs = list(zip(ranking.settings, differences, strict=True))
    scored = [
        (values, score)
        for s, values in pairs
        if (score := s.score("validation", metric)[0]) is not None
    ]
    against = [
        (
            key,
            sweep_charts.score_against(
                key, [v[key] for v, _ in scored], [s for _, s in scored], metric
            ),
        )
        for key in differences[0]
        if scored
    ]
    histories = [RunFolder(setting.runs[0].path).history() for setting in ranking.settings]
    part = "validation" if scored else "train"
    names = (
        ["loss", main_metric(ranking.record["task"])] if ranking.record and any(histories) else []
    )
    return {
        "title": standings.title(ranking),
        "keys": list(differences[0]),
        "scores": standings.shown_scores(ranking),
        "settings": pairs,
        "against": against,
        "curves": [(name, sweep_charts.overlaid(histories, f"{part}_{name}")) for name in names],
    }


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
        "value_text": standings.value_text,
        "run_count": standings.run_count,
    }
    return environment.get_template(template).render(values)
