"""On an accelerator: one run beside the same machine's CPU, bfloat16, and a stacked sweep."""

import tempfile
from pathlib import Path
from statistics import median

from sweeps import SEEDS, sweep
from timing import print_table, train
from workloads import Workload, mnist, small


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch, rows = Path(name), []
        digits = mnist(scratch)
        cases = {
            "784-256-128-10, batch 128": (
                Workload(digits, (256, 128), 128, 5),
                ("device=cpu", "device=auto"),
            ),
            "784-4096-4096-10, batch 2,000": (
                Workload(digits, (4096, 4096), 2000, 5),
                ("precision=float32", "precision=bfloat16"),
            ),
        }
        for label, (workload, settings) in cases.items():
            for setting in settings:
                _, result, history = train(*workload.overrides(), f"trainer.{setting}")
                epoch = median(line["seconds"] for line in history[1:])
                rows.append([label, setting, result["device"], epoch, result["test"]["accuracy"]])
        print_table(["MNIST", "Setting", "Device", "Epoch, s", "Test accuracy"], rows)

        workload, rows = Workload(small(scratch), (64, 64), 128, 20), []
        for workers in (32, 1):
            run, accuracy = sweep(
                workload, SEEDS, scratch / str(workers), f"sweep.workers={workers}"
            )
            rows.append([workers, run.seconds, accuracy])
        print_table(["Trials in a stack, of 32", "Command, s", "Mean accuracy"], rows)


if __name__ == "__main__":
    main()
