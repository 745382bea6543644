"""Write a run's answers for a file: one row for each of its rows, in order.

examples:
  mlpx predict latest new.csv
  mlpx predict outputs/my_run new.xlsx -o answers.xlsx --keep customerID
  mlpx predict latest digits.npz -o answers.parquet
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, check_output, chosen_run, reading_changes
from mlpx.errors import counted


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("predict", __doc__)
    parser.takes_run()
    parser.takes_trust()
    parser.takes_force()
    parser.takes_file()
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=".csv, .tsv, .parquet, .jsonl or .xlsx; else CSV on stdout",
    )
    parser.add_argument(
        "--keep",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="copy these from FILE",
    )
    options = parser.read(arguments)
    keep = [name for name in options.keep if not re.match(r"dataset\.\w+=", name)]
    options.overrides += [name for name in options.keep if name not in keep]

    from mlpx.commands.process import importing_jax
    from mlpx.report.text import say, tell, warn
    from mlpx.storage.outputs import output
    from mlpx.warnings import MlpxWarning

    with importing_jax():
        from mlpx.data.formats.writers import check_writable, write_csv, write_table

        folder, changes = chosen_run(options.run), reading_changes(options.overrides, "predict")
        if options.output:
            check_output(options.output, folder, options.file)
            check_writable(options.output)
    from mlpx.inference.predict import predictions
    from mlpx.inference.predictor import Predictor

    predictor = Predictor.open(folder, options.trust_code)
    warnings: list[MlpxWarning] = []
    frames = predictions(predictor, options.file, predictor.reading(changes), warnings, keep)
    if options.output:
        with output(options.output, force=options.force) as draft:
            guarded = write_table(frames, options.output, draft)
        as_text = f"; {counted(guarded, 'cell')} that a spreadsheet would run got a ' in front"
        tell(f"wrote {options.output}{as_text if guarded else ''}")
    elif sys.stdout.isatty():
        for number, frame in enumerate(frames):
            say(*frame.write_csv(include_header=not number).split("\n")[:-1])
    else:
        write_csv(frames, sys.stdout.buffer)
    warn(warnings)
