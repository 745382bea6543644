"""Print a JSON Schema, with which an editor checks and completes your YAML files.

examples:
  mlpx schema > conf/schema.json                  for experiments and primary configs
  mlpx schema optimizer > conf/optimizer.json     for the files in conf/optimizer/
"""

import json
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("schema", __doc__)
    parser.add_argument("group", nargs="?", metavar="GROUP", help="such as model or optimizer")
    parser.takes_json("the schema, as always,")
    options = parser.read(arguments)

    from mlpx.reference import schema

    print(json.dumps(schema(options.group), indent=2))
