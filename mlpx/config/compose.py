"""From a command line to configs.

Later ones win: the schema's defaults; the groups, as Hydra composes them; what an earlier run had
changed, for `--from`; the files of the options that were typed; the values that were typed.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlpx.config.formats import holds_arrays, user_path
from mlpx.config.groups import Composed, Groups
from mlpx.config.kinds import kind_configs, yielding_to
from mlpx.config.overrides import MAX_TRIALS, Axis, for_hydra, is_for_hydra, parse_axis
from mlpx.config.schema import GROUPS, Config
from mlpx.config.settings import (
    OPTIONS,
    SETTINGS,
    Flat,
    build,
    find_setting,
    flatten,
    nest,
    own_code,
    to_flat,
)
from mlpx.errors import UsageError, listed

DEFAULTS = to_flat(Config())


class Composer:
    """One command line's overrides, and the configs that they make."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        sweep: bool = False,
        config_dir: Path | None = None,
        base: Config | None = None,
    ) -> None:
        self.base = base
        self.defaults: Flat = {}  # A sweep's own, which win over the files but count as not typed.
        self.in_base: set[str] = set()  # Overrides that `base` already has, and that are skipped.
        self.hydra_overrides = [for_hydra(a) for a in arguments if is_for_hydra(a)]
        self.groups = Groups(config_dir, self.hydra_overrides)
        ours = (a for a in arguments if not is_for_hydra(a))
        axes = (parse_axis(argument, sweep=sweep, loader=self.groups.loader) for argument in ours)
        self.axes = list({axis.key: axis for axis in axes}.values())

    @property
    def first(self) -> Flat:
        """The overrides of a single run, or of a sweep's first trial."""
        return {axis.key: axis.values[0] for axis in self.axes if axis.values}

    def fix(self, key: str, value: Any) -> None:
        """Give a setting one value, which is not read as an override would be."""
        self.axes = [*(axis for axis in self.axes if axis.key != key), Axis(key, (value,))]

    def grid(self) -> list[Flat]:
        """The overrides of every trial. `dataset.folds` alone sweeps over all the folds."""
        for axis in self.axes:
            if axis.interval:
                raise UsageError(
                    f"{axis.key} is an interval, which a grid cannot list.",
                    "Give values, as in 1e-3,3e-3 or range(4), or search it with: mlpx tune",
                )
        keys = [axis.key for axis in self.axes]
        product = itertools.product(*(axis.values for axis in self.axes))
        points = [
            dict(zip(keys, p, strict=True)) for p in itertools.islice(product, MAX_TRIALS + 1)
        ]
        if len(points) > MAX_TRIALS:
            raise UsageError(f"a sweep can have {MAX_TRIALS:,} trials, and this grid has more.")
        return [fold for point in points for fold in self.over_folds(point)]

    def over_folds(self, overrides: Flat) -> list[Flat]:
        dataset = self.config(overrides).dataset
        if dataset.folds and dataset.fold is None:
            return [overrides | {"dataset.fold": fold} for fold in range(dataset.folds)]
        return [overrides]

    def config(self, overrides: Flat) -> Config:
        overrides = {key: value for key, value in overrides.items() if key not in self.in_base}
        values = {key: value for key, value in overrides.items() if key not in GROUPS}
        options = {key: values.pop(key) for key in overrides if key.startswith(f"{OPTIONS}.")}
        typed = sorted(
            {*values, *[OPTIONS] * bool(options), *(self.base.typed if self.base else ())}
        )
        picked = _picked(overrides)
        if self.base and not picked:
            settings, choices = _escaped(to_flat(self.base)), self.base.choices
        else:
            composed = self._compose(overrides)
            settings = (
                composed.settings | self._changed_before(picked) | self._typed_options(picked)
            )
            choices = composed.choices
        if "model.folds" in values:
            settings = settings | {"model.few_folds_above": None}
        values |= _merged_options(settings, values, options)
        flat = _resolved(_with_split(settings | self.defaults, values), values)
        if flat.get("model.kinds"):
            flat = yielding_to(flat, {*values, *self._chosen_over_kinds(settings, picked, choices)})
        config = build(flat, choices, typed)
        kind_configs(config)  # Checks them.
        return config

    def _chosen_over_kinds(self, settings: Flat, picked: dict[str, str], choices: Flat) -> set[str]:
        """The keys that a chosen optimizer or an experiment changes, which hold for all kinds."""
        chosen: set[str] = set()
        if "optimizer" in picked:
            own, usual = (self.groups.alone("optimizer", o) for o in (picked["optimizer"], "adam"))
            chosen |= own.keys() if own != usual else set()  # The kinds' own rates are for Adam.
        if "experiment" in picked:
            alone = DEFAULTS | self.groups.compose({"model": choices["model"]}).settings
            chosen |= {key for key, value in settings.items() if value != alone.get(key)}
            chosen |= self.groups.written_in("experiment", picked["experiment"])
        return chosen

    def inherited_code(self) -> list[str]:
        """The user's code that would run because the base run names it, and was not typed again."""
        stored = own_code(self.base) if self.base else []
        typed = {axis.key for axis in self.axes}
        kept = own_code(self.config(self.first)) if stored else []
        return [each for each in kept if each.partition("=")[0] not in typed]

    def hydra_settings(self) -> DictConfig:
        """An earlier run's own groups may be gone by now, and Hydra's settings do not need them."""
        return (self.groups.compose({}) if self.base else self._compose(self.first)).node

    def hydra_node(self) -> DictConfig:
        """Hydra's own config, beside the first trial's settings, which it may refer to."""
        node = self.hydra_settings().copy()
        OmegaConf.set_struct(node, False)
        node.merge_with(nest(_escaped(to_flat(self.config(self.first)))))
        return node

    def folder(self, kind: str) -> Path:
        """Where the `run` or the `sweep` goes."""
        other = "run" if kind == "sweep" else "sweep"
        if any(each.startswith(f"hydra.{other}.dir=") for each in self.hydra_overrides):
            raise UsageError(
                f"a {kind}'s folder is set by hydra.{kind}.dir, not hydra.{other}.dir."
            )
        node = self.hydra_settings()
        template = OmegaConf.to_container(node.hydra[kind])["dir"]  # type: ignore[index,call-overload]
        if not template:
            raise UsageError(f"hydra.{kind}.dir is empty. For this folder, type a point.")
        if "${" in str(template) and not str(template).endswith("${mlpx_unique:}"):
            node = self.hydra_node()
        try:
            return user_path(str(node.hydra[kind].dir))
        except OmegaConfBaseException as error:
            raise UsageError(f"hydra.{kind}.dir: {str(error).splitlines()[0]}") from None

    def _compose(self, overrides: Flat) -> Composed:
        """With the dataset and the model that follow from the data, if nothing chooses them."""
        picked = (self.base.choices if self.base else {}) | _picked(overrides)
        chosen, settings = picked, overrides
        if picked.keys() & {"dataset", "experiment"}:
            composed = self.groups.compose(picked)
            chosen, settings = composed.choices, composed.settings | overrides
        path = settings.get("dataset.path")
        if "dataset" not in chosen:
            picked["dataset"] = "file" if path or settings.get("dataset.loader") else "mnist"
        if "model" not in chosen:
            dataset = settings.get("dataset.name", picked.get("dataset"))
            picked["model"] = _default_model(dataset, path, settings.get("dataset.target"))
        return self.groups.compose(picked)

    def _changed_before(self, picked: dict[str, str]) -> Flat:
        """What the earlier run had changed, outside the groups that are now chosen anew."""
        if not self.base:
            return {}
        before = DEFAULTS | self.groups.compose(self.base.choices).settings
        kept = {k: v for k, v in to_flat(self.base).items() if k.partition(".")[0] not in picked}
        return _escaped({key: value for key, value in kept.items() if value != before[key]})

    def _typed_options(self, picked: dict[str, str]) -> Flat:
        """Hydra would let an experiment or a model overrule an option that the user chose."""
        experiment = {key: option for key, option in picked.items() if key == "experiment"}
        settings: Flat = {}
        for group in picked.keys() & {"model", "optimizer"}:
            option = picked[group]
            preset = self.groups.compose(experiment).choices.get(group) if experiment else None
            if preset not in (option, None) or self.groups.own_file(group, f"{option}.yaml"):
                settings |= self.groups.alone(group, option)
        return settings


def parse_values(arguments: Sequence[str], allowed: Sequence[str], command: str) -> Flat:
    """The overrides of a command that may change only a few settings."""
    if hydras := next(filter(is_for_hydra, arguments), None):
        raise UsageError(f"{hydras} has no effect on {command} here.")
    axes = [parse_axis(argument, sweep=False) for argument in arguments]
    for axis in axes:
        if axis.key not in allowed:
            raise UsageError(
                f"{command} cannot change {axis.key}. It can change: {listed(allowed)}",
                f"For a new run with other settings: mlpx train --from RUN {axis.key}=...",
            )
    return {axis.key: axis.values[0] for axis in axes}


def _picked(overrides: Flat) -> dict[str, str]:
    """The options that the overrides choose from groups."""
    return {key: str(value) for key, value in overrides.items() if key in GROUPS and value}


def _default_model(dataset: str | None, path: str | None, target: object) -> str:
    if dataset in ("mnist", "fashion_mnist"):
        return "mnist_mlp"
    if path:
        return "mlp" if holds_arrays(user_path(path)) else "tabular"
    return "tabular" if dataset == "penguins" or target else "mlp"


def _merged_options(settings: Flat, typed: Flat, entries: Flat) -> Flat:
    """As in Hydra, a typed mapping adds to the one in the files, and so does a typed entry."""
    mapping = find_setting(OPTIONS).check(typed.get(OPTIONS, {}))
    if mapping is None or not (mapping or entries):
        return {}
    added = {key.removeprefix(f"{OPTIONS}."): value for key, value in entries.items()}
    return {OPTIONS: (settings.get(OPTIONS) or {}) | mapping | added}


def _with_split(settings: Flat, typed: Flat) -> Flat:
    """Naming a column to group or to order by chooses that split, unless one is typed."""
    merged, implied = settings | typed, {"dataset.group": "group", "dataset.order_by": "ordered"}
    splits = [split for key, split in implied.items() if merged.get(key)]
    if splits and "dataset.split" not in typed:
        merged["dataset.split"] = splits[0]
    return merged


def _escaped(settings: Flat) -> Flat:
    def escape(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: escape(item) for key, item in value.items()}
        if isinstance(value, list):
            return [escape(item) for item in value]
        return value.replace("${", "\\${") if isinstance(value, str) else value

    return {key: escape(value) for key, value in settings.items()}


def _resolved(settings: Flat, typed: Flat) -> Flat:
    """Lay typed values over composed ones, and fill in `${...}`, except in typed free text."""
    text = {key: value for key, value in typed.items() if SETTINGS[key].takes_text}
    if "${" not in str([value for key, value in (settings | typed).items() if key not in text]):
        return settings | typed
    try:
        node = OmegaConf.create(nest(DEFAULTS | settings | typed | _escaped(text)))
        return flatten(cast(dict[str, Any], OmegaConf.to_container(node, resolve=True)))
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
