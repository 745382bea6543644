"""The peak memory that `mlpx train` adds between 0.2 and 2 million CSV rows."""

import tempfile
from pathlib import Path

from reading import write_rows
from timing import print_table, train

FEW, MANY, COLUMNS = 200_000, 2_000_000, 20
MODELS = ("mlp", "tabular")


def main():
    added, table = (MANY - FEW) * COLUMNS * 4 / 2**20, []
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{rows}.csv") for rows in (FEW, MANY)]
        for file in files:
            write_rows(file, int(file.stem))
        for model in MODELS:
            settings = "dataset.target=y", f"model={model}", "trainer.epochs=1"
            # Each run compiles for itself, as compiling takes memory too.
            few, many = (
                train(f"dataset.path={file}", *settings, MLPX_CACHE=f"{file}.{model}")[0].megabytes
                for file in files
            )
            table.append([model, round(few), round(many), (many - few) / added])
    header = f"Peak MB, {FEW:,} rows", f"Peak MB, {MANY:,} rows", "Added, over their float32 size"
    print_table(["Model", *header], table)


if __name__ == "__main__":
    main()
