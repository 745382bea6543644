"""Double descent: as a network widens, its test error falls, rises, and falls again."""

import sys

import matplotlib.pyplot as plt

import mlpx

widths = [[width] for width in (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)]
sweep = mlpx.sweep("experiment=double_descent", {"model.hidden": widths}, *sys.argv[1:])
results = [run.result for run in sweep.runs]

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
widths = [result["config"]["model"]["hidden"][0] for result in results]
for part in ("train", "test"):
    axes.plot(widths, [1 - result[part]["accuracy"] for result in results], "o-", label=part)
axes.set(xscale="log", xlabel="hidden units", ylabel="error")
axes.legend()
figure.savefig("figures/double_descent.png")
