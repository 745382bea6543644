"""Adversarial training: a usual network collapses under attack, and one trained for it holds."""

import sys

import jax
import matplotlib.pyplot as plt
from optax import softmax_cross_entropy_with_integer_labels as cross_entropy

import mlpx


def attack(network, batch, key, epsilon, steps):
    """Projected gradient descent: raise the loss, moving no pixel by more than epsilon."""
    gradient = jax.grad(lambda x: cross_entropy(network(x), batch.targets).sum())
    low, high = (batch.numbers - epsilon).clip(0, 1), (batch.numbers + epsilon).clip(0, 1)
    x = jax.random.uniform(key, low.shape, minval=low, maxval=high)
    for _ in range(steps):
        x = (x + 2.5 * epsilon / steps * jax.numpy.sign(gradient(x))).clip(low, high)
    return x


def worst_loss(network, batch, key, epsilon):
    x = jax.lax.stop_gradient(attack(network, batch, key, epsilon, steps=3))
    return cross_entropy(network(x), batch.targets)


if __name__ == "__main__":
    objectives = "task.objective=null,adversarial.worst_loss"
    runs = mlpx.sweep("experiment=adversarial", objectives, *sys.argv[1:]).runs

    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    sizes = [0, 0.025, 0.05, 0.1, 0.15, 0.2]
    for name, run in zip(("usual training", "adversarial training"), runs, strict=True):
        network, test = run.network, jax.tree.map(lambda rows: rows[:2000], run.batch("test"))
        attacked = (attack(network, test, jax.random.key(0), size, steps=20) for size in sizes)
        accuracies = [(network(x).argmax(1) == test.targets).mean() for x in attacked]
        axes.plot(sizes, accuracies, "o-", label=name)
    axes.set(xlabel="largest change to a pixel", ylabel="accuracy under attack")
    axes.legend()
    figure.savefig("figures/adversarial.png")
