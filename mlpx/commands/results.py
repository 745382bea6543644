"""Prints how a run or a sweep has ended, and returns the exit code."""

from typing import TYPE_CHECKING

from mlpx.commands.sketches import loss_curves
from mlpx.comparison.formats import as_text
from mlpx.comparison.ranking import Ranking
from mlpx.console import print_note, print_result, typed
from mlpx.errors import INTERRUPTED
from mlpx.records import RunRecord
from mlpx.runs import describe
from mlpx.runs.folder import RunFolder
from mlpx.tasks.requirements import check_requirements
from mlpx.training.record import check_finished

if TYPE_CHECKING:
    from mlpx.sweeps.sweep import Sweep

SHOWN_CANDIDATES = 20


def show_run(folder: RunFolder, record: RunRecord | None) -> int:
    """Show a run's result. `record` is None if the run had ended before this command."""
    path = typed(folder.path)
    if record is None:
        record = folder.record()
        print_note(f"{folder.path} has already {record['status']}.")
    if record["status"] == "interrupted":
        print_note(describe.outcome(record), f"next     mlpx resume {path}")
        return INTERRUPTED
    check_finished(folder, record)
    print_result(
        *loss_curves(folder.history()), *describe.closing(record), f"folder   {folder.path}"
    )
    print_result(
        f"next     mlpx {f'predict {path} FILE' if record['columns'] else f'report {path}'}"
    )
    check_requirements(record["config"]["trainer"]["require"], record["test"])
    return 0


def show_sweep(sweep: "Sweep", rankings: list[Ranking]) -> int:
    from mlpx.sweeps.ending import check_trials, was_interrupted
    from mlpx.sweeps.search import winning_command

    path = typed(sweep.folder.path)
    print_result(*as_text(rankings, SHOWN_CANDIDATES))
    print_result(f"folder   {sweep.folder.path}")
    if was_interrupted(sweep, rankings):
        print_note(f"interrupted; to go on: mlpx resume {path}")
        return INTERRUPTED
    if "search" in sweep.record and (winner := rankings[0].candidates[0]).scored:
        print_result("This trains the winner again:", winning_command(sweep, winner.runs[0].number))
    check_trials(sweep, rankings)
    print_note(f"next     mlpx report {path}")
    return 0
