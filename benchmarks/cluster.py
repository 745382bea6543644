"""What a Dask cluster adds to each trial, and how much of it is the client's own work.

Sweeps of two sizes, with trials that train for one step, run locally and on a local cluster with
a worker for each core. The difference between the sizes leaves out the start.
"""

import resource
import tempfile
import time
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

from distributed import LocalCluster
from timing import print_table

import mlpx
from mlpx.machine import cores

TRIAL = "dataset=penguins", "model=mlp", "trainer.max_steps=1"
FEW, MANY = 20, 420


def sweep(trials, *launcher):
    """The wall time, this process's processor time, and the bytes of the folders."""
    with tempfile.TemporaryDirectory() as scratch, redirect_stderr(StringIO()):
        started = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
        mlpx.sweep(*TRIAL, f"seed=range({trials})", f"hydra.sweep.dir={scratch}", *launcher)
        ended = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
        size = sum(file.stat().st_size for file in Path(scratch).rglob("*"))
    return ended[0] - started[0], ended[1] - started[1], size


def each_trial(*launcher):
    sweep(FEW, *launcher)  # This compiles.
    few, many = sweep(FEW, *launcher), sweep(MANY, *launcher)
    return [
        (b - a) / (MANY - FEW) * scale
        for a, b, scale in zip(few, many, (1e3, 1e3, 1e-3), strict=True)
    ]


def main():
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    rows = [["Local", *each_trial()]]
    with LocalCluster(n_workers=cores(), **local) as cluster:
        address = f"hydra.launcher.address={cluster.scheduler_address}"
        rows.append(["Dask", *each_trial("hydra/launcher=dask", address)])
    print_table(
        ["For each trial", "Wall, ms", "This process, with any scheduler, ms", "Folder, kB"], rows
    )


if __name__ == "__main__":
    main()
