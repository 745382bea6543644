"""Show how the data is read and split, and the model's layers. Trains and writes nothing.

examples:
  mlpx inspect dataset.path=churn.csv dataset.target=Churn
  mlpx inspect experiment=mnist_sigmoid
"""

from collections.abc import Sequence

from mlpx.commands.arguments import Parser


def main(arguments: Sequence[str]) -> None:
    parser = Parser("inspect", __doc__)
    parser.takes_overrides()
    options = parser.read(arguments)

    from mlpx.config.compose import Composer
    from mlpx.report import summary
    from mlpx.report.text import say, warn
    from mlpx.workflow.trial import prepare_trial

    composer = Composer(options.overrides, config_dir=options.config_dir)
    config = composer.config(composer.over_folds(composer.first)[0])
    trial = prepare_trial(config)
    from mlpx.workflow.recording import first_record

    record = first_record(trial)
    say(*summary.opening(record, every_column=True), "", *summary.layer_lines(record))
    warn(record["warnings"])
