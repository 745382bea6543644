"""The variants of an ensemble. Each is the run's config with some settings changed."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from mlpx.config.implied import suiting_optimizer
from mlpx.config.schema import Config
from mlpx.config.settings import Flat, changed, flatten, keys_of, nest
from mlpx.config.stages import Stage
from mlpx.errors import UsageError

# A list for one of these also fixes the number of layers.
PER_LAYER = ("model.activation", "model.dropout")
VARIANT_LENGTH = ("trainer.steps", "trainer.patience")
# The settings that belong with a variant's own choice of optimizer.
FOR_ITS_ALGORITHM = ("optimizer.name", "optimizer.options", "optimizer.learning_rate")


def variant_configs(config: Config) -> dict[str, Config]:
    """Return each variant's config by name. A plain model has one variant, named ""."""
    if not config.model.kinds:
        return {"": replace(config, model=replace(config.model, kinds=None))}
    configs = {}
    for name, tree in config.model.kinds.items():
        changes = flatten(tree)
        try:
            for key in changes:
                shared = key in ("model.kinds", *keys_of(Stage.CROSS_FITTING))
                if shared or not key.startswith(("model.", "optimizer.", *VARIANT_LENGTH)):
                    raise UsageError(f"{key} is the same for all variants, so set it outside them.")
            configs[name] = changed(
                config,
                {"model.kinds": None} | suiting_optimizer(changes.get("optimizer.name")) | changes,
            )
        except UsageError as error:
            raise UsageError(f"model.kinds, {name}: {error}") from None
    return configs


def has_cross(config: Config) -> bool:
    return any(variant.model.cross for variant in variant_configs(config).values())


def with_hidden(config: Config, hidden: Iterable[int]) -> Config:
    """Return a variant's config with the widths that it has for its number of rows."""
    return replace(config, model=replace(config.model, hidden=tuple(hidden)))


def overriding_variants(settings: Flat, chosen: Collection[str]) -> Flat:
    """Remove the `chosen` keys from every variant, so that the run's own values apply to all."""
    variants = settings.get("model.kinds")
    if not isinstance(variants, dict) or not all(
        isinstance(tree, dict) for tree in variants.values()
    ):
        return settings
    if any(isinstance(settings.get(key), list) and key in chosen for key in PER_LAYER):
        chosen = {*chosen, "model.hidden"}

    def kept(changes: Flat) -> Flat:
        gone = (
            FOR_ITS_ALGORITHM if "optimizer.name" in changes and "optimizer.name" in chosen else ()
        )
        return {
            key: value for key, value in changes.items() if key not in chosen and key not in gone
        }

    return settings | {
        "model.kinds": {n: nest(kept(flatten(tree))) for n, tree in variants.items()}
    }
