"""Compare a file's columns with the rows that a run was trained on. Exits with 1 if any drifted.

examples:
  mlpx drift latest this_month.csv
  mlpx drift outputs/my_run this_month.csv --json
"""

import json
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_run, reading_changes
from mlpx.config.schema import DECISION_KEYS
from mlpx.errors import UsageError, counted


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("drift", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_file()
    parser.add_argument("--json", action="store_true", help="list column, drifted and reason")
    options = parser.read(arguments)
    folder, changes = chosen_run(options.run), reading_changes(options.overrides, "drift")
    if idle := [key for key in DECISION_KEYS if key in changes]:
        raise UsageError(f"{idle[0]} has no effect on drift, which looks at the columns alone.")

    from mlpx.commands.process import set_up_jax
    from mlpx.console import aligned, say, warn
    from mlpx.inference.predict import drift_in
    from mlpx.inference.predictor import Predictor
    from mlpx.inference.reference import Reference
    from mlpx.warnings import MlpxWarning

    predictor = Predictor.open(folder, options.trust_code, before_jax=set_up_jax)
    warnings: list[MlpxWarning] = []
    reading = predictor.reading(changes)
    findings = drift_in(predictor, Reference.open(folder), options.file, reading, warnings)
    warn(warnings)
    drifted = sorted((each for each in findings if each.drifted), key=lambda each: -each.move)
    if options.json:
        print(json.dumps([finding.to_json() for finding in findings]))
    else:
        say(f"{len(drifted) or 'none'} of {counted(len(findings), 'column')} drifted")
        say(*aligned([(finding.column, finding.reason) for finding in drifted], left=2))
    return int(bool(drifted))
