"""How often `trainer.baseline` fails an unchanged config, and how often it passes a worse one.

The suite's folder is as tables.py describes. On each table, the same config and two worse ones,
which train on a half and on an eighth of the rows, are trained with several seeds. The gate then
judges random sets of those runs against baselines of other seeds.
"""

import argparse
import json
import random
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from timing import MLPX, print_table, timed

from mlpx.comparison.gate import checks_of
from mlpx.comparison.paired import stored_sample
from mlpx.runs.folder import RunFolder
from mlpx.tasks import TASKS

SEEDS, DRAWS = 10, 100
SHARES = 1, 1 / 2, 1 / 8
SIZES = (1, 1), (5, 1), (3, 3), (5, 5)  # The seeds of the baseline, and of the run.
GAPS = 0, 0.05, 0.2, np.inf  # By how much a config's mean loss is higher.


def train(folder, task, overrides, scratch):
    """The runs for each share of the rows."""
    rows = int(len(pl.read_csv(folder / "train.csv.gz", infer_schema=False)) * 0.8)
    data = f"dataset.path={folder}/train.csv.gz", f"dataset.test_path={folder}/test.csv.gz"
    grid = (
        f"dataset.train_rows={','.join(str(int(rows * s)) for s in SHARES)}",
        f"seed=range({SEEDS})",
    )
    given = "dataset.target=target", f"task={task}", f"hydra.sweep.dir={scratch}", "--resume"
    timed(MLPX, "train", "-m", *data, *grid, *given, *overrides)
    runs = [stored_sample(RunFolder(scratch / str(n))) for n in range(SEEDS * len(SHARES))]
    return [runs[start : start + SEEDS] for start in range(0, len(runs), SEEDS)]


def failures(baselines, runs, sizes):
    """The share of draws that fail the gate. The two sides never share a seed."""
    draws, failed = random.Random(0), 0
    for _ in range(DRAWS):
        seeds = draws.sample(range(SEEDS), sum(sizes))
        baseline = [baselines[seed] for seed in seeds[: sizes[0]]]
        checks = checks_of([runs[seed] for seed in seeds[sizes[0] :]], [], baseline)
        failed += not all(check["passed"] for check in checks)
    return failed / DRAWS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("overrides", nargs="*", default=["model=mlp"])
    parser.add_argument("--every", type=int, default=1, help="take every so many tables")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, to use them again")
    options = parser.parse_intermixed_args()
    tasks = list(json.loads((options.suite / "tasks.json").read_text()).items())
    unchanged, worse = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, task in tasks[:: options.every]:
            folder = Path(options.keep or scratch, name)
            same, *others = train(options.suite / name, task, options.overrides, folder)
            metric = TASKS[same[0].record["task"]].ranking_metric
            losses = [np.mean([run.scores[metric] for run in runs]) for runs in (same, *others)]
            unchanged.append([failures(same, same, sizes) for sizes in SIZES])
            for runs, loss in zip(others, losses[1:], strict=True):
                passes = [1 - failures(same, runs, sizes) for sizes in SIZES]
                worse.append((loss / losses[0] - 1, passes))
    rows = [
        ["unchanged: fails", len(unchanged), *np.mean(unchanged, 0)],
        ["unchanged: fails, on the worst table", 1, *np.max(unchanged, 0)],
    ]
    for low, high in pairwise(GAPS):
        found = [passes for gap, passes in worse if low < gap <= high]
        span = f"{low:.0%} to {high:.0%}" if high < np.inf else f"over {low:.0%}"
        rows += [[f"{span} worse: passes", len(found), *np.mean(found, 0)]] * bool(found)
    print_table(["config", "cases", *(f"{run} against {base}" for base, run in SIZES)], rows)


if __name__ == "__main__":
    main()
