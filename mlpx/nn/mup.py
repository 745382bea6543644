"""The maximal update parametrisation (muP) of Yang et al. (2022), as in their Table 3.

It changes only the initial weights and the learning rates, so the forward pass stays the same.
"""

from mlpx.config.schema import Config, ModelConfig
from mlpx.errors import UsageError, listed
from mlpx.nn.numbering import layer_of
from mlpx.plugins import is_dotted

# The size of these optimizers' updates does not depend on that of the gradient.
LIKE_ADAM = ("adam", "adamw", "adamax", "amsgrad", "lion", "nadam", "rmsprop", "schedule_free")


def multiplier(model: ModelConfig) -> float:
    """Return the widest layer's width over the base width, or 1 without muP."""
    return max(model.hidden) / model.mup_width if model.mup_width and model.hidden else 1


def at_base_width(
    model: ModelConfig, inputs: int, outputs: int, from_hidden: bool, last: bool
) -> tuple[tuple[float, float], float]:
    """Return a linear layer's fans at the base width, and the factor on weights drawn for those."""
    m = multiplier(model)
    fans = inputs / m if from_hidden else inputs, outputs if last else outputs / m
    return fans, 1 / m if last else m**-0.5 if from_hidden else 1


def rate_factor(model: ModelConfig, optimizer: str, name: str) -> float:
    """Return the factor on the learning rate of the array with this name."""
    m, layer = multiplier(model), layer_of(name, model)
    from_hidden = name.endswith(".kernel") and (layer > 1 or ".mix." in name)
    factor = 1 / m if from_hidden else 1
    # A hidden unit's gradient shrinks with the width, and SGD does not make up for that.
    return factor * m if optimizer == "sgd" and name.startswith("hidden.") else factor


def check_mup(config: Config) -> None:
    if not config.model.mup_width:
        return
    if is_dotted(config.model.block):
        raise UsageError("model.mup_width needs a built-in model.block.")
    name, known = config.optimizer.name, ("sgd", *LIKE_ADAM)
    if name not in known:
        raise UsageError(
            f"model.mup_width has no rule for optimizer.name={name}.",
            f"It has for: {listed(known)}",
        )
