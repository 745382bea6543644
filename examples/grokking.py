"""Grokking: training accuracy reaches 100% long before validation accuracy moves."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mlpx


def sums(p):
    """Every pair (a, b), one-hot encoded, with (a + b) mod p as its class."""
    a, b = np.divmod(np.arange(p * p), p)
    return np.hstack([np.eye(p)[a], np.eye(p)[b]]), (a + b) % p


if __name__ == "__main__":
    sweep = mlpx.sweep("experiment=grokking", "options.p=23,31,47", *sys.argv[1:])

    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    for n, run in enumerate(sweep.runs):
        curves, p = run.history[1:], run.result["config"]["options"]["p"]
        axes.plot(curves["step"], curves["train_accuracy"], f"C{n}:")
        axes.plot(curves["step"], curves["validation_accuracy"], f"C{n}", label=f"p = {p}")
    axes.set(xscale="log", xlabel="step", ylabel="accuracy (dotted: training)")
    axes.legend()
    figure.savefig("figures/grokking.png")
