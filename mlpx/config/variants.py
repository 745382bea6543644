"""The kinds of network in an ensemble. Each is the run's config with some settings changed."""

from collections.abc import Collection
from dataclasses import replace

from mlpx.config.implied import suiting_optimizer
from mlpx.config.schema import Config
from mlpx.config.settings import Flat, changed, flatten, keys_of, nest
from mlpx.config.stages import Stage
from mlpx.errors import UsageError

PER_LAYER = ("model.activation", "model.dropout")  # A list of these fixes the layers too.
OWN_LENGTH = ("trainer.steps", "trainer.patience")
# What a kind that names its own algorithm has chosen to suit it.
FOR_ITS_ALGORITHM = ("optimizer.name", "optimizer.options", "optimizer.learning_rate")


def kind_configs(config: Config) -> dict[str, Config]:
    """By name. A model without kinds is one kind, which has no name."""
    if not config.model.kinds:
        return {"": replace(config, model=replace(config.model, kinds=None))}
    configs = {}
    for name, tree in config.model.kinds.items():
        own = flatten(tree)
        try:
            for key in own:
                shared = key in ("model.kinds", *keys_of(Stage.CROSS_FITTING))
                if shared or not key.startswith(("model.", "optimizer.", *OWN_LENGTH)):
                    raise UsageError(f"{key} is the same for all kinds, so set it outside them.")
            configs[name] = changed(
                config, {"model.kinds": None} | suiting_optimizer(own.get("optimizer.name")) | own
            )
        except UsageError as error:
            raise UsageError(f"model.kinds, {name}: {error}") from None
    return configs


def yielding_to(settings: Flat, chosen: Collection[str]) -> Flat:
    """The settings, with these keys taken out of every kind, so that they apply to all."""
    kinds = settings.get("model.kinds")
    if not isinstance(kinds, dict) or not all(isinstance(tree, dict) for tree in kinds.values()):
        return settings
    if any(isinstance(settings.get(key), list) and key in chosen for key in PER_LAYER):
        chosen = {*chosen, "model.hidden"}

    def kept(own: Flat) -> Flat:
        gone = FOR_ITS_ALGORITHM if "optimizer.name" in own and "optimizer.name" in chosen else ()
        return {key: value for key, value in own.items() if key not in chosen and key not in gone}

    return settings | {"model.kinds": {n: nest(kept(flatten(tree))) for n, tree in kinds.items()}}
