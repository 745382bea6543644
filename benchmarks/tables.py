"""Accuracy on a suite of tables: mlpx's presets beside CatBoost, with the wins and the losses.

The suite's folder holds tasks.json, from each table's name to its task, and a folder for each
table, with train.csv.gz and test.csv.gz. The target is the column `target`. The loss is the RMSE
or the log loss on the test file. CatBoost's losses are read from peers.json in the same folder
or, with --peers, measured anew.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from timing import MLPX, PEERS, print_table, timed

PRESETS = ("tabular_fast", "tabular", "tabular_best")


def measure(folder, task, overrides):
    """The test loss, the run's own estimate of it and its interval, and the processor seconds."""
    metric = "rmse" if task == "regression" else "log_loss"
    data = f"dataset.path={folder}/train.csv.gz", "dataset.target=target", f"task={task}"
    with tempfile.TemporaryDirectory() as scratch:
        run, cold = Path(scratch, "run"), {"MLPX_CACHE": f"{scratch}/cache"}
        training = timed(MLPX, "train", *data, *overrides, f"hydra.run.dir={run}", **cold)
        scoring = timed(MLPX, "evaluate", run, folder / "test.csv.gz", "--json", **cold)
        result = json.loads((run / "result.json").read_text())
    loss, (low, high) = scoring.answer[metric], result["interval"][metric]
    seconds = training.processor_seconds + scoring.processor_seconds
    return loss, result["test"][metric] / loss, low <= loss <= high, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("overrides", nargs="*", help="for every run, such as model.bins=0")
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--peers", help="the Python that has CatBoost")
    options = parser.parse_args()
    tasks = json.loads((options.suite / "tasks.json").read_text())
    ratios, others = {preset: [] for preset in options.presets}, {p: [] for p in options.presets}
    for name, task in tasks.items():
        folder = options.suite / name
        if options.peers:
            peer = timed(options.peers, PEERS / "table_peer.py", folder, task).answer
        else:
            peer = json.loads((options.suite / "peers.json").read_text())[name]["catboost_bagged"]
        for preset in options.presets:
            loss, *rest = measure(folder, task, [f"model={preset}", *options.overrides])
            ratios[preset].append(loss / peer["loss"])
            others[preset].append(rest)
            print(name, preset, loss / peer["loss"], *rest, file=sys.stderr, flush=True)
    by_table = zip(tasks, *ratios.values(), strict=True)
    print_table(["Loss over bagged CatBoost's", *ratios], sorted(by_table, key=lambda r: r[-1]))
    rows = []
    for preset, own in ratios.items():
        estimates, covered, seconds = zip(*others[preset], strict=True)
        accuracy = geometric_mean(own), median(own), sum(ratio < 1 for ratio in own), max(own)
        rows.append(
            [preset, *accuracy, geometric_mean(estimates), sum(covered), round(sum(seconds))]
        )
    header = "Loss", "Median", "Wins", "Worst", "Estimate", "Covered", "Processor s"
    print_table(["Preset", *header], rows)


if __name__ == "__main__":
    main()
