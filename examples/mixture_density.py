"""A mixture-density head: several Gaussians fit a curve that folds back, and one cannot."""

import sys

import jax
import matplotlib.pyplot as plt
import numpy as np

import mlpx


def folded_curve():
    y, noise = np.random.default_rng(0).uniform(size=(2, 3000))
    return (y + 0.3 * np.sin(2 * np.pi * y) + (noise - 0.5) / 5)[:, None], y


def negative_log_likelihood(outputs, targets):
    logits, means, log_sigmas = jax.numpy.split(outputs, 3, axis=1)
    each = jax.scipy.stats.norm.logpdf(targets, means, jax.numpy.exp(log_sigmas))
    return -jax.nn.logsumexp(jax.nn.log_softmax(logits) + each, axis=1)


if __name__ == "__main__":
    sweep = mlpx.sweep("experiment=mixture_density", "task.outputs=3,6,9", *sys.argv[1:])
    print("The likeliest is", sweep.best)

    figure, panels = plt.subplots(1, 3, figsize=(8, 3), sharey=True, layout="constrained")
    x, y = np.meshgrid(np.linspace(0, 1, 100), np.linspace(0, 1, 100))
    for axes, run in zip(panels, sweep.runs, strict=True):
        outputs = run.predict(x.reshape(-1, 1)).to_numpy()
        density = np.exp(-negative_log_likelihood(outputs, y.reshape(-1, 1)))
        axes.pcolormesh(x, y, density.reshape(x.shape), cmap="Blues", vmax=6)
        axes.plot(*(rows[:300] for rows in folded_curve()), "k.", markersize=1)
        loss = run.result["validation"]["loss"]
        axes.set(title=f"mixture of {outputs.shape[1] // 3}: loss {loss:.2f}", xlim=(0, 1))
    figure.savefig("figures/mixture_density.png")
