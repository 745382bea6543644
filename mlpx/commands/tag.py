"""Give runs tags and a note. A sweep's folder stands for the trials that it has started.

examples:
  mlpx tag latest --add paper --note 'the run in figure 2'
  mlpx tag outputs/a outputs/b --add baseline --remove draft
  mlpx tag outputs/a --note ''      remove the note
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.console import print_json, print_result


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("tag", __doc__)
    parser.takes_paths("+")
    for verb in ("add", "remove"):
        parser.add_argument(
            f"--{verb}", action="append", default=[], metavar="TAG", help="may be repeated"
        )
    parser.add_argument("--note", metavar="TEXT", help="replace the note")
    parser.takes_json("the runs, as `mlpx list` does")
    options = parser.read(arguments)

    from mlpx.comparison.gather import folders_named
    from mlpx.comparison.listing import as_lines, tag_runs

    folders = folders_named(options.paths, chosen_folder)
    runs = tag_runs(folders, options.add, options.remove, options.note)
    print_json(runs) if options.json else print_result(*as_lines(runs))
