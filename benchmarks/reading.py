"""Reading and encoding a CSV of 20 columns, beside `pandas.read_csv`; and predicting from it."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import MLPX, print_table, timed

PART_ROWS = 50_000
PANDAS = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""
ENCODE = """
import sys, time, mlpx.data.read.training_table
from mlpx.config.schema import Config, DatasetConfig
from mlpx.training.cache import DataCache
from mlpx.training.train import prepare
start = time.perf_counter()
config = Config(DatasetConfig(path=sys.argv[1], target="y"))
prepare(config, DataCache())
print(time.perf_counter() - start)
"""


def made_up(rows, numbers, seed):
    """Numbers, one with blanks, then four categories and a target."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(numbers, rows)).round(4)
    columns = {f"x{n}": values for n, values in enumerate(x)}
    columns["x1"] = pl.Series(np.where(x[1] > 2, np.nan, x[1])).fill_nan(None)
    for size in (3, 10, 30, 1000):
        columns[f"c{size}"] = "kind " + pl.Series(generator.integers(0, size, rows)).cast(str)
    return pl.DataFrame(columns | {"y": (x[0] + x[2] * x[3] + generator.normal(size=rows) > 0) * 1})


def write_rows(path, rows, numbers=15):
    """In parts: a child's peak memory is never reported below that of this process."""
    with path.open("wb") as file:
        for part in range(rows // PART_ROWS):
            made_up(PART_ROWS, numbers, part).write_csv(file, include_header=not part)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has pandas")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        file, run = Path(scratch, "rows.csv"), Path(scratch, "run")
        for count in (100_000, 1_000_000, 3_000_000):
            write_rows(file, count)
            if not run.exists():
                settings = "dataset.target=y", "model=mlp", "trainer.epochs=1"
                timed(MLPX, "train", f"dataset.path={file}", *settings, f"hydra.run.dir={run}")
            turns = [
                (
                    timed(options.peers, "-c", PANDAS, file),
                    timed(sys.executable, "-c", ENCODE, file),
                )
                for _ in range(3)
            ]
            pandas, ours = (min(runs, key=lambda r: r.answer) for runs in zip(*turns, strict=True))
            predict = timed(MLPX, "predict", run, file, "-o", Path(scratch, "out.csv"))
            rows.append(
                [
                    f"{count:,}",
                    pandas.answer,
                    ours.answer,
                    ours.answer / pandas.answer,
                    ours.megabytes,
                    predict.megabytes,
                ]
            )
    print_table(
        ["Rows", "pandas, s", "mlpx, s", "over pandas", "Peak MB", "Peak MB of predict"], rows
    )


if __name__ == "__main__":
    main()
