"""An autoencoder: the wider its bottleneck, the more of each digit comes back."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mlpx

widths = [[256, bottleneck, 256] for bottleneck in (2, 8, 32)]
runs = mlpx.sweep("experiment=autoencoder", {"model.hidden": widths}, *sys.argv[1:]).runs
digits = runs[0].batch("test").numbers[:14]
rows = {"test digits": digits}
for run in runs:
    rows[f"{run.result['config']['model']['hidden'][1]} numbers"] = run.network(digits)

figure, panels = plt.subplots(len(rows), figsize=(7, 2.2), layout="constrained")
for axes, (name, images) in zip(panels, rows.items(), strict=True):
    axes.imshow(np.hstack(images.reshape(-1, 28, 28)), cmap="gray_r", vmin=0, vmax=1)
    axes.set_ylabel(name, rotation=0, ha="right", va="center")
    axes.set(xticks=[], yticks=[])
figure.savefig("figures/autoencoder.png")
