"""A sweep of 32 small networks, as whole commands: mlpx beside the peers' loops. Also `compare`.

stacks.py measures how memory grows with the trials.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from timing import MLPX, print_table, timed
from workloads import PEER_TOOLS, Workload, small

RATES = [1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 3e-3, 5e-3, 1e-2]
SEEDS = 4


def sweep(workload, seeds, folder):
    axes = f"optimizer.learning_rate={','.join(map(str, RATES))}", f"seed=range({seeds})"
    command = MLPX, "train", "-m", *workload.overrides(), *axes, f"hydra.sweep.dir={folder}"
    run = timed(*command, MLPX_CACHE=str(folder.parent / "cache"))
    results = [json.loads(file.read_text()) for file in folder.glob("*/result.json")]
    return run, fmean(result["test"]["accuracy"] for result in results)


def per_core(command):
    """Share the seeds among processes that have a core each."""
    cores = sorted(os.sched_getaffinity(0))[:SEEDS]

    def share(position):
        seeds = range(position, SEEDS, len(cores))
        return timed(
            "taskset", "-c", cores[position], *command, "--seeds", *seeds, OMP_NUM_THREADS="1"
        )

    started = time.perf_counter()
    with ThreadPoolExecutor(len(cores)) as pool:
        list(pool.map(share, range(len(cores))))
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--tools", nargs="*", choices=PEER_TOOLS, default=PEER_TOOLS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        workload = Workload(small(scratch), (64, 64), 128, 20)
        (cold, _), (warm, accuracy) = (
            sweep(workload, SEEDS, scratch / n) for n in ("cold", "warm")
        )
        rows = [["mlpx", warm.seconds, 1.0, "", "", accuracy]]
        rows.append(
            ["mlpx, cold compile cache", cold.seconds, cold.seconds / warm.seconds, "", "", ""]
        )
        for tool in options.tools:
            command = [*workload.peer(options.peers, tool), "--rates", *RATES]
            run, shared = timed(*command, "--seeds", *range(SEEDS)), per_core(command)
            times = [
                x for seconds in (run.seconds, shared) for x in (seconds, seconds / warm.seconds)
            ]
            rows.append([tool, *times, fmean(trial["accuracy"] for trial in run.answer)])
        print_table(
            ["Tool", "One process, s", "over mlpx", "One a core, s", "over mlpx", "Mean accuracy"],
            rows,
        )

        sweep(workload, 10 * SEEDS, scratch / "many/0")
        for copy in ("1", "2"):
            shutil.copytree(scratch / "many/0", scratch / "many" / copy)
        for copy in ("cold", "warm"):
            shutil.copytree(scratch / copy, scratch / "many" / copy)
        print(
            f"mlpx compare on 1,024 runs: {timed(MLPX, 'compare', scratch / 'many').seconds:.2f} s"
        )


if __name__ == "__main__":
    main()
