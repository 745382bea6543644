"""Show how the data is read and split, and the model's layers. Trains and writes nothing.

examples:
  mlpx inspect dataset.path=churn.csv dataset.target=Churn
  mlpx inspect experiment=mnist_sigmoid
  mlpx inspect dataset=penguins --json
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, composer_of


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("inspect", __doc__)
    parser.takes_overrides()
    parser.add_argument("--json", action="store_true", help="print the columns and the guesses")
    options = parser.read(arguments)

    from mlpx.commands.process import MainProcess, preloaded
    from mlpx.console import print_json, print_note, print_result, warn
    from mlpx.runs import describe

    composer = composer_of(options, sweep=False)
    cache = preloaded(config := composer.config(composer.over_folds(composer.first)[0]))
    from mlpx.training.checks import check_memory
    from mlpx.training.record import first_record
    from mlpx.training.train import build_experiment
    from mlpx.training.unused_settings import refuse_unused_settings

    MainProcess().will_use([config.trainer.device])
    refuse_unused_settings([experiment := build_experiment(config, cache)])
    check_memory(experiment)
    record = first_record(experiment)
    print_note(*(f"note     {note}" for note in composer.notes))
    if options.json:
        scheme = record["data"]["scheme"]
        found = {"rows": len(experiment.data.trained_before.in_file), "columns": record["columns"]}
        found |= {"task": record["task"], "group": scheme["group"]}
        found |= {"order_by": next(iter(scheme["clock"]), None), "guesses": record["guesses"]}
        print_json(found)
    else:
        print_result(
            *describe.opening(record, every_column=True), "", *describe.layer_lines(record)
        )
    warn(record["warnings"])
