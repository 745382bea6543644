"""Resolves `${...}`, and finds which helper keys, such as `+width=32`, it refers to."""

import re
from collections.abc import Collection
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlpx.config.settings import SETTINGS, Flat, Tree, merged
from mlpx.errors import UsageError

REFERENCE = re.compile(r"(?:\$\{|oc\.select:|oc\.dict\.\w+:)\s*(\.*)([\w.-]+)")


def escaped(value: Any, helpers: Collection[str] = ()) -> Any:
    """Escape every `${` in a value, except in references to `helpers`."""
    others = "".join(rf"(?!{re.escape(key)}\}})" for key in helpers)
    return _substituted(value, rf"(\\*)\$\{{{others}", r"\1\1\\${")


def resolved(flat: Flat) -> Flat:
    """Resolve and return the settings. The other keys are only there to be referred to."""
    try:
        # Hydra's resolver would look for a running job, and this one has not started yet.
        node = OmegaConf.create(_substituted(as_tree(flat), r"(?<!\\)\$\{hydra:", "${hydra."))
        return {key: _value(node, key) for key in flat if key in SETTINGS}
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def _substituted(value: Any, pattern: str, text: str) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(item, pattern, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, pattern, text) for item in value]
    return re.sub(pattern, text, value) if isinstance(value, str) else value


def _value(node: DictConfig, key: str) -> Any:
    value = OmegaConf.select(node, key, throw_on_missing=True)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def as_tree(flat: Flat) -> Tree:
    """Nest flat keys. Unlike a setting, a helper key may have any number of dots."""
    tree: Tree = {}
    for key, value in flat.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        tree = merged(tree, value)
    return tree


def is_referred_to(key: str, values: object) -> bool:
    """Return whether an interpolation in the values names the key, its child or its parent."""
    for points, name in REFERENCE.findall(str(values)):
        if f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}."):
            return True
        if points and f".{name}." in f".{key}.":  # A relative reference.
            return True
    return False
