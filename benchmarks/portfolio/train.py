"""Trains each candidate on each table, and stores its held-out predictions and its time.

Only a table's training file is read. To save time, a table of over 1,500 rows gets two folds, of a
fifth each. What is already in the store is not trained again.
"""

import argparse
import gzip
import json
import math
import multiprocessing
import os
import tempfile
import time
import zlib
from pathlib import Path
from statistics import median

import numpy as np

FEW_ROWS = 1500
CANDIDATES = Path(__file__).with_name("candidates.json")
# A candidate is the preset's shared settings with these, and then with its own.
START = {"model.activation": "relu", "model.bins": 16, "optimizer.averaging": 0.15}


def train_table(folder, task, store):
    from mlpx.commands.process import set_up_jax
    from mlpx.config.hydra.compose import Composer
    from mlpx.config.settings import changed
    from mlpx.data.split.make import fold_count
    from mlpx.runs.folder import RunFolder
    from mlpx.runs.run import Run
    from mlpx.training.cache import DataCache
    from mlpx.training.train import train

    set_up_jax()
    with gzip.open(file := folder / "train.csv.gz") as lines:
        rows = sum(1 for _ in lines) - 1
    data = f"dataset.path={file}", "dataset.target=target", f"task={task}"
    composer, cache = Composer([*data, "model=tabular"]), DataCache()
    base = composer.config(composer.first)
    all_folds = fold_count(base.model, rows)
    fewer = {"model.folds": 2, "model.held_rows": min(math.ceil(rows * 0.4), 8000)}
    shared = {"model.kinds": None, "model.folds_decay": 0, "dataset.test_fraction": 0}
    shared |= {"trainer.keep": "best"}  # Each held-out row has one network, and no ensemble.
    shared |= fewer if rows > FEW_ROWS else {"model.folds": 5}
    (store / folder.name).mkdir(parents=True, exist_ok=True)
    for name, settings in json.loads(CANDIDATES.read_text()).items():
        if (stored := store / folder.name / f"{name}.npz").exists():
            continue
        config = changed(base, shared | START | settings | {"seed": zlib.crc32(name.encode())})
        wall, processor = time.perf_counter(), time.process_time()
        with tempfile.TemporaryDirectory() as scratch:
            list(train(config, run := RunFolder(Path(scratch), temporary=True), cache))
            held, epochs = Run.open(run).held_out(), [line["seconds"] for line in run.history()]
            folds = run.record()["model"]["folds"]
        busy = (time.process_time() - processor) / (time.perf_counter() - wall)
        truth, predictions = held.predictions.truth, held.predictions
        if task == "regression":
            values = (predictions.predicted - truth)[:, 0] / truth.std()
        else:
            values = predictions.probabilities[np.arange(len(truth)), truth]
        seconds = median(epochs) * len(epochs) * busy * all_folds / folds
        np.savez(stored, values=values, regression=task == "regression", seconds=seconds, rows=rows)
    print(folder.name, end=" ", flush=True)


def take_a_core(cores):
    os.sched_setaffinity(0, [cores.get()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("suites", type=Path, nargs="+")
    options = parser.parse_args()
    jobs = [
        (suite / name, task, options.store)
        for suite in options.suites
        for name, task in json.loads((suite / "tasks.json").read_text()).items()
    ]
    cores = multiprocessing.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with multiprocessing.Pool(len(os.sched_getaffinity(0)), take_a_core, [cores]) as pool:
        pool.starmap(train_table, jobs, chunksize=1)


if __name__ == "__main__":
    main()
