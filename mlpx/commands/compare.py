"""Rank runs and sweeps on their validation rows, averaged over seeds, splits and folds.

examples:
  mlpx compare                      everything under outputs/
  mlpx compare latest --metric roc_auc
  mlpx compare --where optimizer=adam --where tags=paper --format latex
  mlpx compare outputs/a outputs/b --json
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.errors import UsageError, printable


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("compare", __doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="runs, sweeps, or folders of them")
    parser.add_argument("--metric", help="by default log_loss or rmse")
    add_where(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=("text", "csv", "markdown", "latex"), help="the style")
    output.add_argument("--json", action="store_true", help="print a list of settings, best first")
    options = parser.read(arguments)

    from mlpx.comparison.candidates import Entry, runs_in
    from mlpx.comparison.formats import as_csv, as_json, as_text
    from mlpx.comparison.paper_tables import as_latex, as_markdown
    from mlpx.comparison.ranking import damage_notes, rank
    from mlpx.comparison.where import matching
    from mlpx.console import print_result, warn
    from mlpx.runs.find import OUTPUTS, folders_under
    from mlpx.runs.folder import SweepFolder

    folders = [] if options.paths else list(folders_under(OUTPUTS))
    for name in options.paths:
        folders += [] if name == "latest" else list(folders_under(Path(name)))
        if name == "latest" or not any(folders_under(Path(name))):
            folders.append(chosen_folder(name))
    runs: dict[Path, Entry] = {}
    for folder in folders:
        try:
            runs |= {run.path.resolve(): run for run in runs_in(folder)}
        except UsageError as error:
            if len(folders) == 1:
                raise
            warn([f"left out: {error}"])
    if not runs:
        raise UsageError(
            f"there is no run under {' '.join(options.paths) or OUTPUTS.absolute()}.",
            "Start one: mlpx train",
        )
    metric = options.metric
    if not metric and len(folders) == 1 and isinstance(folders[0], SweepFolder):
        metric = folders[0].record()["metric"]
    rankings = rank(matching(list(runs.values()), options.where), metric)
    warn(damage_notes(rankings))
    if options.json:
        print(json.dumps(as_json(rankings)))
    elif options.format in ("csv", "markdown", "latex"):
        lines = {"markdown": as_markdown, "latex": as_latex}.get(options.format)
        text = "\n".join([*map(printable, lines(rankings)), ""]) if lines else as_csv(rankings)
        sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8, whatever the locale's is.
    else:
        print_result(*as_text(rankings))


def add_where(parser: CommandLine) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="only runs with this setting, group's option or tag; may be repeated",
    )
