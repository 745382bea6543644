"""Distillation: a student with 3,000 digits learns from a teacher that has seen them all."""

import sys

import jax
import matplotlib.pyplot as plt
import optax

import mlpx


def soft_targets(network, batch, key, teacher, temperature):
    """The cross-entropy between the two networks' softened probabilities."""
    targets = jax.nn.softmax(mlpx.load(teacher).network(batch.numbers) / temperature)
    outputs = network(batch.numbers) / temperature
    return temperature**2 * optax.softmax_cross_entropy(outputs, targets)


if __name__ == "__main__":
    teacher = mlpx.train(
        "model=mnist_mlp", "dataset.augment={shift:2}", "trainer.epochs=20", *sys.argv[1:]
    )
    alone = mlpx.train(
        "experiment=distillation", "task.objective=null", "options=null", *sys.argv[1:]
    )
    options = {"teacher": teacher.path, "temperature": [1, 2, 4, 8, 16]}
    students = mlpx.sweep("experiment=distillation", {"options": options}, *sys.argv[1:]).runs

    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    accuracies = [student.result["test"]["accuracy"] for student in students]
    axes.axhline(teacher.result["test"]["accuracy"], color="C2", label="teacher")
    axes.semilogx(options["temperature"], accuracies, "o-", base=2, label="student, distilled")
    axes.axhline(alone.result["test"]["accuracy"], color="C1", label="student, from labels")
    axes.set(xlabel="temperature", ylabel="test accuracy")
    axes.legend()
    figure.savefig("figures/distillation.png")
