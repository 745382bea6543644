"""muP, orthogonal weights and the schedule-free optimizer."""

import jax
import numpy as np
import optax
import pytest
from helpers.commands import RANDOM, config, refused, train

import mlpx as library
from mlpx.engine.optimizers import Optimizer
from mlpx.engine.state import rates_of
from mlpx.nn.initialisers import Initialiser

X = np.random.default_rng(0).random((64, 6))


def movements(width, *more):
    """Return how far three steps move the last hidden layer's activations."""
    model = library.train(
        *RANDOM,
        f"model.hidden=[{width},{width}]",
        "trainer.max_steps=3",
        "trainer.snapshot_every=3",
        *more,
    )
    return abs(model.features(X) - library.load(f"{model.path}@0").features(X)).mean()


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_with_mup_a_step_moves_the_activations_alike_at_any_width(optimizer):
    narrow, wide = (
        movements(n, f"optimizer={optimizer}", "model.mup_width=64") for n in (64, 1024)
    )
    assert wide / narrow == pytest.approx(1, abs=0.4)
    assert not 0.5 < movements(1024, f"optimizer={optimizer}") / narrow < 2


@pytest.mark.slow
def test_at_the_base_width_mup_changes_nothing():
    assert train(*RANDOM, "model.mup_width=16").history == train(*RANDOM).history
    assert "no rule" in refused("train", *RANDOM, "model.mup_width=16", "optimizer=muon")


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (4, 4)])
def test_orthogonal_weights(shape):
    kernel = Initialiser(np.random.default_rng(0)).named("orthogonal", shape, shape)
    assert kernel.shape == shape
    np.testing.assert_allclose(np.linalg.svd(kernel)[1], 1, atol=1e-6)


def test_schedule_free_is_optaxs_adamw():
    settings = config(*RANDOM, "optimizer=schedule_free", "optimizer.weight_decay=0.3")
    ours, rates = Optimizer.of(settings), rates_of(settings)
    theirs = optax.contrib.schedule_free_adamw(0.005, weight_decay=0.3)
    first = second = {"output.kernel": jax.numpy.array(X[:2])}
    state, their_state = ours.init(first, rates), theirs.init(second)
    for n in range(3):
        gradients = {"output.kernel": X[2 + n : 4 + n] - 0.5}
        first, state = ours.step(first, gradients, state, rates)
        updates, their_state = theirs.update(gradients, their_state, second)
        second = optax.apply_updates(second, updates)
    np.testing.assert_allclose(first["output.kernel"], second["output.kernel"], atol=1e-6)


@pytest.mark.slow
def test_schedule_free_keeps_its_average_with_batch_statistics_that_suit_it():
    settings = "optimizer=schedule_free", "optimizer.learning_rate=0.1", "optimizer.beta1=0.3"
    model = library.train(
        *RANDOM,
        *settings,
        "model.norm=batch",
        "trainer.batch_size=full",
        "trainer.epochs=30",
        "dataset.validation_fraction=0",
    )
    assert model.result["test"]["accuracy"] > 0.9
    rows = np.random.default_rng(0).random((5000, 6))
    block = model.network.hidden[0]
    spread = block.dense(model.encode(rows)[0]).var(0)
    np.testing.assert_allclose(block.norm.var[...], spread, rtol=0.3)
