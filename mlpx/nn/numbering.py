"""Maps arrays to layers. Layers are numbered from 1, and the output layer is the last.

The input stage's embeddings and scales belong to layer 1, since its output depends on them.
"""

from mlpx.config.schema import ModelConfig
from mlpx.errors import UsageError, counted
from mlpx.nn.weights import Arrays


def layer_of(name: str, model: ModelConfig) -> int:
    part, position, *_ = name.split(".")
    if part == "hidden":
        return int(position) + 1
    return 1 if part == "inputs" else len(model.hidden) + 1


def unfrozen(arrays: Arrays, model: ModelConfig) -> Arrays:
    """Return the arrays of the layers that are not frozen."""
    return {name: a for name, a in arrays.items() if layer_of(name, model) not in model.freeze}


def check_freeze(model: ModelConfig) -> None:
    last = len(model.hidden) + 1
    layers = f"The model has {counted(last, 'layer')}, and the output layer is number {last}."
    if (highest := max(model.freeze, default=0)) > last:
        raise UsageError(f"model.freeze names layer {highest}, which is not there.", layers)
    if len(set(model.freeze)) == last:
        raise UsageError("model.freeze names every layer, so nothing would train.", layers)
