"""Show how the data is read and split, and the model's layers. Trains and writes nothing.

examples:
  mlpx inspect dataset.path=churn.csv dataset.target=Churn
  mlpx inspect experiment=mnist_sigmoid
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("inspect", __doc__)
    parser.takes_overrides()
    options = parser.read(arguments)

    from mlpx.commands.process import preloaded
    from mlpx.config.compose import Composer
    from mlpx.report import summary
    from mlpx.report.text import say, warn

    composer = Composer(options.overrides, config_dir=options.config_dir)
    cache = preloaded(config := composer.config(composer.over_folds(composer.first)[0]))
    from mlpx.run.checks import refuse_idle_settings
    from mlpx.run.record import first_record
    from mlpx.run.train import prepare

    refuse_idle_settings([config])
    record = first_record(prepare(config, cache))
    say(*summary.opening(record, every_column=True), "", *summary.layer_lines(record))
    warn(record["warnings"])
