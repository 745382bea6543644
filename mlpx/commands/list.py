"""List runs, newest first. A sweep's trials are runs too.

examples:
  mlpx list                         everything under outputs/
  mlpx list --where tags=paper --where status=finished
  mlpx list --where 'age<7d' --where 'test.accuracy>0.9'
  mlpx list outputs/study --where 'started>=2027-01-31' --json
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.console import print_json, print_note, print_result


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("list", __doc__)
    parser.takes_paths()
    parser.takes_where()
    parser.takes_json("a list of runs")
    options = parser.read(arguments)

    from mlpx.comparison.gather import folders_named
    from mlpx.comparison.listing import as_lines, list_runs
    from mlpx.runs.find import OUTPUTS

    if not (folders := folders_named(options.paths, chosen_folder, empty=True)):
        print_note(f"there is no run under {' '.join(options.paths) or OUTPUTS.absolute()}.")
    runs = list_runs(folders, options.where)
    print_json(runs) if options.json else print_result(*as_lines(runs))
