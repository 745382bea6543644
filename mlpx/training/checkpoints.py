"""What the two checkpoint files hold, and under which names."""

import re
from itertools import islice
from typing import Any

import jax
import numpy as np

from mlpx.engine.state import State, state_shapes
from mlpx.nn.backends.flax_state import named_arrays
from mlpx.nn.weights import Arrays
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.training.early_stopping import Progress, Stopping
from mlpx.training.experiment import Trial


def save_best(folder: RunFolder, progress: Progress) -> None:
    networks = [weights for stopping in progress.stoppings for weights in stopping.weights]
    files.write_arrays(folder.best, named_arrays(networks), durable=True)


def save_last(folder: RunFolder, states: list[list[State]], progress: Progress) -> None:
    files.write_arrays(folder.last, _named(_content(states, progress)), durable=True)


def load_last(folder: RunFolder, trial: Trial) -> tuple[list[list[State]], Progress]:
    """The states are by kind."""
    blank = Progress.start(trial)
    states = [[state_shapes(kind.program)] * kind.networks for kind in trial.kinds]
    for stopping, own in zip(blank.stoppings, states, strict=True):
        stopping.weights = [state.weights for state in own]
    shapes = _content(states, blank)
    arrays = folder.read_checkpoint(folder.last, _named(shapes))
    content = jax.tree.unflatten(jax.tree.structure(shapes), arrays)
    stored, best = iter(content["state"]), iter(content["best"])
    stoppings = [
        Stopping(**jax.tree.map(np.array, fields), weights=list(islice(best, kind.networks)))
        for fields, kind in zip(content["stopping"], trial.kinds, strict=True)
    ]
    by_kind = [list(islice(stored, kind.networks)) for kind in trial.kinds]
    steps = [int(own[0].step) for own in by_kind]
    return by_kind, Progress(trial, stoppings, steps, content["epoch"].item())


def _content(states: list[list[State]], progress: Progress) -> dict[str, Any]:
    """Networks are numbered through: by kind, then by fold, then by member."""
    return {
        "state": [state for kind in states for state in kind],
        "best": [weights for stopping in progress.stoppings for weights in stopping.weights],
        "stopping": [
            {name: value for name, value in vars(stopping).items() if name != "weights"}
            for stopping in progress.stoppings
        ],
        "epoch": np.array(progress.epoch),
    }


def _named(content: Any) -> Arrays:
    """An optimizer's arrays are named without their places in its chain, which Optax may change."""
    named: Arrays = {}
    for path, array in named_arrays(content).items():
        name = re.sub(r"/optimizer(/\d+)+/", "/optimizer/", path)
        while name in named:
            name += "'"
        named[name] = array
    return named
