"""The arguments and the output of the commands that write a table."""

import argparse
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mlpx.commands.arguments import CommandLine
from mlpx.console import print_note, print_result
from mlpx.errors import UsageError, counted

if TYPE_CHECKING:
    import polars as pl

    from mlpx.runs.folder import RunFolder


class TableCommandLine(CommandLine):
    """RUN FILE [OVERRIDE...] [-o OUT] [--keep COLUMN...]"""

    def __init__(self, name: str, doc: str | None) -> None:
        super().__init__(name, doc)
        self.takes_run()
        self.takes_trust()
        self.takes_force()
        self.takes_file()
        formats = ".csv, .tsv, .parquet, .jsonl or .xlsx; else CSV on stdout"
        self.add_argument("-o", "--output", type=Path, metavar="OUT", help=formats)
        self.add_argument(
            "--keep",
            action="extend",
            nargs="+",
            default=[],
            metavar="COLUMN",
            help="copy these from FILE",
        )

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        options = super().read(arguments)
        settings = list(filter(is_setting, options.keep))
        options.keep = [name for name in options.keep if name not in settings]
        options.overrides += settings
        return options


def is_setting(argument: str) -> bool:
    """Return whether an argument is a setting, rather than the name of a column or of a file."""
    return bool(re.match(r"(dataset|task)\.[\w.]+=", argument))


def check_table_output(options: argparse.Namespace, folder: "RunFolder") -> None:
    """Refuse an output now, if it is sure to be refused once the work is done."""
    from mlpx.runs.outputs import check_output, is_replaceable
    from mlpx.tables.writers import check_writable

    if not (path := options.output):
        return
    check_output(path, folder, options.file)
    check_writable(path)
    # A table of predictions may turn out to equal the new output, and then nothing is lost.
    if not (options.force or is_replaceable(path) or _holds_predictions(path)):
        raise UsageError(
            f"{path} exists, and is not as mlpx wrote it.",
            "Choose another name, or add --force to replace it.",
        )


def _holds_predictions(path: Path) -> bool:
    """Return whether a table has a column that is named as `predict` would name it."""
    from mlpx.config.schema import DatasetConfig
    from mlpx.tables.readers import open_table
    from mlpx.tables.sheet import Expected
    from mlpx.tasks import TASKS

    with suppress(UsageError):
        names = open_table(path, DatasetConfig(), Expected([], True)).names
        return any(name.startswith(("prediction", "probability", *TASKS)) for name in names)
    return False


def write_frames(frames: Iterable["pl.DataFrame"], options: argparse.Namespace) -> None:
    from mlpx.runs.outputs import output
    from mlpx.tables.delimited import write_csv
    from mlpx.tables.writers import write_table

    if options.output:
        with output(options.output, force=options.force) as draft:
            guarded = write_table(frames, options.output, draft)
        as_text = f"; {counted(guarded, 'cell')} that a spreadsheet would run got a ' in front"
        print_note(f"wrote {options.output}{as_text if guarded else ''}")
    elif sys.stdout.isatty():
        for number, frame in enumerate(frames):
            print_result(*frame.write_csv(include_header=not number).split("\n")[:-1])
    else:
        write_csv(frames, sys.stdout.buffer)
