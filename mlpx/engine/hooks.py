"""What a run adds to the training step: augmentation, and the user's transform and objective."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from mlpx.config.schema import Config
from mlpx.data.encoder.base import Encoder
from mlpx.data.rows import scaled_pixels
from mlpx.engine.augment import Augmentation
from mlpx.nn.architecture import Architecture
from mlpx.nn.dropout import fold_in
from mlpx.nn.flax_network import flax_network
from mlpx.nn.training_step import TrainingStep
from mlpx.nn.weights import Weights
from mlpx.plugins import find_part

# The numbers that are folded into a step's key. Lower ones are for the layers' dropout.
AUGMENT, MIXUP, TRANSFORM, OBJECTIVE, CALLS = range(2**16, 2**16 + 5)


class Batch(NamedTuple):
    """The rows of one step, as the user's parts get them."""

    numbers: Float[Any, "batch numbers"]
    codes: Int[Any, "batch categories"]
    targets: Shaped[Any, "batch ..."]


@dataclass(frozen=True)
class Hooks:
    """A run's additions to the training step. By default there are none."""

    augmentation: Augmentation | None = None
    transform: Callable[[Batch, Array], Batch] | None = None
    objective: Callable[[Any, Batch, Array], Array] | None = None

    @classmethod
    def of(cls, config: Config, encoder: Encoder) -> "Hooks":
        transform, objective = config.dataset.transform, config.task.objective
        return cls(
            Augmentation.of(config.dataset.augment or {}, encoder),
            find_part("dataset.transform", transform, {}) if transform else None,
            find_part("task.objective", objective, {}) if objective else None,
        )

    def transformed(self, batch: Batch, key: Array) -> Batch:
        """Return the batch to train on, before any mixup."""
        if self.augmentation:
            batch = batch._replace(numbers=self.augmentation(batch.numbers, fold_in(key, AUGMENT)))
        if self.transform:
            batch = Batch(*self.transform(as_floats(batch), random_key(key, TRANSFORM)))
        return batch


NO_HOOKS = Hooks()


def as_floats(batch: Batch) -> Batch:
    """Scale pixels, which are kept as bytes. An autoencoder's targets are pixels too."""
    return Batch(*(scaled_pixels(jnp.asarray(each)) for each in batch))


def random_key(key: Array, use: int) -> Array:
    """Turn a step's 32-bit key into a key for `jax.random`."""
    return jax.random.wrap_key_data(jnp.stack([key, fold_in(key, use)]), impl="threefry2x32")


def training_network(
    architecture: Architecture, weights: Weights, step: TrainingStep
) -> Callable[..., Array]:
    """Return the network as a pure function, which an objective may call on any rows."""
    calls = itertools.count()

    def network(numbers: Array, codes: Array | None = None) -> Array:
        # Each call draws its own dropout. The first draws that of the usual forward pass.
        key = fold_in(step.key, CALLS + call) if (call := next(calls)) else step.key
        repeats, rest = divmod(len(numbers), len(step.mask))
        mask = jnp.ones(len(numbers)) if rest else jnp.tile(step.mask, repeats)
        module = flax_network(architecture, weights, training=True)
        return module.with_activations(numbers, codes, step._replace(key=key, mask=mask))[0]

    return network
