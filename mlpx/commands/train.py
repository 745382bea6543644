"""Train a model, or with -m a sweep of them.

examples:
  mlpx train model=mnist_mlp optimizer=adam
  mlpx train dataset.path=churn.csv dataset.target=Churn
  mlpx train dataset=penguins model=mlp model.hidden=[64,64] trainer.epochs=30
  mlpx train -m dataset=penguins optimizer.learning_rate=1e-3,3e-3 'seed=range(4)'
  mlpx train --from latest seed=1
  mlpx train experiment=smoke --cfg job      print every setting, and train nothing
"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpx.commands.arguments import CommandLine, chosen_run, composer_of
from mlpx.console import for_shell
from mlpx.errors import UsageError

if TYPE_CHECKING:
    from mlpx.config.hydra.compose import Composer
    from mlpx.config.needs import Command
    from mlpx.config.schema import Config
    from mlpx.records import RunRecord
    from mlpx.runs.folder import RunFolder


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("train", __doc__)
    parser.takes_overrides()
    add = parser.add_argument
    add("-m", "--multirun", action="store_true", help="sweep over every combination of values")
    add("-r", "--run", action="store_true", help="train one run, whatever hydra.mode says")
    add("--from", dest="base", metavar="RUN", help="start from that run's config")
    add(
        "--resume",
        action="store_true",
        help="continue the folder's run, or add trials to its sweep",
    )
    add("--metric", help="rank a sweep by this validation metric")
    parser.takes_json("result.json, or a sweep's ranking and gate,")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config, and train nothing")
    add("-p", "--package", metavar="KEY", help="with --cfg, print only this part")
    add("--resolve", action="store_true", help="fill in ${...}, as --cfg job always does")
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        help="print Hydra's view",
        choices=("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
    )
    options = parser.read(arguments)

    from mlpx.config.hydra.jobs import output_folder
    from mlpx.config.settings import ONE_HOST, changed
    from mlpx.plugins import check_trust
    from mlpx.runs.snapshots import SnapshotFolder

    if options.run and options.multirun:
        raise UsageError("give either --run or --multirun, not both.")
    if options.json and (options.cfg or options.info):
        raise UsageError("--cfg and --info print no JSON, so they take no --json.")
    if (options.package or options.resolve) and not options.cfg:
        raise UsageError("--package and --resolve go with --cfg.", "Add --cfg job")
    options.overrides += ["hydra.mode=RUN"] * options.run
    base = chosen_run(options.base, trained=False) if options.base else None
    if isinstance(base, SnapshotFolder):
        raise UsageError(
            "--from repeats a whole run, so it takes no snapshot.",
            f"To train on from there, give: {for_shell(f'model.init_from={base.name}')}",
        )
    config = None
    if base:
        config = replace(changed(base.edited_config(), ONE_HOST), parent=str(base.path.absolute()))
    composer = composer_of(options, sweep=options.multirun or None, base=config)
    if options.cfg or options.info:
        return _show(composer, options)
    if base:
        check_trust(base.path, composer.inherited_code(), options.trust_code)
    if options.metric and not composer.sweep:
        raise UsageError("--metric is for sweeps.", "Add -m")
    command: Command = "sweep" if composer.sweep else "run"
    path = output_folder(composer, command, options.resume)
    return _sweep(composer, path, options) if composer.sweep else _run(composer, path, options)


def _run(composer: "Composer", path: Path, options: Namespace) -> int:
    from mlpx.commands.process import MainProcess
    from mlpx.config.settings import to_flat
    from mlpx.runs.folder import RunFolder

    folder, config = RunFolder(path), composer.config(composer.first)
    if config.trainer.hosts == 1:  # A bad file is then refused before JAX is imported.
        return _train(composer, config, folder, options)
    from mlpx.training.hosts import joined

    with joined(to_flat(config), folder, MainProcess()) as folder:
        return _train(composer, config, folder, options)


def _train(composer: "Composer", config: "Config", folder: "RunFolder", options: Namespace) -> int:
    from mlpx.commands.process import MainProcess, preloaded
    from mlpx.config.hydra.jobs import Jobs
    from mlpx.console import print_note

    if not (resumed := options.resume and folder.exists()):
        folder.check_free()
    print_note(*(f"note     {note}" for note in composer.notes))

    def train() -> "RunRecord | None":
        cache = preloaded(None if resumed else config)

        from mlpx.tracking.follower import tracked_training
        from mlpx.training.resume import has_more_to_train
        from mlpx.training.watch import watch_run

        if resumed and not has_more_to_train(folder, config):
            return None
        return watch_run(tracked_training(config, folder, cache, MainProcess(), resumed))

    record = Jobs(composer, folder.path).run(train)

    from mlpx.commands.results import show_run

    return show_run(folder, record, options.json)


def _sweep(composer: "Composer", path: Path, options: Namespace) -> int:
    from mlpx.commands.process import MainProcess, preloaded

    cache = preloaded(None if options.resume else composer.config(composer.first))
    from mlpx.commands.results import show_sweep
    from mlpx.sweeps.grid import new_grid, run_grid

    sweep = new_grid(composer, path, options.metric, resume=options.resume)
    sweep.cache, sweep.host = cache, MainProcess()
    return show_sweep(sweep, run_grid(sweep, composer), options.json)


def _show(composer: "Composer", options: Namespace) -> int:
    from mlpx.config.hydra.tools import hydra_tree, show_info
    from mlpx.config.settings import to_tree
    from mlpx.runs.folder import as_yaml

    job = to_tree(composer.config(composer.first))
    if options.info:
        show_info(composer, options.info)
    if not options.cfg:
        return 0
    tree: Any = {} if options.cfg == "job" else hydra_tree(composer, resolve=options.resolve)
    tree |= {} if options.cfg == "hydra" else job
    for name in options.package.split(".") if options.package not in (None, "_global_") else ():
        if not isinstance(tree, dict) or name not in tree:
            parts = f"The parts: {', '.join(tree)}" if isinstance(tree, dict) else ""
            raise UsageError(f"--package {options.package} is not in the config.", parts)
        tree = tree[name]
    print(as_yaml(tree).removesuffix("...\n"), end="")
    return 0
