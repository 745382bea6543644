"""How long `list` and `compare` take on many runs, beside Python's reading of their records."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from timing import MLPX, print_table, timed

READ = """import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("*/result.json"): json.loads(file.read_bytes())"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        first, runs = Path(scratch, "first"), Path(scratch, "runs")
        timed(MLPX, "train", "dataset=penguins", "model=tabular_fast", f"hydra.run.dir={first}")
        record = json.loads((first / "result.json").read_text())
        for seed in range(options.runs):
            copy = shutil.copytree(
                first, runs / str(seed), copy_function=lambda a, b: Path(b).touch()
            )
            record["config"] |= {"seed": seed, "tags": ["even"] * (seed % 2 == 0)}
            (copy / "result.json").write_text(json.dumps(record, indent=2))
        commands = {
            "Reading the records": (sys.executable, "-c", READ, runs),
            "list": (MLPX, "list", runs),
            "list --json": (MLPX, "list", runs, "--json"),
            "list --where tags=even": (MLPX, "list", runs, "--where", "tags=even"),
            "compare": (MLPX, "compare", runs),
        }
        seconds = {
            name: min(timed(*each).seconds for _ in range(5)) for name, each in commands.items()
        }
    floor = next(iter(seconds.values()))
    print_table(
        ["Command", "Seconds", "over reading"], [[n, s, s / floor] for n, s in seconds.items()]
    )


if __name__ == "__main__":
    main()
