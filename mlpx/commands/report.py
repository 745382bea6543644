"""Write one HTML page about a run or about many, or a figure for a paper. Both work offline.

examples:
  mlpx report latest
  mlpx report latest 'task.costs={Yes:5,No:1}' -o costs.html
  mlpx report outputs/a outputs/b -o study.html
  mlpx report outputs/study --x optimizer.learning_rate --by optimizer -o rates.pdf
  mlpx report outputs/study --by optimizer -o curves.pdf      each one's best learning curves
  mlpx report latest -o curves.pdf --x step --log xy
"""

from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.config.stages import Stage
from mlpx.console import print_json, print_note, print_result


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("report", __doc__)
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="runs, sweeps, or folders of them; after one run, task.threshold or task.costs",
    )
    parser.takes_trust()
    parser.takes_force()
    parser.takes_where()
    parser.takes_metric()
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="a page (.html) or a figure (.pdf, .svg, .png); by default report.html",
    )
    add("--x", metavar="KEY", help="a setting to draw scores against; for curves, epoch or step")
    add("--by", metavar="KEY", help="a line for each value of this setting or group")
    add("--y", action="append", default=[], metavar="SCORE", help="such as test.accuracy")
    add("--log", choices=("x", "y", "xy", "none"), help="the figure's logarithmic axes")
    parser.takes_json("the path, and a figure's caption, notes and points")
    options = parser.read(arguments)

    from mlpx.commands.process import set_up_jax
    from mlpx.comparison.gather import folders_named
    from mlpx.reports.write import Request, write_report

    first, *others = options.paths
    overrides = [each for each in others if "=" in each and not Path(each).is_dir()]
    folders = folders_named([first, *(e for e in others if e not in overrides)], chosen_folder)
    changes = None
    if overrides:
        from mlpx.config.hydra.compose import parse_values

        changes = parse_values(overrides, Stage.DECISION, "report")
    names = "where", "metric", "x", "by", "y", "log", "trust_code", "force"
    given = {name: getattr(options, name) for name in names}
    request = Request(**given, changes=changes, before_jax=set_up_jax)
    written = write_report(folders, options.output, request)
    for plot in written["plots"]:
        print_note(f"caption  {plot['caption']}", *(f"note     {note}" for note in plot["notes"]))
    print_json(written) if options.json else print_result(written["path"])
