"""The time of a full-batch step with seldom evaluation, over that of a bare JAX loop."""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import print_table, train

STEPS, ROUNDS = 2000, 4
SIZES = ((64, 8, 16, 2), (320, 46, 128, 23), (2000, 100, 256, 10))  # Rows, then the layers' widths.


def bare(rows, inputs, width, classes):
    """Return the seconds for a step of Adam, in one compiled scan."""
    generator, optimizer = np.random.default_rng(0), optax.adam(1e-3)
    x, y = generator.normal(size=(rows, inputs)), generator.integers(0, classes, rows)
    fans = (inputs, width), (width, classes)
    params = [(jnp.array(generator.normal(0, 0.1, each)), jnp.zeros(each[1])) for each in fans]

    def loss(params, x, y):
        (first, bias), (last, shift) = params
        logits = jax.nn.relu(x @ first + bias) @ last + shift
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    @jax.jit
    def run(state, x, y):
        def step(state, _):
            updates, moments = optimizer.update(jax.grad(loss)(state[0], x, y), state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        return jax.lax.scan(step, state, length=STEPS)[0]

    state, times = (params, optimizer.init(params)), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        state = jax.block_until_ready(run(state, x, y))
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / STEPS


def ours(rows, inputs, width, classes):
    settings = (
        f"dataset=random dataset.rows={rows * 2} dataset.validation_fraction=0.5 "
        f"dataset.features={inputs} dataset.classes={classes} dataset.labels=noise "
        f"model.hidden=[{width}] trainer.batch_size=full trainer.eval_every={STEPS} "
        f"trainer.max_steps={STEPS * ROUNDS}"
    )
    history = train(*settings.split())[2]
    return statistics.median(line["seconds"] for line in history[1:]) / STEPS


if __name__ == "__main__":
    table = []
    for size in SIZES:
        mine, theirs = ours(*size), bare(*size)
        table.append(
            [size[0], "-".join(map(str, size[1:])), mine * 1e6, theirs * 1e6, mine / theirs]
        )
    print_table(["Rows", "Network", "mlpx, µs", "Bare JAX, µs", "Ratio"], table)
