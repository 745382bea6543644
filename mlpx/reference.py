"""Describes the settings from their schema: for `mlpx help`, for editors, and for the manual."""

import re
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from mlpx.config.paths import BUILT_IN
from mlpx.config.schema import GROUPS, Name
from mlpx.config.settings import DEFAULTS, SECTIONS, SETTINGS, Setting, find_setting, holder_of
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.plugins import FORMS

Json = dict[str, Any]
TYPES = {int: "integer", float: "number", bool: "boolean", NoneType: "null"}
BOUNDS = {
    "least": "minimum",
    "above": "exclusiveMinimum",
    "below": "exclusiveMaximum",
    "most": "maximum",
}
# An interpolation, or Hydra's mark for a value that must be given.
FILLED_IN = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}
EXPONENT = {"type": "string", "pattern": r"^-?\d+[eE][-+]?\d+$"}  # YAML 1.1 reads 1e-3 as text.
# These take more names than `choices` can list.
OPEN_ENDED = {"optimizer.name": "any other of Optax's", "trainer.monitor": "one of `task.metrics`"}


def options(group: str, folders: Iterable[Path] = (Path("conf"),)) -> list[str]:
    """Return a config group's options, built in and the user's own."""
    files = (file for folder in (BUILT_IN, *folders) for file in folder.glob(f"{group}/*.yaml"))
    return sorted({file.stem for file in files})


def choices(key: str) -> list[str]:
    """Return the words that a setting takes."""
    forms = SETTINGS[key].forms
    forms += tuple(get_args(form)[0] for form in forms if get_origin(form) is tuple)
    words = [word for form in forms if get_origin(form) is Literal for word in get_args(form)]
    words += ["true", "false"] * (bool in forms) + (_registered(key) if Name in forms else [])
    return list(dict.fromkeys(words))


def _registered(key: str) -> list[str]:
    """Return the built-in names of a part. The registries are imported only now, for speed."""
    from mlpx.engine.schedule_shapes import SCHEDULES
    from mlpx.nn.activations import ACTIVATIONS, OUTPUTS
    from mlpx.nn.blocks import BLOCKS
    from mlpx.tasks import TASKS
    from mlpx.tasks.metrics import METRICS

    presets = "".join(file.read_text() for file in sorted(BUILT_IN.glob("optimizer/*.yaml")))
    registries: dict[str, Iterable[str]] = {
        "task.name": ["auto", *TASKS],
        "task.output": OUTPUTS,
        "task.loss": (name for task in TASKS.values() for name in task.losses),
        "model.block": BLOCKS,
        "model.activation": ACTIVATIONS,
        "optimizer.name": re.findall(r"^name: (\w+)", presets, re.MULTILINE),
        "optimizer.schedule": SCHEDULES,
        "trainer.monitor": ["loss", *METRICS],
    }
    return list(dict.fromkeys(registries.get(key, ())))


def takes(key: str) -> str:
    """Say in words which values a setting takes."""
    expects = SETTINGS[key].expects
    if "a name" not in expects:
        return expects
    more = OPEN_ENDED.get(key), "a dotted path" * (key in FORMS)
    return expects.replace("a name", listed([*_registered(key), *filter(None, more)], 40))


def setting(key: str) -> Json:
    """Return what `mlpx help KEY --json` prints, for a setting, a section or a group."""
    if key in GROUPS or key in SECTIONS:
        inner = {
            k: each.marks["meaning"] for k, each in SETTINGS.items() if k.startswith(f"{key}.")
        }
        return {"key": key, "choices": options(key), "settings": inner}
    if key.startswith(("hydra.", "hydra/")):
        raise UsageError(
            f"{key} is one of Hydra's settings.", "To see them: mlpx train --cfg hydra"
        )
    found = find_setting(key := holder_of(key) or key)
    return {
        "key": key,
        "meaning": found.marks["meaning"],
        "takes": takes(key),
        "choices": choices(key),
        "default": DEFAULTS[key],
        "needs": [need.words for need in found.marks["needs"]],
        "form": FORMS.get(key),
    }


def schema(group: str | None = None) -> Json:
    """Return a JSON Schema for a whole config, or for an option file of one group."""
    if group and group not in (known := (*SECTIONS, "experiment")):
        raise UsageError(
            f"there is no group {quoted(group)}.{nearest(group, known)}",
            f"The groups: {listed(known)}",
        )
    if group in SECTIONS:
        tree = _section(f"{group}.")
    else:
        tree = _section("")
        tree["properties"] |= {name: _section(f"{name}.") for name in SECTIONS}
        # A run's config.yaml records the last two.
        tree["properties"] |= {"hydra": {}, "choices": {}, "typed": {}}
        # Any other value may be a helper key, but a mapping is more likely a misspelt section.
        tree["additionalProperties"] = {"not": {"type": "object"}}
    tree["properties"]["defaults"] = {"type": "array", "description": "Hydra's defaults list"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "mlpx config", **tree}


def _section(prefix: str) -> Json:
    properties = {
        name: {
            "description": each.marks["meaning"],
            "default": DEFAULTS[key],
            "anyOf": [*(one for form in each.forms for one in _forms(each, form)), FILLED_IN],
        }
        for key, each in SETTINGS.items()
        if key.startswith(prefix) and "." not in (name := key.removeprefix(prefix))
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _forms(of: Setting, form: Any) -> list[Json]:
    """Return the alternatives that one member of a setting's type allows."""
    origin, arguments = get_origin(form), get_args(form)
    if origin is Literal:
        return [{"enum": list(arguments)}]
    if origin is tuple:  # One value may stand for a list of one.
        items = _forms(of, arguments[0])
        return [{"type": "array", "items": {"anyOf": [*items, FILLED_IN]}}, *items]
    if origin is dict:
        values = {"anyOf": [*_forms(of, arguments[1]), FILLED_IN]}
        return [{"type": "object", "additionalProperties": values}]
    if form in (int, float):
        bounds = {BOUNDS[mark]: n for mark, n in of.marks.items() if mark in BOUNDS}
        return [{"type": TYPES[form], **bounds}, EXPONENT]
    if form is Name:
        names = [{"enum": words}] if (words := _registered(of.key)) else []
        pattern = "." if of.key in OPEN_ENDED else r"\."
        return names + [{"type": "string", "pattern": pattern}] * (of.key in (*OPEN_ENDED, *FORMS))
    if form is str:
        return [{"type": ["string", "number", "boolean"]}]
    return [{"type": TYPES[form]} if form in TYPES else {}]
