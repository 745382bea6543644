"""This mlpx beside another, such as an earlier commit's, in turns. Each figure is the best round.

Install the other in a virtual environment of its own, and give the path of its `mlpx`. With
--tables, also train the default model on each folder given, which holds train.csv, validation.csv
and test.csv.
"""

import argparse
import json
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from sweeps import RATES, SEEDS
from timing import MLPX, print_table, timed
from workloads import Workload, mnist, small


def speed(programs, rounds, scratch):
    digits = Workload(mnist(scratch), (256, 128), 128, 10).overrides()
    trials = Workload(small(scratch), (64, 64), 128, 20).overrides()
    axes = f"optimizer.learning_rate={','.join(map(str, RATES))}", f"seed=range({SEEDS})"
    folders = (scratch / str(number) for number in count())

    def measure(program):
        run, cache = next(folders), {"MLPX_CACHE": str(scratch / "cache")}
        command = timed(program, "train", *digits, f"hydra.run.dir={run}", **cache)
        lines = (run / "metrics.jsonl").read_text().splitlines()[1:]
        where = f"hydra.sweep.dir={next(folders)}"
        return (
            median(json.loads(line)["seconds"] for line in lines),
            command.seconds,
            timed(program, "train", "-m", *trials, *axes, where, **cache).seconds,
            min(timed(program, "--help").seconds for _ in range(5)),
        )

    found = [[measure(program) for program in programs] for _ in range(rounds + 1)][1:]
    ours, theirs = (
        [min(each) for each in zip(*own, strict=True)] for own in zip(*found, strict=True)
    )
    names = "MNIST epoch", "MNIST command", "32 trials", "mlpx --help"
    rows = [[name, a, b, a / b] for name, a, b in zip(names, ours, theirs, strict=True)]
    print_table(["Seconds", "This", "Other", "Ratio"], rows)


def tables(programs, folders, scratch):
    rows = []
    for folder, _, target in (each.rpartition(":") for each in folders):
        keys = {"path": "train", "validation_path": "validation", "test_path": "test"}
        data = [f"dataset.{key}={folder}/{part}.csv" for key, part in keys.items()]
        for program in programs:
            where = Path(tempfile.mkdtemp(dir=scratch))
            command = program, "train", *data, f"dataset.target={target}", f"hydra.run.dir={where}"
            run = timed(*command, MLPX_CACHE=str(where / "cache"))
            test = json.loads((where / "result.json").read_text())["test"]
            error = test["rmse"] if "rmse" in test else 1 - test["accuracy"]
            rows.append(
                [Path(folder).name, program, error, test.get("log_loss", ""), run.processor_seconds]
            )
    print_table(["Table", "Program", "RMSE or error", "Log loss", "Processor s"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("--rounds", type=int, default=4, help="after one that fills the cache")
    parser.add_argument("--tables", nargs="+", metavar="FOLDER:TARGET", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.rounds:
            speed((MLPX, options.other), options.rounds, Path(scratch))
        if options.tables:
            tables((MLPX, options.other), options.tables, scratch)


if __name__ == "__main__":
    main()
