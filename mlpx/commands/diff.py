"""Show how two runs differ, and whether their test scores differ by more than noise.

examples:
  mlpx diff outputs/before outputs/after
  mlpx diff outputs/adam_seeds outputs/muon_seeds --json      two sweeps, with their seeds' spread
  mlpx diff outputs/study/0 outputs/study/6 --seeds           two settings of one sweep
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.console import print_json, print_result


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("diff", __doc__)
    for name in ("a", "b"):
        parser.add_argument(
            name, metavar=name.upper(), help="a run, a sweep for its best setting, or `latest`"
        )
    parser.add_argument(
        "--seeds", action="store_true", help="let a trial stand for all its setting's repeats"
    )
    parser.takes_json("settings, data, code, versions and scores")
    options = parser.read(arguments)

    from mlpx.comparison.diff import as_lines, diff

    found = diff(chosen_folder(options.a), chosen_folder(options.b), options.seeds)
    print_json(found) if options.json else print_result(*as_lines(found))
