"""What the order of the config files does to the options that were typed, and to kinds."""

from collections.abc import Iterator

from mlpx.config.hydra.groups import Composed, Groups
from mlpx.config.settings import DEFAULTS, Flat
from mlpx.errors import UsageError, listed


def stated_keys(groups: Groups, choices: dict[str, str]) -> set[str]:
    """The keys that the experiment and the user's primary config write down themselves."""
    experiment = f"experiment/{choices['experiment']}" if "experiment" in choices else None
    return {key for name in (groups.primary, experiment) if name for key in groups.written_in(name)}


def overruled_options(groups: Groups, composed: Composed, overrides: Flat) -> Iterator[str]:
    """A note on each typed option that loses values to a later file. Losing its name is refused."""
    settings, choices = composed.settings, composed.choices
    if "experiment" in choices:
        winner = f"experiment={choices['experiment']}"
    elif groups.primary:
        winner = f"{groups.primary}.yaml"
    else:
        return
    for group in sorted(overrides.keys() & choices.keys() - {"experiment"}):
        option, own = f"{group}={choices[group]}", groups.written_in(f"{group}/{choices[group]}")
        lost = [
            key
            for key, value in own.items()
            if key.startswith(f"{group}.") and key not in overrides and settings.get(key) != value
        ]
        if (name := f"{group}.name") in lost:
            raise UsageError(
                f"{option} has no effect: {winner} sets {name}={settings.get(name)}.",
                f"In its defaults list, choose an option instead: - override /{group}: OPTION",
            )
        if lost:
            yield f"{winner} sets {listed(lost)}, and wins over {option}"


def with_exact_budget(groups: Groups, composed: Composed) -> Flat:
    """The settings, in which a model option's patience yields to a later file's step budget."""
    settings, choices, key = composed.settings, composed.choices, "trainer.patience"
    if not settings.get("trainer.max_steps") or key in stated_keys(groups, choices):
        return settings
    model = groups.alone("model", choices["model"]) if "model" in choices else {}
    if "trainer.max_steps" in model or model.get(key) != settings.get(key):
        return settings
    return settings | {key: None}


def keys_over_kinds(groups: Groups, settings: Flat, choices: dict[str, str]) -> set[str]:
    """The keys that hold for every kind of network, as the optimizer or a user's file sets them."""
    keys = stated_keys(groups, choices)
    if choices.get("optimizer", "auto") != "auto":
        keys |= groups.alone("optimizer", choices["optimizer"]).keys()
    if "experiment" in choices:  # It may include others.
        alone = DEFAULTS | groups.compose({}, {"model": choices["model"]}).settings
        keys |= {key for key, value in settings.items() if value != alone.get(key)}
    return keys
