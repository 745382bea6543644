"""How the default table model's time grows with the rows, as whole commands on made-up rows."""

import tempfile
from pathlib import Path

from reading import write_rows
from timing import print_table, train

ROWS = (200_000, 2_000_000)


def main():
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        for rows in ROWS:
            write_rows(file := Path(scratch, f"{rows}.csv"), rows)
            run = train(f"dataset.path={file}", "dataset.target=y", MLPX_CACHE=f"{file}.cache")[0]
            table.append([rows, run.seconds, run.processor_seconds, run.megabytes])
    print_table(["Rows", "Seconds", "Processor seconds", "Peak MB"], table)


if __name__ == "__main__":
    main()
