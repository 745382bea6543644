"""Say what a setting means and which values it takes, or list a group's options and settings.

examples:
  mlpx help optimizer.schedule
  mlpx help model
"""

import textwrap
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine
from mlpx.console import aligned, print_json, print_result, value_text
from mlpx.errors import listed

WIDTH = 100


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("help", __doc__)
    parser.add_argument("key", metavar="KEY", help="a setting, a group or a command")
    parser.takes_json("the description")
    options = parser.read(arguments)

    from mlpx.reference import setting

    found = setting(options.key.partition("=")[0])
    if options.json:
        return print_json(found)
    if "settings" in found:
        chosen = f"{found['key']}= takes: {listed(found['choices'], 100)}"
        return print_result(
            *[chosen, ""] * bool(found["choices"]), *aligned(list(found["settings"].items()), 2)
        )
    facts = {
        "takes": found["takes"],
        "default": f"{value_text(found['default'])}, unless a group's option sets it",
        "needs": "; and ".join(found["needs"]),
        "your own": found["form"],
    }
    print_result(f"{found['key']}: {found['meaning']}.")
    for name, text in (item for item in facts.items() if item[1]):
        print_result(*textwrap.wrap(f"{name:<10}{text}", WIDTH, subsequent_indent=" " * 10))
    return None
