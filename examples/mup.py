"""muP: the best learning rate stays put as a network widens 16-fold. Without muP, it moves."""

import sys

import matplotlib.pyplot as plt
import polars as pl

import mlpx

grid = {
    "model.mup_width": [None, 64],
    "model.hidden": [[width, width] for width in (64, 256, 1024)],
    "optimizer.learning_rate": [2.0**power for power in range(-9, -2)],
}
sweep = mlpx.sweep("experiment=mup", grid, *sys.argv[1:])
results = pl.DataFrame(
    {
        "mup": bool(run.result["config"]["model"]["mup_width"]),
        "width": run.result["config"]["model"]["hidden"][0],
        "rate": run.result["config"]["optimizer"]["learning_rate"],
        "loss": run.result["train"]["loss"],
    }
    for run in sweep.runs
)

figure, panels = plt.subplots(1, 2, figsize=(7, 3.5), sharey=True, layout="constrained")
for (mup, width), curve in results.group_by("mup", "width", maintain_order=True):
    axes, best = panels[int(mup)], curve.sort("loss")[0]
    axes.loglog(curve["rate"], curve["loss"], ".-", label=f"width {width}")
    axes.plot(best["rate"], best["loss"], "k*")
    axes.set(title="muP" if mup else "standard", xlabel="learning rate")
panels[0].set_ylabel("training loss")
panels[0].legend()
figure.savefig("figures/mup.png")
