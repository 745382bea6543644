"""Accuracy and time on six tables: mlpx beside CatBoost and RealMLP-TD, all at their defaults.

The data folder holds a folder for each table, with train.csv, validation.csv and test.csv.
The tools take turns. The peers need over half an hour, so their results are kept in a log and
used again; mlpx is always measured anew. Delete the log for times that come from one run.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

from timing import PEERS, print_table, timed, train

TABLES = {
    "california": ("MedHouseVal", "regression"),
    "concrete": ("strength", "regression"),
    "adult": ("income", "classes"),
    "phoneme": ("oral", "classes"),
    "credit": ("default", "classes"),
    "letter": ("letter", "classes"),
}
RESPLIT = ("credit", "concrete")  # Their test sets are tiny: ten splits instead of three seeds.
PARTS = ("train", "validation", "test")
TOOLS = ("mlpx", "catboost", "realmlp")


def resplit(folder, seed, into):
    """Deal a table's rows into three new files of the same sizes."""
    files = [(folder / f"{part}.csv").read_text().splitlines() for part in PARTS]
    rows = [row for lines in files for row in lines[1:]]
    random.Random(seed).shuffle(rows)
    for part, lines in zip(PARTS, files, strict=True):
        dealt, rows = rows[: len(lines) - 1], rows[len(lines) - 1 :]
        (into / f"{part}.csv").write_text("\n".join([lines[0], *dealt]) + "\n")
    return into


def measure(tool, folder, table, seed, python):
    target, task = TABLES[table]
    if tool != "mlpx":
        run = timed(python, PEERS / "table_peer.py", tool, folder, target, task, seed)
        return run.answer | {"seconds": run.seconds}
    run, result, _ = train(
        f"dataset.path={folder}/train.csv",
        f"dataset.validation_path={folder}/validation.csv",
        f"dataset.test_path={folder}/test.csv",
        f"dataset.target={target}",
        f"seed={seed}",
    )
    test = result["test"]
    if task == "regression":
        return {"error": test["rmse"], "seconds": run.seconds}
    return {"error": 1 - test["accuracy"], "log_loss": test["log_loss"], "seconds": run.seconds}


def report(log):
    def values(tool, table, key):
        return [row[key] for row in log if (row["tool"], row["table"]) == (tool, table)]

    def ratio(key, peer, tables):
        return geometric_mean(
            fmean(values("mlpx", table, key)) / fmean(values(peer, table, key)) for table in tables
        )

    def seconds(tool):
        return sum(min(values(tool, table, "seconds")) for table in TABLES)

    def cell(tool, table):
        error, time = fmean(values(tool, table, "error")), min(values(tool, table, "seconds"))
        return f"{error:.4g} ({time:.0f} s)"

    classes = [table for table, (_, task) in TABLES.items() if task == "classes"]
    print_table(["Error", *TOOLS], [[t, *(cell(tool, t) for tool in TOOLS)] for t in TABLES])
    print_table(
        ["Log loss", *TOOLS],
        [[t, *(fmean(values(tool, t, "log_loss")) for tool in TOOLS)] for t in classes],
    )
    print_table(
        ["Ratio", "mlpx over the peer"],
        [
            ["Error, CatBoost", ratio("error", "catboost", TABLES)],
            ["The same without letter", ratio("error", "catboost", set(TABLES) - {"letter"})],
            ["Error, RealMLP-TD", ratio("error", "realmlp", TABLES)],
            ["Log loss, CatBoost", ratio("log_loss", "catboost", classes)],
            ["The same without letter", ratio("log_loss", "catboost", set(classes) - {"letter"})],
            ["Time, RealMLP-TD", seconds("mlpx") / seconds("realmlp")],
            ["Time, CatBoost", seconds("mlpx") / seconds("catboost")],
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--log", type=Path, default=Path("outputs/tables.jsonl"))
    options = parser.parse_args()
    options.log.touch()
    log = [json.loads(line) for line in options.log.read_text().splitlines()]
    trials = [(table, seed) for seed in range(10) for table in TABLES]
    for table, seed in trials:
        if seed >= 3 and table not in RESPLIT:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.data / table
            if table in RESPLIT:
                folder = resplit(folder, seed, Path(scratch))
            for tool in TOOLS:
                key = {"tool": tool, "table": table, "seed": seed}
                if any(key.items() <= row.items() for row in log):
                    continue
                log.append(key | measure(tool, folder, table, seed, options.peers))
                print(log[-1], file=sys.stderr)
                if tool != "mlpx":
                    with options.log.open("a") as file:
                        print(json.dumps(log[-1]), file=file)
    report(log)


if __name__ == "__main__":
    main()
