"""The arguments that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mlpx.config.stages import Stage
from mlpx.console import print_note, typed, warn
from mlpx.errors import UsageError, nearest

if TYPE_CHECKING:
    from mlpx.config.hydra.compose import Composer
    from mlpx.config.schema import Config
    from mlpx.config.settings import Flat
    from mlpx.runs.folder import RunFolder, SweepFolder


DESCRIBE = "\0"  # Given this argument, a command hands its parser to tab completion.


class Described(Exception):
    def __init__(self, parser: "CommandLine") -> None:
        self.parser = parser


class CommandLine(argparse.ArgumentParser):
    """The arguments of one command."""

    def __init__(self, name: str, doc: str | None) -> None:
        """`doc` is the command's docstring: what it does, a blank line, and its examples."""
        about, _, examples = (doc or "").partition("\n\n")
        super().__init__(
            f"mlpx {name}",
            description=about,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def takes_run(
        self, what: str = "a run's folder, a sweep's for its best run, or `latest`"
    ) -> None:
        self.add_argument("run", metavar="RUN", help=what)

    def takes_paths(self, count: str = "*") -> None:
        self.add_argument(
            "paths", nargs=count, metavar="PATH", help="runs, sweeps, folders of them, or `latest`"
        )

    def takes_where(self) -> None:
        self.add_argument(
            "--where",
            action="append",
            default=[],
            metavar="CONDITION",
            help="such as optimizer=adam, tags=paper, status=failed or 'age<7d'",
        )

    def takes_metric(self) -> None:
        self.add_argument(
            "--metric", help="the validation score to rank by; by default log_loss or rmse"
        )

    def takes_json(self, what: str) -> None:
        self.add_argument("--json", action="store_true", help=f"print {what} as JSON")

    def takes_trust(self) -> None:
        self.add_argument(
            "--trust-code", action="store_true", help="import the user's code that RUN names"
        )

    def takes_force(self) -> None:
        self.add_argument("--force", action="store_true", help="let -o replace a file of yours")

    def takes_file(self, *, optional: bool = False) -> None:
        """Add a file of rows, followed by the settings by which to read it."""
        count = "?" if optional else None
        self.add_argument("file", nargs=count, type=Path, metavar="FILE", help="a table or arrays")
        self.add_argument(
            "overrides", nargs="*", metavar="OVERRIDE", help="such as dataset.encoding=cp1252"
        )

    def takes_overrides(self) -> None:
        self.add_argument(
            "overrides", nargs="*", metavar="OVERRIDE", help="key=value, or group=option"
        )
        self.add_argument(
            "-cd", "--config-dir", type=Path, metavar="DIR", help="more options, like ./conf"
        )
        self.add_argument(
            "-cn", "--config-name", metavar="NAME", help="your own primary config, in that folder"
        )
        self.add_argument(
            "-cp", "--config-path", type=Path, metavar="DIR", help="a folder with a config.yaml"
        )
        self.takes_trust()

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        if DESCRIBE in arguments:
            raise Described(self)
        options, unknown = self.parse_known_intermixed_args(arguments)
        if unknown:
            hint = nearest(unknown[0], self._option_string_actions)
            self.error(f"{self.prog} does not take {unknown[0]}.{hint}")
        return options

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See: {self.prog} --help")


def composer_of(
    options: argparse.Namespace, *, sweep: bool | None, base: "Config | None" = None
) -> "Composer":
    """Build the composer for a command that `takes_overrides`."""
    from mlpx.comparison.run_finder import run_finder
    from mlpx.config.hydra.compose import Composer

    if options.config_dir and options.config_path:
        raise UsageError("give either --config-dir or --config-path, not both.")
    name = options.config_name or (options.config_path and "config")
    if base and name:
        raise UsageError("--from takes a run's config, so it takes no other primary config.")
    return Composer(
        options.overrides,
        sweep=sweep,
        config_dir=options.config_dir or options.config_path,
        config_name=name,
        base=base,
        find_run=run_finder(),
        trust_code=options.trust_code,
    )


def chosen_folder(name: str) -> "RunFolder | SweepFolder":
    from mlpx.runs.find import find_folder

    folder = find_folder(name, warn)
    if name == "latest":
        print_note(f"latest is {folder.path}")
    return folder


def chosen_run(name: "str | RunFolder | SweepFolder", *, trained: bool = True) -> "RunFolder":
    from mlpx.comparison.ranking import best_run
    from mlpx.runs.folder import SweepFolder

    folder = chosen_folder(name) if isinstance(name, str) else name
    if isinstance(folder, SweepFolder):
        folder = best_run(folder)
        print_note(f"the sweep's best run is {folder.path}")
    status = folder.record()["status"]
    if trained and status == "diverged" and folder.best.exists():
        warn(["the run diverged, so these are its best weights from before that."])
    elif trained and status not in ("finished", "diverged"):
        so_far = f"the run is not finished ({status}), so these are its best weights so far."
        warn([f"{so_far} To finish it: mlpx resume {typed(folder.path)}"])
    return folder


def reading_changes(arguments: Sequence[str], command: str) -> "Flat":
    """Parse the settings for reading a new file, and for the decision rule."""
    if not arguments:
        return {}  # This avoids importing Hydra.
    from mlpx.config.hydra.compose import parse_values

    return parse_values(arguments, Stage.READING | Stage.DECISION, command)
