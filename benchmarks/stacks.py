"""Many small trials: a stack's time over that of threads, and how memory grows with the trials."""

import argparse
import tempfile
from pathlib import Path

from sweeps import RATES
from timing import MLPX, print_table, timed
from workloads import Workload, small


def sweep(workload, trials, *overrides):
    axes = "optimizer.learning_rate=" + ",".join(map(str, RATES)), f"seed=range({trials // 8})"
    with tempfile.TemporaryDirectory() as scratch:
        folder = f"hydra.sweep.dir={Path(scratch, 'sweep')}"
        return timed(MLPX, "train", "-m", *workload.overrides(), *axes, *overrides, folder)


def placements(workload):
    runs = {}
    for name in ("threads", "stacked"):
        first = "trainer.epochs=1"  # It fills the compile cache.
        sweep(workload, 128, f"sweep.placement={name}", first)
        runs[name] = sweep(workload, 128, f"sweep.placement={name}")
    threads = runs["threads"]
    rows = [
        [name, run.seconds, run.seconds / threads.seconds, run.processor_seconds]
        for name, run in runs.items()
    ]
    print_table(["128 trials", "Seconds", "over threads", "Processor seconds"], rows)


def memory(workload):
    sweep(workload, 8)  # Compiling would raise the first peak.
    peaks = {trials: sweep(workload, trials).megabytes for trials in (32, 320)}
    rows = [[trials, peak, peak / peaks[32]] for trials, peak in peaks.items()]
    print_table(["Trials", "Peak MB", "over 32 trials"], rows)


def main():
    parts = {"placements": placements, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload(small(scratch), (64, 64), 128, 20)
        for name in [only] if only else parts:
            parts[name](workload)


if __name__ == "__main__":
    main()
