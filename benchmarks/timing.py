"""What the benchmarks share: running a whole command against the clock, and printing a table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MLPX = str(Path(sys.executable).with_name("mlpx"))
PEERS = Path(__file__).parent / "peers"

# These variables slow imports and NumPy, for mlpx and its peers alike.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "PYTHONDONTWRITEBYTECODE" and not name.startswith("OPENBLAS_")
} | {"KERAS_BACKEND": "jax"}


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float
    output: str
    processor_seconds: float

    @property
    def answer(self):
        """The JSON on the command's last line."""
        return json.loads(self.output.splitlines()[-1])


def timed(*command, **environment):
    """Run a command to its end; give its wall time, peak memory and standard output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=ENVIRONMENT | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed with {process.returncode}:\n{errors.read()[-3000:]}")
        return Timed(
            seconds, usage.ru_maxrss / 1024, output.read(), usage.ru_utime + usage.ru_stime
        )


def train(*overrides, prefix=(), **environment):
    """Time `mlpx train`; also give the run's result and its history."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        run = timed(*prefix, MLPX, "train", *overrides, f"hydra.run.dir={folder}", **environment)
        result = json.loads((folder / "result.json").read_text())
        history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return run, result, history


def print_table(header, rows):
    """Print a Markdown table, ready for the docs."""
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
