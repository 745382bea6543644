"""Saves and loads a run's checkpoints: the best weights, the last state, and any snapshots."""

import re
from itertools import islice
from typing import Any

import jax
import numpy as np

from mlpx.data.stored_names import from_stored, to_stored
from mlpx.engine.state import State, state_shapes
from mlpx.nn.trees import named_arrays
from mlpx.nn.weights import Arrays, Weights
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.training.early_stopping import EarlyStopping, Progress
from mlpx.training.experiment import Experiment


def save_best(folder: RunFolder, progress: Progress) -> None:
    networks = [weights for stopping in progress.early_stopping for weights in stopping.weights]
    files.write_arrays(folder.best, named_arrays(networks), durable=True)


def save_snapshot(folder: RunFolder, step: int, networks: list[Weights]) -> None:
    files.write_arrays(folder.snapshot(step), named_arrays(networks), durable=True)


def save_last(folder: RunFolder, states: list[list[State]], progress: Progress) -> None:
    files.write_arrays(folder.last, _named(_content(states, progress)), durable=True)


def load_last(folder: RunFolder, experiment: Experiment) -> tuple[list[list[State]], Progress]:
    """Load the networks' states, grouped by variant, and the run's progress."""
    blank = Progress.start(experiment)
    states = [[state_shapes(variant.program)] * variant.networks for variant in experiment.variants]
    for stopping, variant_states in zip(blank.early_stopping, states, strict=True):
        stopping.weights = [state.weights for state in variant_states]
    shapes = _content(states, blank)
    arrays = folder.read_checkpoint(folder.last, _named(shapes))
    content = jax.tree.unflatten(jax.tree.structure(shapes), arrays)
    stored, best = iter(content["state"]), iter(content["best"])
    early_stopping = [
        EarlyStopping(
            **jax.tree.map(np.array, from_stored(fields)),
            weights=list(islice(best, variant.networks)),
        )
        for fields, variant in zip(content["stopping"], experiment.variants, strict=True)
    ]
    by_variant = [list(islice(stored, variant.networks)) for variant in experiment.variants]
    steps = [int(variant_states[0].step) for variant_states in by_variant]
    return by_variant, Progress(experiment, early_stopping, steps, content["epoch"].item())


def _content(states: list[list[State]], progress: Progress) -> dict[str, Any]:
    """Arrange a checkpoint. Networks are numbered by variant, then by fold, then by member."""
    return {
        "state": [state for variant in states for state in variant],
        "best": [weights for stopping in progress.early_stopping for weights in stopping.weights],
        "stopping": [
            to_stored(field for field in vars(stopping).items() if field[0] != "weights")
            for stopping in progress.early_stopping
        ],
        "epoch": np.array(progress.evaluations),
    }


def _named(content: Any) -> Arrays:
    """Name the arrays. Positions in the optimizer's chain are dropped, as Optax may change them."""
    named: Arrays = {}
    for path, array in named_arrays(content).items():
        name = re.sub(r"/optimizer(/\d+)+/", "/optimizer/", path)
        while name in named:
            name += "'"
        named[name] = array
    return named
