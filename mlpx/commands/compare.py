"""Rank runs and sweeps on their validation rows, averaged over seeds, splits and folds.

examples:
  mlpx compare                      everything under outputs/
  mlpx compare latest --metric roc_auc
  mlpx compare --where optimizer=adam --where tags=paper --format latex
  mlpx compare outputs/study --best-per optimizer --columns optimizer test.accuracy=Accuracy seconds
  mlpx compare outputs/a outputs/b --json
"""

import sys
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.console import print_json, print_result


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("compare", __doc__)
    parser.takes_paths()
    parser.takes_metric()
    parser.takes_where()
    parser.add_argument(
        "--best-per",
        action="append",
        default=[],
        metavar="KEY",
        help="only the best setting for each value of this setting or group",
    )
    parser.add_argument(
        "--columns",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME[=LABEL]",
        help="settings, scores such as train.loss, parameters, steps, epochs, seconds, rank, runs",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=("text", "csv", "markdown", "latex"), help="the style")
    output.add_argument("--json", action="store_true", help="print a list of settings, best first")
    options = parser.read(arguments)

    from mlpx.comparison.gather import folders_named
    from mlpx.studies import compared

    style = "json" if options.json else options.format or "text"
    folders = folders_named(options.paths, chosen_folder)
    table = compared(
        folders, options.where, options.metric, options.best_per, options.columns, style
    )
    if style == "json":
        print_json(table)
    elif style == "text":
        print_result(*table.splitlines())
    else:
        sys.stdout.buffer.write(table.encode(errors="replace"))  # UTF-8, whatever the locale's is.
