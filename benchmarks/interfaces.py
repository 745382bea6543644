"""Each feature through each interface, on one table of numeric targets.

A command's time includes its start. The other interfaces are timed in one warm process, except
for their first training, which compiles.
"""

import argparse
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
import warnings
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pandas as pd
from timing import ENVIRONMENT, MLPX, print_table, timed

import mlpx
from mlpx.sklearn import Regressor

EXPLAINED_ROWS, REQUEST_ROWS = 100, 10_000


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@contextmanager
def serving(run):
    """Yield a function that posts rows to a server on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = MLPX, "serve", run, "--port", str(port)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def post(body):
        return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/predict", body))

    with subprocess.Popen(command, env=ENVIRONMENT, **quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield post
        finally:
            server.terminate()


def measure(file, target, option):
    frame = pd.read_csv(file).dropna(subset=target)
    x, y, few = frame.drop(columns=target), frame[target], frame[:EXPLAINED_ROWS]
    frame.to_csv("all.csv", index=False)
    few.to_csv("few.csv", index=False)
    settings, estimator = (f"dataset.target={target}", f"model={option}"), Regressor(option)
    training = "train", "dataset.path=all.csv", *settings
    first = seconds(lambda: mlpx.train(*settings, "hydra.run.dir=a", data=frame))
    yield "train, first", timed(MLPX, *training, "hydra.run.dir=b").seconds, first, "", ""

    model = mlpx.load("a")
    parts = (x[start : start + REQUEST_ROWS] for start in range(0, len(x), REQUEST_ROWS))
    bodies = [part.to_json(orient="records").encode() for part in parts]
    with serving("a") as post:
        features = {
            "train": (
                training,
                lambda: mlpx.train(*settings, data=frame),
                lambda: estimator.fit(x, y),
            ),
            "predict": (
                ("predict", "a", "all.csv", "-o", "out.csv"),
                lambda: model.predict(x),
                lambda: estimator.predict(x),
                lambda: list(map(post, bodies)),
            ),
            "evaluate": (("evaluate", "a"), model.evaluate),
            "evaluate --baseline": (
                ("evaluate", "a", "--baseline", "b"),
                lambda: model.evaluate(baseline="b"),
            ),
            f"explain {EXPLAINED_ROWS} rows": (
                ("explain", "a", "few.csv"),
                lambda: model.explain(few),
            ),
            "drift": (("drift", "a", "all.csv"), lambda: model.drift(x)),
            "report": (("report", "a"), lambda: mlpx.report("a")),
            "diff": (("diff", "a", "b"), lambda: mlpx.diff("a", "b")),
            "compare": (("compare", "a", "b"), lambda: mlpx.compare("a", "b")),
            "inspect": (("inspect", "dataset.path=all.csv", *settings),),
            "export": (("export", "a", "-o", "model.onnx"),),
        }
        for name, (command, *calls) in features.items():
            times = [timed(MLPX, *command).seconds, *map(seconds, calls)]
            yield name, *times, *[""] * (4 - len(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=lambda name: Path(name).absolute())
    parser.add_argument("target")
    parser.add_argument("--model", default="tabular")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        ENVIRONMENT["MLPX_CACHE"] = f"{scratch}/cache"
        rows = list(measure(options.file, options.target, options.model))
    print_table(["Feature", "Shell, s", "Python, s", "Estimator, s", "Server, s"], rows)


if __name__ == "__main__":
    main()
