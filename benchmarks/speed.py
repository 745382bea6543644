"""One network at a time: mlpx beside Keras 3 on JAX, PyTorch and scikit-learn, in turns.

An epoch's time is the median over a run's epochs after the first, with its validation. Each figure
is the best of the rounds, for every tool alike.
"""

import argparse
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median

from timing import MLPX, print_table, timed, train
from workloads import PEER_TOOLS, Workload, mnist, small

ACCURACY_GAP = 0.03
PEAK = """
import time, jax
a, times = jax.numpy.ones((2048, 2048)), []
product = jax.jit(lambda a: jax.numpy.dot(a, a, precision="highest"))
for _ in range(20):
    start = time.perf_counter()
    product(a).block_until_ready()
    times.append(time.perf_counter() - start)
print(2 * 2048**3 / min(times))
"""


def measure(tool, workload, python, cache):
    """An epoch's seconds, the whole command's, and the test accuracy."""
    if tool == "mlpx":
        run, result, history = train(*workload.overrides(), MLPX_CACHE=cache)
        epochs, accuracy = [line["seconds"] for line in history], result["test"]["accuracy"]
    else:
        run = timed(*workload.peer(python, tool))
        epochs, accuracy = run.answer[0]["epochs"], run.answer[0]["accuracy"]
    return median(epochs[1:]), run.seconds, accuracy


def compare(name, workload, options, cache):
    tools = ["mlpx", *(t for t in options.tools if t != "sklearn" or not workload.dropout)]
    colds, imports, peak = [], [], 0
    rounds = {tool: [] for tool in tools}
    for _ in range(options.rounds):
        peak = max(peak, timed(sys.executable, "-c", PEAK).answer)
        imports.append(timed(sys.executable, "-c", "import jax").seconds)
        shutil.rmtree(cache, ignore_errors=True)
        colds.append(measure("mlpx", workload, None, cache)[1])
        for tool in tools:
            rounds[tool].append(measure(tool, workload, options.peers, cache))
    best = {
        tool: [min(each) for each in zip(*found, strict=True)] for tool, found in rounds.items()
    }
    epoch, whole, accuracy = best["mlpx"]
    print(
        f"{name}: {workload.operations() / epoch / peak:.0%} of a peak of {peak / 1e9:.0f} "
        "GFLOP/s; ",
        end="",
    )
    outside = min(command - each * workload.epochs for each, command, _ in rounds["mlpx"])
    print(f"{min(colds):.2f} s with a cold compile cache; ", end="")
    print(f"the time outside the epochs is {outside / min(imports):.1f} times that of import jax\n")
    print_table(
        ["Tool", "Epoch, s", "over mlpx", "Command, s", "over mlpx", "over cold", "Test accuracy"],
        [[tool, e, e / epoch, w, w / whole, w / min(colds), a] for tool, (e, w, a) in best.items()],
    )
    return all(abs(found[2] - accuracy) < ACCURACY_GAP for found in best.values())


def start_up(scratch, rounds, cache):
    from mlpx.data.builtin import builtin_path

    run, rows = Path(scratch, "penguins"), Path(scratch, "rows.csv")
    rows.write_text("".join(builtin_path("penguins").read_text().splitlines(True)[:101]))
    timed(MLPX, "train", "dataset=penguins", f"hydra.run.dir={run}", MLPX_CACHE=cache)
    commands = {
        "import jax": [sys.executable, "-c", "import jax"],
        "mlpx --help": [MLPX, "--help"],
        "mlpx predict, 100 rows": [MLPX, "predict", run, rows],
    }
    times = [
        [timed(*c, MLPX_CACHE=cache).seconds for c in commands.values()] for _ in range(3 * rounds)
    ]
    best = list(map(min, zip(*times, strict=True)))
    print_table(
        ["Command", "Seconds", "over import jax"],
        [[n, t, t / best[0]] for n, t in zip(commands, best, strict=True)],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--tools", nargs="*", choices=PEER_TOOLS, default=PEER_TOOLS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="TEXT", help="the workloads so named")
    options = parser.parse_args()
    print(f"JAX {version('jax')}\n")
    with tempfile.TemporaryDirectory() as scratch:
        digits, rows, cache = mnist(scratch), small(scratch), f"{scratch}/cache"
        workloads = {
            "MNIST, batch 128": Workload(digits, (256, 128), 128, 10),
            "MNIST, batch 2,000": Workload(digits, (256, 128), 2000, 10),
            "20-64-64-10": Workload(rows, (64, 64), 128, 20),
            "20-64-64-10, dropout 0.5": Workload(rows, (64, 64), 128, 20, 0.5),
        }
        agreed = [compare(n, w, options, cache) for n, w in workloads.items() if options.only in n]
        start_up(scratch, options.rounds, cache)
    if not all(agreed):
        sys.exit(f"The tools' accuracies differ by more than {ACCURACY_GAP}.")


if __name__ == "__main__":
    main()
