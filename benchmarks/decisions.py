"""How well intervals hold and how seldom drift cries wolf on a suite, and how long explain takes.

The suite's folder is as tables.py describes. Each table's model is trained on train.csv.gz, and
asked for 90% intervals and for drift on test.csv.gz. Widths are over that of bounds of one width,
which hold 90% of the run's own held-out errors.
"""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from timing import MLPX, print_table, timed

import mlpx
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run

LEVEL, EXPLAINED_ROWS = 0.9, 1000


def measure(folder, task, overrides, run):
    """The coverage, that of the worst third, the width or the sets' size, and columns drifted."""
    data = f"dataset.path={folder}/train.csv.gz", "dataset.target=target", f"task={task}"
    timed(MLPX, "train", *data, *overrides, f"hydra.run.dir={run}")
    model, file = mlpx.load(run), folder / "test.csv.gz"
    with warnings.catch_warnings(action="ignore"):
        predictions = model.predict(file, interval=LEVEL)
        drifted = sum(column["drifted"] for column in model.drift(file))
    truth = pl.read_csv(file, infer_schema=False)["target"]
    if task != "regression":
        sets = predictions["classes"].str.split("|")
        covered = [label in each for label, each in zip(truth, sets.to_list(), strict=True)]
        return float(np.mean(covered)), "-", sets.list.len().mean(), drifted
    covered = pl.select(truth.cast(float).is_between(predictions["lower"], predictions["upper"]))
    thirds = np.array_split(covered.to_numpy()[predictions["prediction"].arg_sort()], 3)
    held = Run.open(RunFolder(run)).held_out().predictions
    one_width = 2 * np.quantile(abs(held.truth - held.predicted), LEVEL)
    width = (predictions["upper"] - predictions["lower"]).mean() / one_width
    return covered.to_numpy().mean(), min(third.mean() for third in thirds), width, drifted


def suite(folder, only, overrides, scratch):
    tasks, rows = json.loads((folder / "tasks.json").read_text()), {}
    for name, task in tasks.items():
        if only in (None, "regression" if task == "regression" else "classes"):
            rows[name] = measure(folder / name, task, overrides, scratch / name)
            print(name, *rows[name], file=sys.stderr, flush=True)
    for title, is_regression in (("Width", True), ("Classes a set", False)):
        own = [[n, *row] for n, row in rows.items() if (tasks[n] == "regression") == is_regression]
        if own:
            _, covered, thirds, sizes, drifted = zip(*own, strict=True)
            mean = ["Mean, or worst", np.mean(covered), min(thirds), np.mean(sizes), max(drifted)]
            print_table(["Table", "Covered", "Worst third", title, "Drifted"], [*own, mean])


def explaining(file, target, overrides, scratch):
    """Both commands run twice, so that the second finds its programs compiled."""
    pl.read_csv(file, infer_schema=False).head(EXPLAINED_ROWS).write_csv(scratch / "rows.csv")
    rows, cache = [], {"MLPX_CACHE": str(scratch / "cache")}
    for name in ("cold", "warm"):
        run, data = scratch / name, (f"dataset.path={file}", f"dataset.target={target}")
        training = timed(MLPX, "train", *data, *overrides, f"hydra.run.dir={run}", **cache)
        reasons = timed(MLPX, "explain", run, scratch / "rows.csv", "-o", run / "why.csv", **cache)
        processor = reasons.processor_seconds / training.processor_seconds
        rows.append([name, reasons.seconds / training.seconds, processor])
    print_table(["Explain over training", "Time", "Processor time"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path)
    parser.add_argument("--only", choices=("regression", "classes"), help="of the suite's tables")
    parser.add_argument("--explain", nargs=2, metavar=("CSV", "TARGET"))
    parser.add_argument("overrides", nargs="*", help="for every run, such as model=tabular_fast")
    options = parser.parse_args()
    if not (options.suite or options.explain):
        parser.error("give --suite, --explain or both")
    with tempfile.TemporaryDirectory() as scratch:
        if options.suite:
            suite(options.suite, options.only, options.overrides, Path(scratch))
        if options.explain:
            explaining(*options.explain, options.overrides, Path(scratch))


if __name__ == "__main__":
    main()
