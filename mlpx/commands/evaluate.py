"""Score a run on its test rows, or on a file that has the target.

examples:
  mlpx evaluate latest
  mlpx evaluate outputs/my_run this_month.csv --json
  mlpx evaluate latest 'task.costs={Yes:5,No:1}'
  mlpx evaluate latest --require 'accuracy>=0.97'      exits with 1 if it is not met
  mlpx evaluate latest --baseline outputs/released     exits with 1 if it is worse beyond noise
"""

import re
from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder, chosen_run, reading_changes
from mlpx.commands.tables import is_setting
from mlpx.config.settings import keys_of
from mlpx.config.stages import Stage
from mlpx.console import for_shell
from mlpx.errors import UsageError

MAX_CLASSES_SHOWN = 30


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("evaluate", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_file(optional=True)
    parser.takes_json("the scores, and any `gate`")
    parser.add_argument("--baseline", metavar="OTHER", help="a run, or a sweep over seeds")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="CONDITION",
        help="such as 'rmse<0.5'",
    )
    options = parser.read(_one_flag_each(arguments))
    if str(options.file).startswith("dataset.path="):
        raise UsageError(
            "give the file without dataset.path=.",
            "If the run's data has moved, say so once: mlpx resume "
            f"{for_shell(options.run)} {for_shell(str(options.file))}",
        )
    if is_setting(str(options.file)):  # No file was given.
        options.file, options.overrides = None, [options.file.as_posix(), *options.overrides]

    from mlpx.commands.process import MainProcess, set_up_jax
    from mlpx.commands.sketches import confusion_lines
    from mlpx.comparison.gate import enforce, passed_lines
    from mlpx.console import aligned, print_json, print_result, warn
    from mlpx.runs import describe
    from mlpx.runs.folder import SweepFolder
    from mlpx.runs.run import Run
    from mlpx.tasks import TASKS
    from mlpx.tasks.requirements import Requirement
    from mlpx.warnings import Warnings

    named = chosen_folder(options.run)
    folder, changes = chosen_run(named), reading_changes(options.overrides, "evaluate")
    baseline = chosen_folder(options.baseline) if options.baseline else None
    if not options.file and (
        unused := [key for key in changes if key not in keys_of(Stage.DECISION)]
    ):
        raise UsageError(
            f"{unused[0]} says how to read a file, and none is given.",
            f"Name it first: mlpx evaluate {for_shell(options.run)} FILE "
            + for_shell(options.overrides[0]),
        )
    metrics = [Requirement.parse(text).metric for text in options.require]
    record = folder.record()
    for metric in metrics:
        TASKS[record["task"]].check_metric(metric, record["config"]["task"].get("metrics", ()))
    set_up_jax()
    MainProcess().will_use([record["config"]["trainer"]["device"]])
    from mlpx.inference.evaluate import evaluate
    from mlpx.inference.gate import evaluation_gate
    from mlpx.inference.predictor import Predictor

    run = Run.open(folder, changes)
    predictor, task = Predictor.of(run, options.trust_code), run.task
    with Warnings() as found:
        result = evaluate(run, predictor, options.file, options.trust_code)
        gate = evaluation_gate(
            run,
            result,
            options.file,
            require=options.require,
            baseline=baseline,
            sweep=named if isinstance(named, SweepFolder) else None,
            changes=changes,
            trust_code=options.trust_code,
        )
    warn(found.messages())
    rows, classes = len(result.predictions.truth), task.record["classes"]
    by_label = task.scores_by_label(result.predictions)
    if options.json:
        print_json(result.to_json(by_label, gate))
    else:
        baseline_name = describe.baseline_name(run.record | {"decision": task.decision})
        weighted = ", weighted" * (result.predictions.weights is not None)
        columns = {f"{rows:,} rows{weighted}": result.scores, baseline_name: result.baseline}
        print_result(*describe.cost_lines(result.scores, result.baseline))
        print_result(*aligned(describe.score_rows(columns)), *describe.label_lines(by_label))
        if 0 < len(classes) <= MAX_CLASSES_SHOWN:
            print_result("", *confusion_lines(result.predictions.confusion().tolist(), classes))
        print_result(*passed_lines(gate))
    enforce(gate)


def _one_flag_each(arguments: Sequence[str]) -> list[str]:
    """Repeat --require for each condition that follows it, but not for a run or a file."""
    found: list[str] = []
    for each in arguments:
        another = found[-2:-1] == ["--require"] and re.match(r"[\w.]+\s*[<>]", each)
        found += ["--require", each] if another else [each]
    return found
