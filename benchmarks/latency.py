"""The time of `Model.predict` on one row, over ONNX Runtime's for the same model.

usage: python benchmarks/latency.py [TABLE TARGET]

It takes the default blend and a plain network on the table, by default penguins, and a network
on MNIST. The two sides take turns, and each figure is the median of a side's calls.
Run it on an idle machine: other work interrupts the longer calls more.
"""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
from timing import MLPX, print_table, timed

import mlpx

PENGUINS = Path(mlpx.__file__).parent / "data/bundled/penguins.csv"
TURNS, CALLS = 10, 50


def trained(folder, *overrides):
    timed(MLPX, "train", *overrides, f"hydra.run.dir={folder}")
    timed(MLPX, "export", folder, "-o", folder / "model.onnx")
    return mlpx.load(folder), onnxruntime.InferenceSession(folder / "model.onnx")


def microseconds(*calls):
    times = [[] for _ in calls]
    for _ in range(TURNS):
        for call, own in zip(calls, times, strict=True):
            for _ in range(CALLS):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1e6 for own in times]


def compared(name, model, session, feed, forms):
    calls = (partial(model.predict, data) for data in forms.values())
    theirs, *ours = microseconds(partial(session.run, None, feed), *calls)
    return [[name, form, own, theirs, own / theirs] for form, own in zip(forms, ours, strict=True)]


def on_table(name, folder, table, target, *overrides):
    model, session = trained(
        folder, f"dataset.path={table}", f"dataset.target={target}", *overrides
    )
    frame = pd.read_csv(table, na_values=[" "]).dropna()[:1].drop(columns=target)
    (row,) = frame.to_dict("records")
    feed = {
        each.name: np.array([str(row[each.name])], object)
        if each.type == "tensor(string)"
        else np.array([row[each.name]], float)
        for each in session.get_inputs()
    }
    forms = {"dict": row, "polars": pl.DataFrame([row]), "pandas": frame}
    return compared(name, model, session, feed, forms)


def on_mnist(folder):
    model, session = trained(folder, "model=mnist_mlp", "trainer.epochs=1")
    image = np.random.default_rng(0).integers(0, 256, (1, 28, 28), np.uint8)
    feed = {"input": image.astype(np.float32)}
    return compared("MNIST", model, session, feed, {"array": image})


def main(table=PENGUINS, target="species"):
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            *on_table("default blend", Path(scratch, "blend"), table, target),
            *on_table("model=mlp", Path(scratch, "plain"), table, target, "model=mlp"),
            *on_mnist(Path(scratch, "mnist")),
        ]
    print_table(["Model", "Row as", "mlpx, µs", "ONNX Runtime, µs", "Ratio"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
