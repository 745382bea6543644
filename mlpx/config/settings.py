"""Converts between a `Config` and its flat form, a dict from dotted keys to plain values."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from operator import attrgetter
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from mlpx.config.rules import check_rules
from mlpx.config.schema import GROUPS, Config, Name
from mlpx.config.stages import Stage
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.plugins import FORMS, is_dotted, metric_name, with_run_options

Section = TypeVar("Section")
Flat = dict[str, Any]  # By dotted keys.
Tree = dict[str, Any]  # Nested, as in YAML.

BOUNDS = {
    "least": ("at least", float.__ge__),
    "above": ("above", float.__gt__),
    "below": ("below", float.__lt__),
    "most": ("at most", float.__le__),
}
BY_ENTRY = ("options", "dataset.augment")  # Each of their entries is like a setting.
NAME_RUNS = ("model.init_from", "trainer.baseline")  # The settings whose value is a run.
NOUNS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Name: "a name",
}
LISTS = {int: "a list of whole numbers", float: "a list of numbers"}
# Other tools' names for settings, which are too different for a spelling suggestion.
OTHER_NAMES = {"lr": "learning_rate", "wd": "weight_decay", "layers": "hidden", "sep": "separator"}


@dataclass(frozen=True)
class Setting:
    """One key of the schema, and the values that it takes."""

    key: str
    forms: tuple[Any, ...]  # The members of its type's union.
    default: Any
    marks: Mapping[str, Any]

    @property
    def takes_list(self) -> bool:
        return any(get_origin(form) is tuple for form in self.forms)

    @property
    def takes_only_lists(self) -> bool:
        return all(get_origin(form) is tuple for form in self.forms)

    @property
    def takes_mapping(self) -> bool:
        return any(get_origin(form) is dict for form in self.forms)

    @property
    def takes_text(self) -> bool:
        return str in self.forms or tuple[str, ...] in self.forms

    @property
    def expects(self) -> str:
        bounds = [f"{BOUNDS[mark][0]} {n}" for mark, n in self.marks.items() if mark in BOUNDS]
        forms = ", or ".join(_describe(form) for form in self.forms)
        return f"{forms} ({' and '.join(bounds)})" if bounds else forms

    def check(self, value: Any) -> Any:
        """Validate a value, and convert it to this setting's type."""
        # Most values are the default.
        if type(value) is type(self.default) and value == self.default:
            return value
        for form in self.forms:
            try:
                return self._convert(value, form)
            except (ValueError, OverflowError):
                continue
        words = [w for form in self.forms if get_origin(form) is Literal for w in get_args(form)]
        wrong = [v for v in (value if isinstance(value, list) else [value]) if v not in words]
        hint = nearest(str(wrong[0]), words) if wrong else ""
        shown = "null" if value is None else quoted(value)
        raise UsageError(f"{self.key} must be {self.expects}, not {shown}.{hint}")

    def _convert(self, value: Any, form: Any) -> Any:
        origin, arguments = _parts(form)
        single = isinstance(value, str | int | float)
        if origin is tuple and (single or isinstance(value, list | tuple)):
            items = [self._convert(v, arguments[0]) for v in ([value] if single else value)]
            return tuple(sorted(set(items)) if self.marks.get("is_set") else items)
        if origin is dict and isinstance(value, dict):
            return {_text(k): self._convert(v, arguments[1]) for k, v in value.items()}
        if (origin is Literal and value in arguments) or (form is NoneType and value is None):
            return value
        if form is bool and isinstance(value, bool):
            return value
        if form is Any and _is_plain(value):
            return value
        if (form is str and single) or (form is Name and isinstance(value, str) and value):
            return _text(value)
        if form in (int, float) and single and not isinstance(value, bool):
            number = float(value)
            fits = all(BOUNDS[m][1](number, n) for m, n in self.marks.items() if m in BOUNDS)
            if fits and math.isfinite(number) and (form is float or number.is_integer()):
                return form(value if isinstance(value, int) else number)
        raise ValueError(value)


@functools.cache
def _parts(form: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(form), get_args(form)


def _is_plain(value: object) -> bool:
    """Return whether JSON can hold a value."""
    if isinstance(value, list | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _describe(form: Any) -> str:
    origin, arguments = get_origin(form), get_args(form)
    if origin is Literal:
        words = [word if word.isidentifier() else quoted(word) for word in arguments]
        return f"one of {listed(words)}" if len(words) > 1 else words[0]
    if origin is tuple:
        return LISTS.get(arguments[0], "a list")
    return "a mapping" if origin is dict else NOUNS.get(form, "null")


def _settings(section: Any, prefix: str = "") -> Iterator[Setting]:
    for field in fields(section):
        if is_dataclass(field.type):
            yield from _settings(field.type, f"{field.name}.")
        elif field.metadata:
            union = get_origin(field.type) in (Union, UnionType)
            forms = get_args(field.type) if union else (field.type,)
            yield Setting(prefix + field.name, forms, field.default, field.metadata)


SETTINGS = {setting.key: setting for setting in _settings(Config)}
SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Config) if is_dataclass(f.type)}


@functools.cache
def keys_of(stages: Stage) -> tuple[str, ...]:
    """Return the settings that affect any of these stages."""
    return tuple(key for key, setting in SETTINGS.items() if setting.marks["stage"] & stages)


def values_of(config: Config, stages: Stage) -> str:
    """Return a key that is equal for configs that agree in every setting of these stages."""
    return repr(attrgetter(*keys_of(stages))(config))


def find_setting(key: str) -> Setting:
    if key in SETTINGS:
        return SETTINGS[key]
    if holder_of(key):
        return Setting(key, (Any,), None, {})
    if key in GROUPS:
        raise UsageError(
            f"{key} is a group. In YAML, choose its option under defaults:",
            f"- override /{key}: OPTION",
        )
    section, _, name = key.rpartition(".")
    namesakes = [k for k in SETTINGS if k.rpartition(".")[2] == OTHER_NAMES.get(name, name)]
    hint = nearest(namesakes[0] if namesakes else key, [*SETTINGS, *GROUPS])
    siblings = [k.partition(".")[2] for k in SETTINGS if k.startswith(f"{section}.")]
    header = "An experiment's YAML must start with: # @package _global_"
    raise UsageError(
        f"there is no setting {quoted(key)}.{hint}",
        f"Under {section}: {listed(siblings, 40)}" if siblings else "",
        header if section == "experiment" else "",
    )


def holder_of(key: str) -> str | None:
    """Return the setting that a key names or lies in, as for model.hidden.0."""
    holder = ".".join(key.split(".")[: 1 if key.startswith("options.") else 2])
    if key in SETTINGS or holder not in SETTINGS:
        return key if key in SETTINGS else None
    indexed = SETTINGS[holder].takes_list and key[len(holder) + 1 :].isdecimal()
    return holder if indexed or SETTINGS[holder].takes_mapping else None


def merged(old: Any, new: Any) -> Any:
    """As in Hydra, a mapping adds to a mapping, and any other value replaces the old one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def flatten(tree: Tree) -> Flat:
    """Flatten a nested config, as YAML holds it, to dotted keys."""
    flat = {}
    for name, node in tree.items():
        if name in ("choices", "typed"):
            continue
        if isinstance(node, Mapping) and name not in SETTINGS:
            flat.update({f"{name}.{key}": value for key, value in node.items()})
        else:
            flat[name] = node
    return flat


def nest(flat: Flat) -> Tree:
    tree: Tree = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return tree


def build(flat: Flat, choices: Mapping[str, str], typed: Iterable[str] = ()) -> Config:
    """Check the settings, and fill in those that are not given."""
    return changed(Config(choices=dict(choices), typed=tuple(typed)), flat)


def from_tree(tree: Tree) -> Config:
    return build(flatten(tree), tree.get("choices", {}), tree.get("typed", ()))


def to_flat(config: Config) -> Flat:
    flat = {}
    for key in SETTINGS:
        section, _, name = key.rpartition(".")
        value = getattr(getattr(config, section) if section else config, name)
        flat[key] = _as_lists(value)
    return flat


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_as_lists, value))
    return str(value) if isinstance(value, str) else value


def to_tree(config: Config) -> Tree:
    return {**nest(to_flat(config)), "choices": dict(config.choices), "typed": list(config.typed)}


def changed(config: Config, changes: Flat) -> Config:
    """Return a copy with these changes, after checking each one and their combination."""
    config = _with(config, {key: find_setting(key).check(value) for key, value in changes.items()})
    following: Flat = {}
    if config.options or "options" in changes:
        for key in FORMS:
            bind = functools.partial(with_run_options, options=config.options)
            if value := attrgetter(key)(config):
                following[key] = tuple(map(bind, value)) if type(value) is tuple else bind(value)
    if config.model.network:
        following["model.hidden"] = ()
    if config.task.metrics:
        following["trainer.monitor"] = metric_name(config.trainer.monitor)
    check_rules(config := _with(config, following) if following else config)
    return config


def _with(config: Config, values: Flat) -> Config:
    tree = nest(values)
    for name in tree.keys() & SECTIONS.keys():
        tree[name] = replace(getattr(config, name), **tree[name])
    return replace(config, **tree)


def user_parts(config: Config) -> list[tuple[str, str]]:
    """Return the key and the dotted path of each of the user's parts, apart from variants' own."""
    values = ((key, attrgetter(key)(config)) for key in FORMS)
    names = (
        (key, n) for key, value in values for n in (value if type(value) is tuple else [value])
    )
    return [(key, name) for key, name in names if is_dotted(name)]


def user_code(config: Config, keys: Iterable[str] = FORMS) -> list[str]:
    """Return those of these settings that name the user's own code, as `key=dotted.path`."""
    flats = [to_flat(config), *map(flatten, (config.model.kinds or {}).values())]
    values = [(key, flat[key]) for flat in flats for key in keys if key in flat]
    names = ((k, n) for k, value in values for n in (value if isinstance(value, list) else [value]))
    return [f"{key}={name}" for key, name in names if is_dotted(str(name))]


def anchored(config: Config, directory: str | Path) -> Config:
    """Make paths that were typed in `directory` work from the current folder."""
    if Path(directory) == Path.cwd():
        return config
    flat = to_flat(config)
    there = {key: Path(directory, flat[key]) for key in keys_of(Stage.PATH) if flat[key]}
    return changed(config, {key: str(path) for key, path in there.items() if path.exists()})


def untraced(section: Section) -> Section:
    """Blank a section's traced numbers, which leaves what a compiled program may depend on."""
    blanks: dict[str, Any] = {}
    for field in fields(section):  # type: ignore[arg-type]
        value = getattr(section, field.name)
        if field.metadata.get("traced") == "if used":
            blanks[field.name] = tuple(map(bool, value)) if type(value) is tuple else bool(value)
        elif field.metadata.get("traced"):
            blanks[field.name] = 0
    return replace(section, **blanks)  # type: ignore[type-var]


DEFAULTS = to_flat(Config())
# The hosts are given anew to each command, and never taken over from a run's folder.
ONE_HOST = {key: DEFAULTS[key] for key in ("trainer.hosts", "trainer.host", "trainer.coordinator")}
