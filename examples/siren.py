"""SIREN: the first layer's frequency decides how much of an image's detail a network fits."""

import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
from flax import nnx
from matplotlib.cbook import get_sample_data

import mlpx

IMAGE = plt.imread(get_sample_data("grace_hopper.jpg"))[::4, ::4] / 255


def pixels():
    return np.indices(IMAGE.shape[:2]).reshape(2, -1).T, IMAGE.reshape(-1, 3)


class Sine(nnx.Module):
    def __init__(self, inputs, width, *, rngs, layer, frequency):
        self.frequency = frequency if layer == 1 else 30
        bound = 1 / inputs if layer == 1 else (6 / inputs) ** 0.5 / self.frequency
        self.kernel = nnx.Param(rngs.uniform((inputs, width), minval=-bound, maxval=bound))
        self.phase = nnx.Param(rngs.uniform((1, width), minval=-np.pi, maxval=np.pi))

    def __call__(self, x):
        return jax.numpy.sin(self.frequency * x @ self.kernel[...] + self.phase[...])


if __name__ == "__main__":
    runs = mlpx.sweep("experiment=siren", "options.frequency=1,5,30,300", *sys.argv[1:]).runs

    figure, panels = plt.subplots(1, len(runs), figsize=(8, 2.9), layout="constrained")
    for axes, run in zip(panels, runs, strict=True):
        axes.imshow(run.predict(pixels()[0]).to_numpy().reshape(IMAGE.shape).clip(0, 1))
        axes.set_title(f"frequency {run.result['config']['options']['frequency']}")
        axes.set_axis_off()
    figure.savefig("figures/siren.png")
