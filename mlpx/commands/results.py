"""Prints how a run or a sweep has ended, and returns the exit code."""

from typing import TYPE_CHECKING

from mlpx.commands.sketches import loss_curves
from mlpx.comparison import formats
from mlpx.comparison.gate import enforce, passed_lines
from mlpx.comparison.ranking import Ranking
from mlpx.console import print_json, print_note, print_result, typed
from mlpx.errors import INTERRUPTED
from mlpx.records import RunRecord
from mlpx.runs import describe
from mlpx.runs.folder import RunFolder
from mlpx.runs.migrations import FORMAT
from mlpx.training.record import check_finished, recorded_gate

if TYPE_CHECKING:
    from mlpx.sweeps.sweep import Sweep

SHOWN_CANDIDATES = 20


def show_run(folder: RunFolder, record: RunRecord | None, as_json: bool) -> int:
    """Show a run's result. `record` is None if the run had ended before this command."""
    path, show = typed(folder.path), print_note if as_json else print_result
    if record is None:
        record = folder.record()
        print_note(f"{folder.path} has already {record['status']}.")
    gate = recorded_gate(record) if record["status"] == "finished" else None
    if as_json:
        print_json({"run": str(folder.path), "format": FORMAT, **record, "gate": gate})
    if record["status"] == "interrupted":
        print_note(describe.outcome(record), f"next     mlpx resume {path}")
        return INTERRUPTED
    check_finished(folder, record)
    show(*loss_curves(folder.history()), *describe.closing(record), *passed_lines(gate))
    show(f"folder   {folder.path}")
    show(f"next     mlpx {f'predict {path} FILE' if record['columns'] else f'report {path}'}")
    enforce(gate)
    return 0


def show_sweep(sweep: "Sweep", rankings: list[Ranking], as_json: bool) -> int:
    from mlpx.sweeps.ending import check_trials, was_interrupted
    from mlpx.sweeps.search import winning_command

    path, show = typed(sweep.folder.path), print_note if as_json else print_result
    gate = sweep.record["gate"]
    if as_json:
        ranking = formats.as_json(rankings)
        print_json({"sweep": str(sweep.folder.path), "ranking": ranking, "gate": gate})
    show(*formats.as_text(rankings, most=SHOWN_CANDIDATES), *passed_lines(gate)[:SHOWN_CANDIDATES])
    show(f"folder   {sweep.folder.path}")
    if was_interrupted(sweep, rankings):
        print_note(f"interrupted; to go on: mlpx resume {path}")
        return INTERRUPTED
    if "search" in sweep.record and (winner := rankings[0].candidates[0]).scored:
        show("This trains the winner again:", winning_command(sweep, winner.runs[0].number))
    check_trials(sweep, rankings)
    print_note(f"next     mlpx report {path}")
    return 0
