"""A lottery ticket: prune the smallest weights, rewind the others to step 0, and train again."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mlpx

settings = "experiment=lottery_ticket", *sys.argv[1:]
dense = mlpx.train(*settings)
start, generator = mlpx.load(f"{dense.path}@0"), np.random.default_rng(0)


def retrain(trained, share, mask):
    """Keep this share of each hidden layer's weights: the largest in `trained`, or any."""
    network = start.network
    for block, learnt in zip(network.hidden, trained.network.hidden, strict=True):
        sizes = np.abs(learnt.dense.kernel[...])
        sizes = generator.random(sizes.shape) if mask == "random" else sizes
        block.dense.kernel[...] *= sizes > np.quantile(sizes, 1 - share)
    pruned = start.with_network(network).save(dense.path / f"{mask}_{share}")
    return mlpx.train(*settings, f"model.init_from={pruned.path}", "model.keep_zeros=true")


shares = [1, 0.4, 0.16, 0.064, 0.026, 0.01]
figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
for mask in ("ticket", "random"):
    models = [dense]
    for share in shares[1:]:
        models.append(retrain(models[-1], share, mask))
    axes.plot(shares, [model.result["test"]["accuracy"] for model in models], "o-", label=mask)
axes.set(xscale="log", xlabel="share of the weights that remain", ylabel="test accuracy")
axes.invert_xaxis()
axes.legend()
figure.savefig("figures/lottery_ticket.png")
