"""Write a run's predictions for a file: one row for each of its rows, in order.

examples:
  mlpx predict latest new.csv
  mlpx predict outputs/my_run new.xlsx -o predictions.xlsx --keep customerID
  mlpx predict latest new.csv --interval 0.9
  mlpx predict latest new.csv 'task.costs={Yes:5,No:1}'
  mlpx predict latest digits.npz -o predictions.parquet
"""

from collections.abc import Sequence

from mlpx.commands.arguments import chosen_run, reading_changes
from mlpx.commands.tables import TableCommandLine, check_table_output, write_frames


def main(arguments: Sequence[str]) -> None:
    parser = TableCommandLine("predict", __doc__)
    parser.add_argument(
        "--interval",
        type=float,
        metavar="SHARE",
        help="add bounds, or sets of classes, that hold the truth for this share of rows",
    )
    options = parser.read(arguments)
    folder, changes = chosen_run(options.run), reading_changes(options.overrides, "predict")
    check_table_output(options, folder)

    from mlpx.commands.process import set_up_jax
    from mlpx.console import warn
    from mlpx.inference.predict import predict_batches
    from mlpx.inference.predictor import Predictor
    from mlpx.runs.run import Run
    from mlpx.warnings import Warnings

    predictor = Predictor.of(Run.open(folder, changes), options.trust_code, before_jax=set_up_jax)
    with Warnings() as found:
        write_frames(
            predict_batches(predictor, options.file, options.keep, options.interval), options
        )
    warn(found.messages())
