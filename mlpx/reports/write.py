"""Writes what `mlpx report` is asked for: a page or a figure, of one run or of many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpx.comparison.columns import pick_columns
from mlpx.comparison.gather import Folders, ranked
from mlpx.comparison.ranking import Ranking, best_per
from mlpx.comparison.table import tables
from mlpx.config.settings import Flat
from mlpx.errors import UsageError, listed
from mlpx.reports.charts import rendered
from mlpx.reports.curves import has_curves, run_curves, sweep_curves
from mlpx.reports.paper import Scales
from mlpx.reports.score_figure import Plot, draw_plots, plots
from mlpx.runs.folder import RunFolder
from mlpx.runs.outputs import check_output, output

PAGES, FIGURES = ("html", "htm"), ("pdf", "svg", "png")
MAX_TABLES = 12  # The most rankings in one figure.
BY_TIME = (None, "epoch", "step")  # With these for `x`, a figure shows learning curves.


@dataclass(frozen=True)
class Request:
    """The options of `mlpx report`."""

    where: Sequence[str] = ()
    metric: str | None = None
    x: str | None = None
    by: str | None = None
    y: Sequence[str] = ()
    log: str | None = None
    changes: Flat | None = None  # A threshold or costs.
    trust_code: bool = False
    force: bool = False
    before_jax: Callable[[], None] = lambda: None

    @property
    def scales(self) -> Scales:
        log_x, log_y = (axis in self.log if self.log else None for axis in "xy")
        return Scales(self.x if self.x in BY_TIME else None, log_x, log_y)


def write_report(folders: Folders, path: Path | None, request: Request) -> dict[str, Any]:
    """Write the file. Return its `path` and, for each plot of scores, what is in it."""
    lone = folders[0] if len(folders) == 1 else None
    if not path and lone and lone.report.is_symlink():
        lone.check_no_links()
    path = path or (lone.report if lone else Path("report.html"))
    file_type = path.suffix.lower()[1:]
    _check(request, path, file_type, lone if isinstance(lone, RunFolder) else None)
    for folder in folders:
        check_output(path, folder)
    drawn: list[Plot] = []
    if isinstance(lone, RunFolder):
        content = (
            _run_page(lone, request)
            if file_type in PAGES
            else _run_figure(lone, request, file_type)
        )
    else:
        rankings = ranked(folders, request.where, request.metric)
        drawn = _plots(rankings, request)
        content = _of_many(folders, rankings, drawn, request, file_type)
    with output(path, force=request.force) as draft:
        draft.write_bytes(content)
    return {"path": str(path), "plots": [plot.to_json() for plot in drawn]}


def _check(request: Request, path: Path, file_type: str, run: RunFolder | None) -> None:
    if file_type not in (*PAGES, *FIGURES):
        raise UsageError(f"the output's name must end in .html, .pdf, .svg or .png, unlike {path}.")
    if request.log not in (None, "x", "y", "xy", "none"):
        raise UsageError(f"--log takes x, y, xy or none, and not {request.log}.")
    curves = request.x in BY_TIME
    if run and (request.where or request.by or request.metric or not curves):
        raise UsageError(
            f"--where, --by, --metric and --x KEY choose among runs, and {run.path} is one run."
        )
    if curves and (request.x or request.log) and file_type in PAGES:
        raise UsageError("--x and --log are for a figure.", "Add -o curves.pdf")
    if curves and request.y:
        raise UsageError("--y chooses the scores to draw against a setting.", "Add --x KEY")
    if request.changes and not (run and file_type in PAGES):
        raise UsageError(f"{min(request.changes)} is for the page of one run.")


def _run_page(folder: RunFolder, request: Request) -> bytes:
    from mlpx.reports.insights import insights
    from mlpx.reports.pages import run_page
    from mlpx.runs.run import Run

    run = Run.open(folder, request.changes)
    if run.record["columns"] or request.trust_code:  # No other page needs JAX.
        request.before_jax()
    return run_page(run, insights(run, request.trust_code)).encode(errors="replace")


def _run_figure(folder: RunFolder, request: Request, file_type: str) -> bytes:
    record, history = folder.record(), folder.history()
    if not history:
        raise UsageError(f"{folder.path} has no curves, as no epoch has ended there.")
    return rendered(
        lambda figure: run_curves(figure, record, history, request.scales), file_type, paper=True
    )


def _plots(rankings: list[Ranking], request: Request) -> list[Plot]:
    if not request.x or request.x in BY_TIME:
        return []
    runs = [run for ranking in rankings for run in ranking.runs]
    x, *by = pick_columns(filter(None, [request.x, request.by]), runs)
    if len(by) > bool(request.by):
        raise UsageError("--x and --by take one setting each.")
    return plots(rankings, x, by[0] if by else None, pick_columns(request.y, runs))


def _of_many(
    folders: Folders, rankings: list[Ranking], drawn: list[Plot], request: Request, file_type: str
) -> bytes:
    def figure_of(parts: Sequence[Any], draw: Callable[..., None], file_type: str) -> bytes:
        if len(parts) > MAX_TABLES:
            raise UsageError(
                f"the runs span {len(parts)} data sets or splits; a figure holds {MAX_TABLES}.",
                "Choose some with --where.",
            )
        return rendered(lambda figure: draw(figure, parts, request.scales), file_type, paper=True)

    if drawn and file_type in FIGURES:
        return figure_of(drawn, draw_plots, file_type)
    rankings = best_per(rankings, [request.by.partition("=")[0]] if request.by else [])
    paths = listed((folder.path for folder in folders), 3)
    if file_type in PAGES:
        from mlpx.reports.pages import study_page

        figure = figure_of(drawn, draw_plots, "svg") if drawn else None
        return study_page(paths, rankings, request.where, figure).encode(errors="replace")
    if not (curved := list(filter(has_curves, tables(rankings)))):
        raise UsageError(f"{paths} has no curves, as no epoch has ended there.")
    return figure_of(curved, sweep_curves, file_type)
