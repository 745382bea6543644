"""What the two checkpoint files hold, and under which names."""

import re
from typing import Any

import jax

from mlpx.engine.state import Program, State, state_shapes
from mlpx.model.weights import Arrays, named_arrays
from mlpx.run.progress import Progress
from mlpx.storage import files
from mlpx.storage.folder import RunFolder


def save_best(folder: RunFolder, progress: Progress) -> None:
    files.write_arrays(folder.best, named_arrays(progress.best), durable=True)


def save_last(folder: RunFolder, states: list[State], progress: Progress) -> None:
    content = {"state": states, "best": progress.best, "progress": progress.scalars()}
    files.write_arrays(folder.last, _named(content), durable=True)


def load_last(folder: RunFolder, program: Program) -> tuple[list[State], Progress]:
    state, members = state_shapes(program), program.architecture.model.members
    scalars = Progress().scalars()
    shapes = {"state": [state] * members, "best": [state.weights] * members, "progress": scalars}
    arrays = folder.read_checkpoint(folder.last, _named(shapes))
    content = jax.tree.unflatten(jax.tree.structure(shapes), arrays)
    progress = {name: value.item() for name, value in content["progress"].items()}
    return content["state"], Progress(**progress, best=content["best"])


def _named(content: Any) -> Arrays:
    """An optimizer's arrays are named without their places in its chain, which Optax may change."""
    named: Arrays = {}
    for path, array in named_arrays(content).items():
        name = re.sub(r"/optimizer(/\d+)+/", "/optimizer/", path)
        while name in named:
            name += "'"
        named[name] = array
    return named
