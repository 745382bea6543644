"""Reads `key=value` arguments: by Hydra's grammar, except that free text arrives as typed."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    IntervalSweep,
    Override,
    OverrideType,
    Quote,
    QuotedString,
    RangeSweep,
    ValueType,
)
from hydra.errors import HydraException

from mlpx.config.schema import GROUPS
from mlpx.config.settings import DEFAULTS, SETTINGS, Setting, find_setting, holder_of
from mlpx.console import for_shell
from mlpx.errors import UsageError, quoted

MAX_TRIALS = 100_000
BY_CLASS = ("task.class_weights", "task.costs")  # Mappings whose keys are free text.
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_RANGE = r"\brange\([^()]*\)"
_ITEM = re.compile(
    rf"\s*({_QUOTED}|\[.*?\]|\{{.*?\}}(?=\s*(?:,|$))|(?:\([^()]*\)|[^,])*+)\s*(?:,|$)"
)
# Matches one entry of {age:[999],'a:b':-1}.
_ENTRY = re.compile(
    rf"\s*({_QUOTED}|[^\[\]]+?)\s*:\s*(\[(?:{_QUOTED}|[^\]])*\]|{_QUOTED}|[^,\[\]]+?)\s*(?:,|$)"
)


class SeveralValuesError(UsageError):
    """An override that only a sweep can take."""


@dataclass(frozen=True)
class Interval:
    """A range of numbers for a search to draw from."""

    low: float
    high: float
    log: bool
    integer: bool


@dataclass(frozen=True)
class Axis:
    """A key with its one value, the several that a sweep tries, or an interval to search."""

    key: str
    values: tuple[Any, ...] = ()
    interval: Interval | None = None
    line: str = ""  # The override as it was typed.

    @property
    def varies(self) -> bool:
        return len(self.values) != 1


def is_for_hydra(argument: str) -> bool:
    return re.match(r"[+~]*hydra[./]", argument) is not None


def for_hydra(argument: str) -> str:
    """Quote a folder's name, which Hydra's grammar might refuse or rewrite."""
    key, _, text = argument.partition("=")
    if key not in FOLDER_KEYS or re.fullmatch(_QUOTED, text):
        return argument
    return f"{key}={QuotedString(text, Quote.double).with_quotes()}"


def parse_axis(argument: str, *, sweep: bool, loader: ConfigLoader | None = None) -> Axis:
    """Parse an override. An unknown key passes here, as it may be a helper key."""
    return replace(_parse_axis(argument, sweep, loader), line=argument)


def _parse_axis(argument: str, sweep: bool, loader: ConfigLoader | None) -> Axis:
    name, equals, text = argument.partition("=")
    setting = SETTINGS.get(key := name.lstrip("+~"))
    if name.startswith("~"):  # This sets null if the setting allows it, and otherwise its default.
        if key not in GROUPS and holder_of(key) != key:
            find_setting(key)
            raise UsageError(f"{argument}: ~ takes a whole setting, such as ~{holder_of(key)}")
        return Axis(key, (None if not setting or NoneType in setting.forms else DEFAULTS[key],))
    if not equals:
        example = f"dataset.path={argument}" if Path(argument).is_file() else "trainer.epochs=5"
        raise UsageError(
            f"an override is key=value, not {quoted(argument)}.", f"Try: {for_shell(example)}"
        )
    if setting and _is_free_text(setting, text, sweep):
        texts = _items(text) if sweep and len(text) > 1 and not _is_a_file(text) else [text]
        return Axis(key, tuple(_text_value(setting, each) for each in texts))
    # Hydra sorts a range wrongly, so turn it into a choice.
    if sweep and not re.fullmatch(_RANGE, text):
        text = re.sub(
            f"({_QUOTED})|{_RANGE}", lambda found: found[1] or _as_choice(key, found[0]), text
        )
    override = _parse(f"{key}={text}", loader)
    if not override.is_sweep_override():
        return Axis(key, (_plain(override.value()),))
    if not sweep:
        as_list = f", or give a list: {key}=[{text}]" if setting and setting.takes_list else "."
        raise SeveralValuesError(
            f"{argument} gives several values.", f"Add -m for a sweep{as_list}"
        )
    if isinstance(span := override.value(), IntervalSweep):
        assert span.start is not None and span.end is not None
        integer = setting is not None and int in setting.forms
        return Axis(key, interval=Interval(span.start, span.end, "log" in span.tags, integer))
    values = tuple(map(_plain, islice(_swept(override), MAX_TRIALS + 1)))
    if len(values) > MAX_TRIALS:
        raise UsageError(f"a sweep can have {MAX_TRIALS:,} trials, and {key} has more values.")
    if not values:
        raise UsageError(f"{argument} gives no values.")
    return Axis(key, values)


def _swept(override: Override) -> Iterator[Any]:
    """List a sweep's values. Ranges use decimals, as Hydra's floats give 0.30000000000000004."""
    span = override.value()
    if not isinstance(span, RangeSweep) or (span.step and isinstance(span.range(), range)):
        return override.sweep_iterator()
    start, stop, step = (Decimal(str(each)) for each in (span.start, span.stop, span.step))
    return (float(start + n * step) for n in range(math.ceil((stop - start) / step) if step else 0))


def _as_choice(key: str, text: str) -> str:
    return f"choice({','.join(map(str, _parse_axis(f'{key}={text}', True, None).values))})"


def spell(key: str, value: Any) -> str:
    """Return the argument that gives `key` this value, quoted for a shell."""
    if isinstance(value, str):
        plain = re.fullmatch(r"""[^'"\[\s].*(?<!\s)""", value) and value != "null"
        return for_shell(f"{key}={value if plain else for_grammar(value)}")
    return for_shell(f"{key}={for_grammar(value)}")


def hydra_line(axis: Axis, value: Any) -> str:
    """Write one of an axis's values as Hydra's sweeper does, for `hydra.job.override_dirname`."""
    if axis.line.startswith("~"):
        return axis.line
    override = Override(OverrideType.CHANGE, axis.key, ValueType.ELEMENT, value)
    return f"{axis.line.partition('=')[0] or axis.key}={override.get_value_element_as_str()}"


def for_grammar(value: Any) -> str:
    """Write a value in the override grammar."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(for_grammar, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{for_grammar(k)}:{for_grammar(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return value if value.isidentifier() else json.dumps(value, ensure_ascii=False)
    return json.dumps(value)


def _is_free_text(setting: Setting, text: str, sweep: bool) -> bool:
    if setting.key == "dataset.decimal":
        return True
    if setting.key in BY_CLASS:
        return text.startswith("{")
    return setting.takes_text and not (sweep and re.fullmatch(r"(choice|range)\(.*\)", text))


def _is_a_file(text: str) -> bool:
    return len(text) < 250 and Path(text).exists()


def _items(text: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    return [item.strip() for item in _ITEM.findall(text) if item]


def _text_value(setting: Setting, text: str) -> Any:
    if text == "null":
        return None
    if setting.key in BY_CLASS:
        pairs = (item.rpartition(":") for item in _items(text.strip("{}")))
        return {_unquoted(label.strip()): weight for label, _, weight in pairs}
    if setting.key == "dataset.missing" and text.startswith("{"):
        return _missing_by_column(text)
    if setting.takes_list and text.startswith("[") and text.endswith("]"):
        return [_unquoted(item) for item in _items(text[1:-1])]
    return _unquoted(text)


def _missing_by_column(text: str) -> dict[str, list[str]]:
    inside = text[1:-1].strip()
    if not text.endswith("}") or _ENTRY.sub("", inside):
        raise UsageError(
            f"cannot read dataset.missing={text}",
            "Give a list for each column, quoted for the shell: 'dataset.missing={age:[999,-1]}'",
        )
    return {
        _unquoted(name): [
            _unquoted(each) for each in _items(values.removeprefix("[").removesuffix("]"))
        ]
        for name, values in _ENTRY.findall(inside)
    }


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\])""", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _parse(argument: str, loader: ConfigLoader | None = None) -> Override:
    try:
        return OverridesParser.create(loader).parse_overrides([argument])[0]
    except HydraException as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"cannot read the override {quoted(argument)}: {reason}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
