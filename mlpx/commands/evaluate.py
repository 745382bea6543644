"""Score a run on its test rows, or on a file that has the target.

examples:
  mlpx evaluate latest
  mlpx evaluate outputs/my_run this_month.csv --json
  mlpx evaluate latest --require 'accuracy>=0.97'      exits with 1 if it is not met
"""

import json
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_run, reading_changes
from mlpx.errors import UsageError

MOST_CLASSES_SHOWN = 30


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("evaluate", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_file(optional=True)
    parser.add_argument("--json", action="store_true", help="print one flat object")
    parser.add_argument(
        "--require",
        action="extend",
        nargs="+",
        default=[],
        metavar="CONDITION",
        help="such as 'rmse<0.5'",
    )
    options = parser.read(arguments)

    from mlpx.commands.process import set_up_jax
    from mlpx.report import summary
    from mlpx.report.sketches import confusion_lines
    from mlpx.report.text import aligned, say, warn
    from mlpx.tasks import TASKS
    from mlpx.tasks.requirements import Requirement, check_requirements

    folder, changes = chosen_run(options.run), reading_changes(options.overrides, "evaluate")
    if str(options.file).startswith("dataset.path="):
        raise UsageError(
            "give the file without dataset.path=.",
            f"If the run's data has moved, say so once: mlpx resume {options.run} {options.file}",
        )
    for text in options.require:
        TASKS[folder.record()["task"]].check_metric(Requirement.parse(text).metric)
    set_up_jax()
    from mlpx.inference.evaluate import evaluate
    from mlpx.inference.predictor import Predictor

    predictor = Predictor.open(folder, options.trust_code)
    reading = predictor.reading(changes)
    result = evaluate(predictor, folder, options.file, reading, options.trust_code)
    warn(result.warnings)
    rows, classes = len(result.answers.truth), predictor.task.record["classes"]
    if options.json:
        print(json.dumps({**result.scores, "rows": rows}))
    else:
        columns = {f"{rows:,} rows": result.scores, predictor.task.baseline_name: result.baseline}
        say(*aligned(summary.score_rows(columns)))
        if 0 < len(classes) <= MOST_CLASSES_SHOWN:
            say("", *confusion_lines(result.answers.confusion().tolist(), classes))
    check_requirements(options.require, result.scores)
