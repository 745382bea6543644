"""Write one HTML page about a run or a sweep, or its curves as a figure. Both work offline.

examples:
  mlpx report latest
  mlpx report latest 'task.costs={Yes:5,No:1}' -o costs.html
  mlpx report outputs/my_sweep -o sweep.html
  mlpx report outputs/my_sweep -o curves.pdf --where optimizer=adam,lion
  mlpx report latest -o curves.pdf --x step --log xy
"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.commands.arguments import CommandLine, check_output, chosen_folder
from mlpx.commands.compare import add_where
from mlpx.config.settings import Flat
from mlpx.config.stages import Stage
from mlpx.errors import UsageError

if TYPE_CHECKING:
    from mlpx.runs.folder import RunFolder, SweepFolder

PAGES, FIGURES = ("html", "htm"), ("svg", "pdf")
MAX_TABLES = 12  # The most rankings in one figure.


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("report", __doc__)
    parser.takes_run("the folder of a run or a sweep, or `latest`")
    parser.takes_trust()
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="task.threshold or task.costs, for a run"
    )
    parser.takes_force()
    add_where(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="a page (.html) or the curves (.svg, .pdf); by default report.html in the folder",
    )
    parser.add_argument("--x", choices=("epoch", "step"), help="what a figure's curves go by")
    parser.add_argument("--log", choices=("x", "y", "xy", "none"), help="its logarithmic axes")
    options = parser.read(arguments)

    from mlpx.console import print_result
    from mlpx.runs.folder import RunFolder
    from mlpx.runs.outputs import output

    folder = chosen_folder(options.run)
    path = options.output or folder.report
    if (file_type := path.suffix.lower()[1:]) not in (*PAGES, *FIGURES):
        raise UsageError(f"the output's name must end in .html, .svg or .pdf, unlike {path}.")
    if options.where and isinstance(folder, RunFolder):
        raise UsageError(f"--where chooses among a sweep's trials, and {folder.path} is one run.")
    if (options.x or options.log) and file_type in PAGES:
        raise UsageError("--x and --log are for a figure.", "Add -o curves.pdf")
    check_output(path, folder)
    if not options.output and path.is_symlink():
        folder.check_no_links()
    changes = None
    if options.overrides:
        from mlpx.config.hydra.compose import parse_values

        changes = parse_values(options.overrides, Stage.DECISION, "report")
        if not isinstance(folder, RunFolder) or file_type not in PAGES:
            raise UsageError(f"{min(changes)} is for the page of one run.")

    content = (
        _page(folder, options, changes)
        if file_type in PAGES
        else _figure(folder, options, file_type)
    )
    with output(path, force=options.force) as draft:
        draft.write_bytes(content)
    print_result(str(path))


def _page(folder: "RunFolder | SweepFolder", options: Namespace, changes: Flat | None) -> bytes:
    from mlpx.reports.pages import run_page, sweep_page
    from mlpx.runs.folder import SweepFolder

    if isinstance(folder, SweepFolder):
        return sweep_page(folder, options.where).encode(errors="replace")
    from mlpx.commands.process import set_up_jax
    from mlpx.reports.insights import insights
    from mlpx.runs.run import Run

    run = Run.open(folder, changes)
    if run.record["columns"] or options.trust_code:  # No other page needs JAX.
        set_up_jax()
    return run_page(run, insights(run, options.trust_code)).encode(errors="replace")


def _figure(folder: "RunFolder | SweepFolder", options: Namespace, file_type: str) -> bytes:
    from mlpx.comparison.ranking import rank_sweep
    from mlpx.comparison.table import tables
    from mlpx.reports.charts import rendered
    from mlpx.reports.curves import Scales, has_curves, run_curves, sweep_curves
    from mlpx.runs.folder import RunFolder

    scales = Scales(options.x, *(options.log and axis in options.log for axis in "xy"))
    no_curves = UsageError(f"{folder.path} has no curves, as no epoch has ended there.")
    if isinstance(folder, RunFolder):
        record, history = folder.record(), folder.history()
        if not history:
            raise no_curves
        return rendered(
            lambda figure: run_curves(figure, record, history, scales), file_type, paper=True
        )
    drawn = list(filter(has_curves, tables(rank_sweep(folder, options.where))))
    if not drawn:
        raise no_curves
    if len(drawn) > MAX_TABLES:
        raise UsageError(
            f"{folder.path} spans {len(drawn)} data sets or splits; a figure holds {MAX_TABLES}.",
            "Choose some with --where, or write a page.",
        )
    return rendered(lambda figure: sweep_curves(figure, drawn, scales), file_type, paper=True)
