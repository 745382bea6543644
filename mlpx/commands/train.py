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
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.commands.arguments import CommandLine, chosen_run
from mlpx.errors import UsageError

if TYPE_CHECKING:
    from mlpx.config.compose import Composer
    from mlpx.storage.folder import RunFolder


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("train", __doc__)
    parser.takes_overrides()
    parser.takes_trust()
    add = parser.add_argument
    add("-m", "--multirun", action="store_true", help="sweep over every combination of values")
    add("--from", dest="base", metavar="RUN", help="start from that run's config")
    add("--resume", action="store_true", help="continue what the folder holds, if it is the same")
    add("--metric", help="rank a sweep by this validation metric")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config, and train nothing")
    add("-p", "--package", metavar="KEY", help="with --cfg job, print only this group")
    add("--resolve", action="store_true", help="as in Hydra; --cfg job is always resolved")
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        help="print Hydra's view",
        choices=("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
    )
    add("-sc", "--shell-completion", action="store_true", help="install=bash, zsh or fish")
    options = parser.read(arguments)

    from mlpx.config.compose import Composer
    from mlpx.user_code import check_trust

    if options.shell_completion:
        from mlpx.config.hydra_tools import complete

        complete(options.overrides)
        return 0
    base = chosen_run(options.base, trained=False) if options.base else None
    composer = Composer(
        options.overrides,
        sweep=options.multirun,
        config_dir=options.config_dir,
        base=base.edited_config() if base else None,
    )
    if options.cfg or options.info:
        return _show(composer, options)
    if base:
        check_trust(base.path, composer.inherited_code(), options.trust_code)
    kind = "sweep" if options.multirun else "run"
    if kind == "run" and (options.metric or "hydra/launcher" in str(composer.hydra_overrides)):
        raise UsageError("--metric and hydra/launcher are for sweeps.", "Add -m")
    path = composer.folder(kind)
    if options.resume and path != composer.folder(kind):
        raise UsageError("--resume needs a folder to look in.", f"Add hydra.{kind}.dir=FOLDER")
    return (
        _sweep(composer, path, options) if options.multirun else _run(composer, path, options, base)
    )


def _run(composer: "Composer", path: Path, options: Namespace, base: "RunFolder | None") -> int:
    from mlpx.commands.process import OwnProcess, preloaded
    from mlpx.storage.folder import RunFolder

    folder, config = RunFolder(path), composer.config(composer.first)
    if not (resumed := options.resume and folder.exists()):
        folder.check_free()
    cache = preloaded(None if resumed else config)
    from mlpx.commands.results import show_run
    from mlpx.report.live import watch_run
    from mlpx.run.resume import goes_on
    from mlpx.run.train import train_run

    if resumed and not goes_on(folder, config, cache):
        return show_run(folder, None)
    events = train_run(config, folder, cache, OwnProcess(), resumed=resumed)
    return show_run(folder, watch_run(events, repeats=base))


def _sweep(composer: "Composer", path: Path, options: Namespace) -> int:
    from mlpx.commands.process import OwnProcess, preloaded

    cache = preloaded(None if options.resume else composer.config(composer.first))
    from mlpx.commands.results import show_sweep
    from mlpx.sweeps.grid import new_grid, run_grid

    sweep = new_grid(composer, path, options.metric, resume=options.resume)
    sweep.cache, sweep.host = cache, OwnProcess()
    return show_sweep(sweep, run_grid(sweep, composer))


def _show(composer: "Composer", options: Namespace) -> int:
    from mlpx.config.hydra_tools import hydra_yaml, show_info
    from mlpx.config.settings import to_tree
    from mlpx.storage.folder import as_yaml

    tree = to_tree(composer.config(composer.first))
    if options.info:
        show_info(composer, options.info)
    if options.cfg in ("hydra", "all"):
        print(hydra_yaml(composer), end="")
    if options.cfg in ("job", "all"):
        if options.package and options.package not in tree:
            raise UsageError(f"--package must be one of {', '.join(tree)}, not {options.package}.")
        print(as_yaml(tree[options.package] if options.package else tree), end="")
    return 0
