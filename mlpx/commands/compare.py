"""Rank runs and sweeps on their validation rows, averaged over seeds and folds.

examples:
  mlpx compare                      everything under outputs/
  mlpx compare latest --metric roc_auc
  mlpx compare outputs/a outputs/b --json
"""

import json
from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.errors import UsageError


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("compare", __doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="runs, sweeps, or folders of them")
    parser.add_argument("--metric", help="by default log_loss or rmse")
    parser.add_argument("--json", action="store_true", help="print a list of settings, best first")
    options = parser.read(arguments)

    from mlpx.report.ranking import Run, damage_notes, rank, runs_in
    from mlpx.report.ranking_formats import as_json, ranking_lines
    from mlpx.report.text import say, warn
    from mlpx.storage.find import OUTPUTS, folders_under
    from mlpx.storage.folder import SweepFolder

    folders = [] if options.paths else list(folders_under(OUTPUTS))
    for name in options.paths:
        folders += [] if name == "latest" else list(folders_under(Path(name)))
        if name == "latest" or not any(folders_under(Path(name))):
            folders.append(chosen_folder(name))
    runs: dict[Path, Run] = {}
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
    rankings = rank(runs.values(), metric)
    warn(damage_notes(rankings))
    if options.json:
        print(json.dumps(as_json(rankings)))
    else:
        say(*[line for ranking in rankings for line in ("", *ranking_lines(ranking))][1:])
