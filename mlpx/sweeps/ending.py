"""How a sweep has ended: its ranking, and whether all went well."""

import hashlib
from itertools import chain

from mlpx.comparison.candidates import Candidate, Entry
from mlpx.comparison.formats import as_csv
from mlpx.comparison.gate import configured_checks, enforce, gate_of
from mlpx.comparison.paired import stored_sample
from mlpx.comparison.ranking import Ranking, damage_notes, rank_sweep
from mlpx.console import typed, warn
from mlpx.errors import RunError, counted, listed
from mlpx.records import GONE_WRONG, Check, trial_settings
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.sweeps.sweep import Sweep

UNFINISHED = ("missing", "interrupted", "running")


def save_ranking(sweep: Sweep) -> list[Ranking]:
    rankings = rank_sweep(sweep.folder)
    file, content = sweep.folder.ranking, as_csv(rankings).encode(errors="replace")
    with files.reading(file):
        found = file.read_bytes() if file.exists() else content
    # Without a stored digest, recognise mlpx's ranking by its header.
    written = sweep.record.get(
        "ranking_digest", found.startswith(b"group,path,") and _digest(found)
    )
    if found == content or _digest(found) == written:
        files.write_bytes(file, content)
        sweep.record["ranking_digest"] = _digest(content)
    else:
        warn([f"{file} is not as mlpx wrote it, so it stays. Move it to get the new ranking."])
    gated = (
        rankings[0].candidates[:1]
        if "search" in sweep.record
        else chain(*(r.candidates for r in rankings))
    )
    sweep.record["gate"] = gate_of([check for each in gated for check in _checks(sweep, each)])
    sweep.folder.write_record(sweep.record)
    sweep.tracking.end_sweep(_status(sweep, rankings))
    return rankings


def was_interrupted(sweep: Sweep, rankings: list[Ranking]) -> bool:
    failed_fast = sweep.base.sweep.fail_fast and _with_status(rankings, GONE_WRONG)
    more = "search" in sweep.record or _with_status(rankings, UNFINISHED)
    return sweep.stop.is_set() and bool(more) and not failed_fast


def check_trials(sweep: Sweep, rankings: list[Ranking]) -> None:
    searching, path = "search" in sweep.record, typed(sweep.folder.path)
    left = _with_status(rankings, UNFINISHED)
    go_on = f"Not every trial has ended. To go on: mlpx resume {path}"
    go_on *= bool(left) or sweep.unwritable
    if damage := damage_notes(rankings):
        raise RunError(*damage)
    if sweep.refused:
        raise RunError(
            f"{counted(len(sweep.refused), 'trial')} could not start: "
            f"{listed(sorted(sweep.refused))}. The reasons are above.",
            f"To train a damaged trial again, delete its folder. Then: mlpx resume {path}",
        )
    if bad := sorted(_failures(sweep, rankings), key=lambda run: run.number):
        count, names = counted(len(bad), "trial"), listed(run.name for run in bad)
        raise RunError(f"{count} failed or diverged: {names}. See their train.log.", go_on)
    if go_on:
        raise RunError(go_on)
    if searching and not rankings[0].candidates[0].scored:
        raise RunError("no trial finished.")
    enforce(sweep.record["gate"])


def _checks(sweep: Sweep, candidate: Candidate) -> list[Check]:
    """Check the mean of one setting's trials, all of which must have finished."""
    runs, settings = candidate.runs, trial_settings(sweep.record, candidate.runs[0].number)
    if not (settings["trainer.require"] or settings.get("trainer.baseline")):
        return []
    if (done := len(candidate.scored)) < candidate.planned:
        text = f"only {done} of {candidate.planned} finished."
        checks = [Check(passed=False, text=text, metric=None, value=None)]
    else:
        checks = configured_checks([stored_sample(RunFolder(run.path)) for run in runs], settings)
    trials = f"trial{'s' * (len(runs) > 1)} {listed((run.name for run in runs), 5)}"
    paths = [str(run.path) for run in runs]
    return [each | {"text": f"{trials}: {each['text']}", "runs": paths} for each in checks]


def _failures(sweep: Sweep, rankings: list[Ranking]) -> list[Entry]:
    # A search is meant to try rates that are too high.
    lenient = "search" in sweep.record and not sweep.base.sweep.fail_fast
    return _with_status(rankings, ("failed",) if lenient else GONE_WRONG)


def _status(sweep: Sweep, rankings: list[Ranking]) -> str:
    """Return the sweep's status, in the terms of a run's record."""
    if was_interrupted(sweep, rankings):
        return "interrupted"
    unfinished = _with_status(rankings, (*UNFINISHED, "damaged"))
    return "failed" if unfinished or _failures(sweep, rankings) else "finished"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _with_status(rankings: list[Ranking], statuses: tuple[str, ...]) -> list[Entry]:
    return [run for ranking in rankings for run in ranking.runs if run.status in statuses]
