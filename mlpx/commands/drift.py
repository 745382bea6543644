"""Compare a file's columns with the rows that a run was trained on. Exits with 1 if any drifted.

examples:
  mlpx drift latest this_month.csv
  mlpx drift outputs/my_run this_month.csv --json
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_run, reading_changes
from mlpx.config.settings import keys_of
from mlpx.config.stages import Stage
from mlpx.errors import UsageError, counted


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("drift", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_file()
    parser.add_argument("--json", action="store_true", help="list column, drifted and reason")
    options = parser.read(arguments)
    folder, changes = chosen_run(options.run), reading_changes(options.overrides, "drift")
    if unused := [key for key in keys_of(Stage.DECISION) if key in changes]:
        raise UsageError(f"{unused[0]} has no effect on drift, which looks at the columns alone.")

    from mlpx.commands.process import set_up_jax
    from mlpx.console import aligned, print_json, print_result, warn
    from mlpx.inference.predict import drift_in
    from mlpx.inference.predictor import Predictor
    from mlpx.runs.run import Run
    from mlpx.warnings import Warnings

    predictor = Predictor.of(Run.open(folder, changes), options.trust_code, before_jax=set_up_jax)
    with Warnings() as found:
        findings = drift_in(predictor, options.file)
    warn(found.messages())
    drifted = sorted(
        (each for each in findings if each.drifted), key=lambda each: -each.effect_size
    )
    if options.json:
        print_json([finding.to_json() for finding in findings])
    else:
        print_result(f"{len(drifted) or 'none'} of {counted(len(findings), 'column')} drifted")
        print_result(*aligned([(finding.column, finding.reason) for finding in drifted], left=2))
    return int(bool(drifted))
