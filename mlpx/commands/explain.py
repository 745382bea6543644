"""Explain a run's predictions by Shapley values: what each column adds to the baseline.

examples:
  mlpx explain latest new.csv -o reasons.xlsx --keep customerID
  mlpx explain latest new.csv --class Yes
  mlpx explain latest new.csv --column tenure      the partial dependence on one column
"""

from collections.abc import Sequence

from mlpx.commands.arguments import chosen_run, reading_changes
from mlpx.commands.tables import TableCommandLine, check_table_output, write_frames
from mlpx.errors import UsageError


def main(arguments: Sequence[str]) -> None:
    parser = TableCommandLine("explain", __doc__)
    parser.add_argument(
        "--column", metavar="NAME", help="give the mean prediction at each of its values"
    )
    parser.add_argument(
        "--class",
        dest="class_name",
        metavar="CLASS",
        help="explain its probability; else the positive or the predicted class's",
    )
    parser.add_argument("--target", metavar="NAME", help="of several targets; else the first")
    options = parser.read(arguments)
    if options.column is not None and options.keep:
        raise UsageError("--column gives means over the rows, so --keep has no rows to copy to.")
    folder, changes = chosen_run(options.run), reading_changes(options.overrides, "explain")
    check_table_output(options, folder)

    from mlpx.commands.process import MainProcess, set_up_jax
    from mlpx.console import warn
    from mlpx.inference.explain import explanations
    from mlpx.inference.explained import Explained
    from mlpx.inference.partial_dependence import dependence
    from mlpx.inference.predictor import Predictor
    from mlpx.runs.run import Run
    from mlpx.warnings import Warnings

    set_up_jax()
    MainProcess().will_use([folder.record()["config"]["trainer"]["device"]])
    predictor = Predictor.of(Run.open(folder, changes), options.trust_code)
    explained = Explained.choose(predictor.task, options.class_name, options.target)
    with Warnings() as found:
        if options.column is None:
            write_frames(explanations(predictor, explained, options.file, options.keep), options)
        else:
            write_frames([dependence(predictor, explained, options.file, options.column)], options)
    warn(found.messages())
