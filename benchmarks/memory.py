"""The peak memory that `mlpx train` adds between 0.2 and 2 million CSV rows."""

import tempfile
from pathlib import Path

from reading import write_rows
from timing import print_table, train

FEW, MANY, COLUMNS = 200_000, 2_000_000, 20
SETTINGS = "dataset.target=y", "model=mlp", "trainer.epochs=1"


def main():
    peaks = []
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (FEW, MANY):
            write_rows(file := Path(scratch, f"{rows}.csv"), rows)
            # Each run compiles for itself, as compiling takes memory too.
            run = train(f"dataset.path={file}", *SETTINGS, MLPX_CACHE=f"{file}.cache")[0]
            peaks.append(round(run.megabytes))
    added = (peaks[1] - peaks[0]) / ((MANY - FEW) * COLUMNS * 4 / 2**20)
    header = f"Peak MB, {FEW:,} rows", f"Peak MB, {MANY:,} rows", "Added, over their float32 size"
    print_table(header, [[*peaks, added]])


if __name__ == "__main__":
    main()
