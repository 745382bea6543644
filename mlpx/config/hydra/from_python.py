"""Turns settings that Python gives as dicts, with functions and classes, into arguments."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from mlpx.config.hydra.overrides import for_grammar
from mlpx.config.schema import GROUPS
from mlpx.config.settings import BY_ENTRY, NAME_RUNS, SETTINGS, holder_of
from mlpx.errors import UsageError
from mlpx.plugins import FORMS, dotted_path


def as_arguments(overrides: Iterable[object], *, sweep: bool = False) -> list[str]:
    """Return `key=value` strings. In a `sweep`, a list gives the values to try."""
    arguments = []
    for each in overrides:
        if isinstance(each, str):
            arguments.append(each)
        elif isinstance(each, Mapping):
            arguments += (_argument(key, value, sweep) for key, value in _entries(each))
        else:
            raise UsageError(
                'give a string or a dict for each override, and the data by name: "a=b", data=...'
            )
    return arguments


def _entries(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and (key in BY_ENTRY or not holder_of(key)):
            yield from _entries(value, f"{key}.")
        else:
            yield key, value


def _argument(key: str, given: Any, sweep: bool) -> str:
    value, setting = _plain(key, given), SETTINGS.get(key)
    several = sweep and isinstance(value, list) and len(value) > 0
    if several and setting and setting.takes_only_lists:
        several = all(isinstance(each, list) for each in value)
    return f"{key}={','.join(_written(key, each) for each in (value if several else [value]))}"


def _written(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(_written(key, each) for each in value)}]"
    if isinstance(value, str) and key not in GROUPS and not key.startswith("hydra/"):
        return QuotedString(value, Quote.double).with_quotes()
    return value if isinstance(value, str) else for_grammar(value)


def _plain(key: str, value: Any) -> Any:
    """Reduce a value to what YAML can hold."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return [_plain(key, each) for each in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(key, each) for name, each in value.items()}
    if key in NAME_RUNS:  # A `Model` or a `SweepResult` stands for its folder.
        value = getattr(value, "path", value)
    if callable(value) and key in FORMS:
        return dotted_path(value)
    if not isinstance(value, str | int | float | os.PathLike | None):
        raise UsageError(f"{key} takes numbers, text or lists, and not a {type(value).__name__}.")
    return os.fspath(value) if isinstance(value, os.PathLike) else value
