"""Write a run's model as ONNX, with its preprocessing and its decoding.

examples:
  mlpx export latest -o model.onnx
  mlpx export latest -o model.onnx 'task.costs={Yes:5,No:1}'
"""

import json
from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, chosen_run
from mlpx.config.stages import Stage
from mlpx.errors import UsageError, import_extra, listed
from mlpx.runs.outputs import check_output, output


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("export", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_force()
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="task.threshold=NUMBER, or task.costs"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.onnx")
    options = parser.read(arguments)
    if options.output.suffix.lower() != ".onnx":
        raise UsageError(f"the output's name must end in .onnx, unlike {options.output}.")
    folder = chosen_run(options.run)
    check_output(options.output, folder)
    import_extra("onnx", "onnx")

    from mlpx.config.hydra.compose import parse_values
    from mlpx.console import print_result
    from mlpx.inference.export_onnx import onnx_model
    from mlpx.runs.run import Run

    model = onnx_model(Run.open(folder, parse_values(options.overrides, Stage.DECISION, "export")))
    with output(options.output, force=options.force) as draft:
        draft.write_bytes(model.SerializeToString())
    print_result(
        f"wrote    {options.output}",
        f"inputs   {listed(each.name for each in model.graph.input)}",
        f"outputs  {listed(each.name for each in model.graph.output)}",
        f"holds    {_values_held({each.key: each.value for each in model.metadata_props})}",
    )


def _values_held(metadata: dict[str, str]) -> str:
    """Describe what someone who gets the file can learn about the training data."""
    names = json.loads(metadata["categories_of"])
    names += json.loads(metadata["targets"]) if json.loads(metadata["classes"]) else []
    spelt = f"the values of {listed(names, len(names))}, and " if names else ""
    return f"{spelt}statistics of each number, such as its median and quantiles"
