"""Search for good settings with Optuna. Without ranges, the model's own space is searched.

examples:
  mlpx tune dataset.path=churn.csv dataset.target=Churn --trials 30
  mlpx tune dataset=penguins --time 120
  mlpx tune dataset=penguins 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))' \\
      'model.activation=choice(relu,gelu)' --trials 20
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.commands.arguments import Parser, typed
from mlpx.errors import RunError, UsageError

if TYPE_CHECKING:
    from mlpx.workflow.search import Search
    from mlpx.workflow.sweep import Sweep

DEFAULT_TRIALS = 30


def main(arguments: Sequence[str]) -> int:
    parser = Parser("tune", __doc__)
    parser.takes_overrides()
    parser.add_argument("--trials", type=int, metavar="N", help=f"by default {DEFAULT_TRIALS}")
    parser.add_argument("--time", type=float, metavar="SECONDS", help="start no trial after this")
    parser.add_argument("--metric", help="the validation metric; by default log_loss or rmse")
    options = parser.read(arguments)
    if any(limit is not None and not 0 < limit < 1e12 for limit in (options.trials, options.time)):
        raise UsageError("--trials and --time must be above 0.")

    from mlpx.config.compose import Composer
    from mlpx.config.hydra_tools import launches_here
    from mlpx.machine import cores
    from mlpx.runs.records import SearchRecord
    from mlpx.workflow.search import Search, search_space
    from mlpx.workflow.sweep import Sweep

    composer = Composer(options.overrides, sweep=True, config_dir=options.config_dir)
    if not launches_here(composer) or "hydra.run.dir" in str(composer.hydra_overrides):
        raise UsageError("a search runs on this machine, in the folder hydra.sweep.dir.")
    axes, base = search_space(composer), composer.config(composer.first)
    varied = [*(axis.key for axis in axes), "dataset.fold"]
    sweep = Sweep.new(composer.folder("sweep"), base, [], options.metric, varied)
    sweep.record["search"] = SearchRecord(
        space=[asdict(axis) for axis in axes],
        proposals=[],
        seconds=0.0,
        arguments=options.overrides,
        config_dir=options.config_dir and str(options.config_dir.absolute()),
        trials=options.trials or (None if options.time else DEFAULT_TRIALS),
        budget=options.time,
        # More at once would leave the sampler too little to learn from.
        at_once=base.sweep.workers or min(cores(), 4),
    )
    sweep.folder.check_free()
    searcher = Search(sweep, composer)
    searcher.check()
    return _run(searcher)


def resume_search(sweep: "Sweep") -> int:
    from mlpx.config.compose import Composer
    from mlpx.workflow.search import Search

    record, started_in = sweep.record["search"], Path(sweep.record["directory"])
    folder = Path(record["config_dir"] or started_in / "conf")
    composer = Composer(
        record["arguments"], sweep=True, config_dir=folder if folder.is_dir() else None
    )
    return _run(Search(sweep, composer))


def _run(search: "Search") -> int:
    from mlpx.commands.sweeps import close_sweep, show_ranking
    from mlpx.report.live import watch_sweep
    from mlpx.report.text import say, tell, warn
    from mlpx.workflow.signals import stop_on_signals

    sweep, record = search.sweep, search.record
    total = record["trials"] and record["trials"] * (sweep.base.dataset.folds or 1)
    with sweep.folder.locked(), stop_on_signals(sweep.stop):
        if not sweep.resumed:
            sweep.folder.check_free()
        tell(f"search   {sweep.folder.path}")
        done = len(sweep.record["trials"]) - len(sweep.unfinished())
        watch_sweep(search.run(), sweep.record, done, total)
        warn(f"a proposal was not trained: {why}" for why in dict.fromkeys(search.refusals))
        if not sweep.record["trials"]:
            raise RunError("no proposal could be trained.")
        rankings = show_ranking(sweep)
    winner = rankings[0].settings[0]
    if not sweep.stop.is_set():
        if not winner.scored:
            raise RunError("no trial finished.")
        say("This trains the winner again:", _command(sweep, int(winner.runs[0].path.name)))
    return close_sweep(sweep, rankings)


def _command(sweep: "Sweep", number: int) -> str:
    from mlpx.config.overrides import spell

    overrides, words = dict(sweep.record["trials"][number]["overrides"]), ["mlpx train"]
    if folder := sweep.record["search"]["config_dir"]:
        words += ["--config-dir", typed(Path(folder))]
    if sweep.base.dataset.folds and sweep.base.dataset.fold is None:
        del overrides["dataset.fold"]
        words.append("-m")
    return " ".join([*words, *map(spell, overrides, overrides.values())])
