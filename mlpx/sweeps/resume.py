"""Continues a grid or a search from its folder."""

import re
from pathlib import Path

from mlpx.comparison.ranking import Ranking
from mlpx.comparison.run_finder import run_finder
from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.overrides import for_grammar
from mlpx.config.hydra.rules import check_hydra
from mlpx.config.settings import NAME_RUNS, Flat, keys_of, to_flat, user_code
from mlpx.config.stages import Stage
from mlpx.console import typed
from mlpx.errors import UsageError, listed
from mlpx.plugins import check_trust
from mlpx.records import ENDED
from mlpx.runs.untrusted import risky_overrides, risky_search_paths
from mlpx.sweeps.grid import run_grid
from mlpx.sweeps.search import Search, check_limits, run_search
from mlpx.sweeps.sweep import Sweep

# These overrides have had their effect: the sweep's record has its folders and its trials.
SPENT = re.compile(r"\+*hydra\.(mode|sweep\.|sweeper\.|job\.config\.|output_subdir)")
LAUNCHER = re.compile(r"\+*hydra[./]launcher")


def resume_sweep(
    sweep: Sweep, changes: Flat, hydra: list[str], trust_code: bool, trials: int | None = None
) -> list[Ranking]:
    """Resume a sweep. `changes` and `hydra` are the overrides that the resume was given.

    A search goes on until it has made `trials` proposals.
    """
    record, path = sweep.record, sweep.folder.path
    if trials is not None:
        check_limits(trials)
        if "search" not in record:
            raise not_a_search(path)
        if trials < (made := len(record["search"]["proposals"])):
            raise UsageError(
                f"{path} has made {made} proposals already, and --trials counts those too."
            )
        record["search"] |= {"trials": trials, "budget": None}
    if changes.keys() & keys_of(Stage.LENGTH):
        raise UsageError(
            "a sweep resumes with the trials that it had.",
            f"Extend one: mlpx resume {typed(sweep.folder.trial(0).path)} trainer.epochs=N",
        )
    if swept := changes.keys() & set(record["varied"]):
        raise UsageError(f"the sweep is over {listed(swept)}, so a resume cannot set it.")
    for number in range(len(record["trials"])):
        check_trust(path, user_code(sweep.config(number)), trust_code)
    record["changes"] = record.get("changes", {}) | changes
    if changes.keys() & keys_of(Stage.DEVICE):
        sweep.allow_other_devices = False  # Devices that were just asked for must be there.
    relaunched = any(each.startswith("hydra/launcher=") for each in hydra)
    given = {each.partition("=")[0] for each in hydra}
    arguments = [
        each
        for each in (record["search"]["arguments"] if "search" in record else record["hydra"])
        if not (SPENT.match(each) or each.partition("=")[0] in given)
        if not (relaunched and LAUNCHER.match(each))
    ]
    check_trust(path, risky_overrides(arguments), trust_code)
    for each in hydra:
        if SPENT.match(each) or ("search" in record and not LAUNCHER.match(each)):
            raise UsageError(f"{each} has no effect on a sweep that has begun.")
    if any(sweep.config(n).trainer.mlflow for n in range(len(record["trials"]))):
        with sweep.folder.locked():
            for number in (n for n, status in enumerate(sweep.statuses()) if status in ENDED):
                sweep.tracking.catch_up(sweep.folder.trial(number))
    if "search" not in record:
        composer = Composer(arguments + hydra, sweep=True, base=sweep.base)
        check_hydra(composer, "sweep")
        return run_grid(sweep, composer)
    folder = Path(record["search"]["config_dir"] or Path(record["directory"], "conf"))
    base = to_flat(sweep.base)
    # Use the stored paths, since `latest` is another run by now.
    runs = [f"{key}={for_grammar(base[key])}" for key in NAME_RUNS if base[key]]
    composer = Composer(
        [*arguments, *hydra, *runs],
        sweep=True,
        config_dir=folder if folder.is_dir() else None,
        config_name=record["search"].get("config_name"),
        find_run=run_finder(),
        trust_code=trust_code,
        vet=lambda paths: check_trust(path, risky_search_paths(paths), trust_code),
    )
    composer.defaults = {key: base[key] for key in keys_of(Stage.SPLIT)}
    if composer.config(composer.first) != sweep.base:
        # The option files have changed since the search began, so it goes on from its own config.
        composer.base = sweep.base
        composer.in_base = {axis.key for axis in composer.axes if not axis.varies}
        composer.check_helpers()
    return run_search(Search(sweep, composer, trust_code=trust_code))


def not_a_search(path: Path) -> UsageError:
    return UsageError(
        f"--trials is for a search, and {path} is not one.",
        "To extend a sweep, repeat its command with more values, and add --resume.",
    )
