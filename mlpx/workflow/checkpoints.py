"""What the two checkpoint files hold, and under which names."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mlpx.errors import UsageError
from mlpx.learn.network import Architecture, Weights
from mlpx.learn.state import Program, State, named_arrays, state_shapes
from mlpx.runs import files
from mlpx.runs.folder import RunFolder


@dataclass
class Progress:
    epoch: int = 0
    best_epoch: int = 0
    best_badness: float = math.inf
    best: list[Weights] = field(default_factory=list)  # For each member.

    def scalars(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in vars(self).items() if name != "best"}


def save_best(folder: RunFolder, members: list[Weights]) -> None:
    files.write_arrays(folder.best, named_arrays(members), durable=True)


def load_best(folder: RunFolder, architecture: Architecture) -> list[Weights]:
    if not folder.best.exists():
        raise UsageError(f"{folder.best} is missing, so the run has no trained weights.")
    return _restore(folder.best, [architecture.shapes()] * architecture.model.members)


def save_last(folder: RunFolder, states: list[State], progress: Progress) -> None:
    content = {"state": states, "best": progress.best, "progress": progress.scalars()}
    files.write_arrays(folder.last, named_arrays(content), durable=True)


def load_last(folder: RunFolder, program: Program) -> tuple[list[State], Progress]:
    state, members = state_shapes(program), program.architecture.model.members
    scalars = Progress().scalars()
    shapes = {"state": [state] * members, "best": [state.weights] * members, "progress": scalars}
    content = _restore(folder.last, shapes)
    progress = {name: value.item() for name, value in content["progress"].items()}
    return content["state"], Progress(**progress, best=content["best"])


def _restore(path: Path, shapes: Any) -> Any:
    stored, wanted = files.read_arrays(path), named_arrays(shapes)
    for name in sorted(stored.keys() | wanted.keys()):
        has = stored[name].shape if name in stored else "absent"
        needs = wanted[name].shape if name in wanted else "absent"
        if has != needs:
            raise UsageError(
                f"{path} does not fit the run's model: {name} is {has} in the file, "
                f"and {needs} in the model."
            )
    return jax.tree.unflatten(jax.tree.structure(shapes), [stored[name] for name in wanted])
