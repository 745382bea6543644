"""Continue a run or a sweep from its checkpoints.

examples:
  mlpx resume latest
  mlpx resume outputs/my_run trainer.epochs=50      train a run for longer
  mlpx resume outputs/my_run dataset.path=moved.csv
  mlpx resume outputs/my_search --trials 60         go on until the search has 60 trials
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, chosen_folder
from mlpx.config.stages import Stage


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("resume", __doc__)
    parser.takes_run("the folder of a run or a sweep, or `latest`")
    parser.takes_trust()
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="epochs, patience, devices or paths"
    )
    parser.add_argument("--trials", type=int, metavar="N", help="a search's new total of trials")
    parser.takes_json("result.json, or a sweep's ranking and gate,")
    options = parser.read(arguments)

    from mlpx.commands.process import MainProcess, set_up_jax

    folder = chosen_folder(options.run)
    set_up_jax()
    from mlpx.commands.results import show_run, show_sweep
    from mlpx.config.hydra.compose import parse_values
    from mlpx.config.hydra.overrides import is_for_hydra
    from mlpx.runs.folder import RunFolder
    from mlpx.sweeps.resume import not_a_search, resume_sweep
    from mlpx.sweeps.sweep import Sweep
    from mlpx.tracking.follower import Tracking, tracked_training
    from mlpx.training.cache import DataCache
    from mlpx.training.hosts import joined
    from mlpx.training.resume import resumed_config
    from mlpx.training.watch import watch_run

    if isinstance(folder, RunFolder):
        if options.trials is not None:
            raise not_a_search(folder.path)
        changes = parse_values(options.overrides, Stage.RESUMABLE, "resume")
        with joined(changes, folder, MainProcess()) as folder:
            config = resumed_config(folder, changes, options.trust_code, MainProcess())
            if not config:
                Tracking().catch_up(folder)
                return show_run(folder, None, options.json)
            events = tracked_training(config, folder, DataCache(), MainProcess(), resume=True)
            return show_run(folder, watch_run(events), options.json)
    hydra = [each for each in options.overrides if is_for_hydra(each)]
    changes = parse_values(
        [o for o in options.overrides if o not in hydra], Stage.RESUMABLE, "resume"
    )
    sweep = Sweep.open(folder.path, MainProcess())
    rankings = resume_sweep(sweep, changes, hydra, options.trust_code, options.trials)
    return show_sweep(sweep, rankings, options.json)
