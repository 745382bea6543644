"""Composes configs from a command line.

Each of these wins over those before it: the schema's defaults; the config groups, as Hydra composes
them; what `--from` or `model.init_from` takes from an earlier run; the typed values.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf

from mlpx.config.hydra.groups import Composed, Groups, Picked, Vet
from mlpx.config.hydra.interpolation import as_tree, escaped, is_referred_to, resolved
from mlpx.config.hydra.overrides import (
    MAX_TRIALS,
    Axis,
    SeveralValuesError,
    for_hydra,
    hydra_line,
    is_for_hydra,
    parse_axis,
)
from mlpx.config.implied import exact_sizes, implied_options, implied_values, suiting_optimizer
from mlpx.config.init_from import FindRun, inherited_settings, with_variant_training
from mlpx.config.schema import GROUPS, Config
from mlpx.config.settings import (
    DEFAULTS,
    SETTINGS,
    Flat,
    Tree,
    build,
    find_setting,
    holder_of,
    keys_of,
    merged,
    to_flat,
    user_code,
)
from mlpx.config.stages import Stage
from mlpx.config.variants import overriding_variants, variant_configs
from mlpx.errors import UsageError, listed
from mlpx.plugins import check_trust


class Composer:
    """One command line's overrides, and the configs that they make."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        sweep: bool | None = False,
        config_dir: Path | None = None,
        config_name: str | None = None,
        base: Config | None = None,
        find_run: FindRun | None = None,
        trust_code: bool = False,
        vet: Vet | None = None,
    ) -> None:
        """If `sweep` is None, `hydra.mode` decides. `find_run` resolves the names of runs."""
        self.base, self._find_run, self._trust_code = base, find_run, trust_code
        # A sweep's own defaults. They win over the files, but do not count as typed.
        self.defaults: Flat = {}
        self.in_base: set[str] = set()  # Overrides that `base` already has, which are skipped.
        self.axes: list[Axis] = []
        # Notes about values that one file has overruled in another.
        self.notes: dict[str, None] = {}
        self.hydra_overrides = [for_hydra(a) for a in arguments if is_for_hydra(a)]
        self.groups = Groups(config_dir, config_name, self.hydra_overrides, vet)
        ours = [argument for argument in arguments if not is_for_hydra(argument)]
        self.sweep = self._is_multirun(ours) if sweep is None else sweep
        self._parse(ours, self.sweep)
        if self.sweep and self.groups.is_customised:
            self._parse([*self._sweeper_params(), *ours], True)
        self.check_helpers()

    @property
    def first(self) -> Flat:
        """The overrides of a single run, or of a sweep's first trial."""
        return {axis.key: axis.values[0] for axis in self.axes if axis.values} | {
            axis.key: axis.interval.low
            for axis in self.axes
            # A helper key has no default to start from.
            if axis.interval and not holder_of(axis.key)
        }

    def fix(self, key: str, value: Any) -> None:
        """Give a setting one value, without parsing it as an override."""
        self.axes = [*(axis for axis in self.axes if axis.key != key), Axis(key, (value,))]

    def grid(self) -> list[Flat]:
        """Return the overrides of every trial. `dataset.folds` alone sweeps over all the folds."""
        for axis in self.axes:
            if axis.interval:
                raise UsageError(
                    f"{axis.key} is an interval, which a grid cannot list.",
                    "Give values, as in 1e-3,3e-3 or range(4), or search it with: mlpx tune",
                )
        points = combinations(self.axes)
        if len(points) > MAX_TRIALS:
            raise UsageError(f"a sweep can have {MAX_TRIALS:,} trials, and this grid has more.")
        return [fold for point in points for fold in self.over_folds(point)]

    def over_folds(self, overrides: Flat) -> list[Flat]:
        dataset = self.config(overrides).dataset
        if dataset.folds and dataset.fold is None:
            return [overrides | {"dataset.fold": fold} for fold in range(dataset.folds)]
        return [overrides]

    def config(self, overrides: Flat, number: int = 0) -> Config:
        """Return the config of a run, or of the trial with this number."""
        overrides = {key: value for key, value in overrides.items() if key not in self.in_base}
        if self.base and not overrides.keys() & GROUPS:
            files, choices, over_variants = escaped(to_flat(self.base)), self.base.choices, set()
        else:
            composed = self.composed(overrides)
            files = composed.with_exact_budget() | self._changed_before(overrides)
            choices, over_variants = composed.choices, composed.keys_over_variants
            _check_files(composed, overrides)
            self.notes |= dict.fromkeys(composed.overruled_options(overrides))
        values = _values(files, overrides)
        implied = implied_values(files, values) | self._for_optimizer(files, values, over_variants)
        implied |= exact_sizes({*values, *over_variants})
        flat = self._filled_in(files | self.defaults | implied | values, overrides, number)
        if self._find_run and flat.get("model.init_from") and not self._inherits_start(overrides):
            path, _ = self._find_run("model.init_from", flat["model.init_from"])
            flat["model.init_from"] = str(path)
        if self._find_run and (baseline := flat.get("trainer.baseline")):
            flat["trainer.baseline"] = str(self._find_run("trainer.baseline", str(baseline))[0])
        if flat.get("model.kinds"):
            flat = overriding_variants(flat, {*values, *implied, *over_variants})
        earlier = set(self.base.typed if self.base else ())
        config = build(flat, choices, sorted(earlier | (values.keys() & SETTINGS.keys())))
        variant_configs(config)  # This raises an error for an invalid variant.
        inherited = earlier - values.keys() - self.in_base
        if self.base or config.model.init_from:  # The part that took an option may be gone.
            options = {f"options.{name}" for name in config.options or ()}
            inherited |= (
                options
                - overrides.keys()
                - {f"options.{n}" for n in overrides.get("options") or ()}
            )
        parent = self.base.parent if self.base else None
        return replace(config, inherited=tuple(inherited), parent=parent)

    def composed(self, overrides: Flat) -> Composed:
        """Compose the groups. If no dataset or model is chosen, the data implies them."""
        picked = self._picked(overrides)
        chosen, settings = {group: option for group, option in picked.items() if option}, overrides
        stated = set(overrides)
        if self.groups.primary or chosen.keys() & {"dataset", "experiment"}:
            so_far = self.groups.compose(picked)
            chosen, settings = so_far.choices, so_far.settings | overrides
            stated |= so_far.stated_keys
        implied, start = implied_options(settings, chosen), settings.get("model.init_from")
        if self.base or not (self._find_run and start) or "${" in str(start):
            return self.groups.compose(picked, implied)

        path, earlier = self._find_run("model.init_from", str(start))
        taken = inherited_settings(earlier, settings, chosen, stated)
        code = (each for each in user_code(earlier) if each.partition("=")[0] in taken)
        check_trust(path, code, self._trust_code)
        # The earlier run's option brings the training recipe that suits its network.
        if "model" in implied:
            option = earlier.choices.get("model", "mlp")
            implied["model"] = option if self.groups.exists("model", option) else "mlp"
        if "dataset.name" in taken:
            implied["dataset"] = earlier.dataset.name
        composed = self.groups.compose(picked, implied)
        taken = with_variant_training(escaped(taken), composed.settings)
        if earlier.options:
            taken["options"] = merged(
                escaped(earlier.options), composed.settings.get("options", {})
            )
        return replace(composed, settings=composed.settings | taken)

    def hydra_settings(self, overrides: Flat | None = None) -> DictConfig:
        """Return Hydra's own config, without an earlier run's options, which may be gone."""
        overrides = self.first if overrides is None else overrides
        return (self.groups.compose({}) if self.base else self.composed(overrides)).node

    def job_facts(self, overrides: Flat | None, number: int = 0) -> Flat:
        """Return what Hydra fills in for a job or, with no `overrides`, for the whole command."""
        axes = {axis.key: axis for axis in self.axes}
        if overrides is None or not self.sweep:
            lines = {key: axis.line for key, axis in axes.items() if axis.line}
        else:
            lines = {k: hydra_line(axes.get(k, Axis(k)), value) for k, value in overrides.items()}
        form = self.hydra_settings(overrides).hydra.job.config.override_dirname
        shown = sorted(line for key, line in lines.items() if key not in form.exclude_keys)
        facts = {
            "hydra.job.override_dirname": form.item_sep.join(shown).replace("=", form.kv_sep),
            "hydra.overrides.task": list(lines.values()),
        }
        counted = self.sweep and overrides is not None
        return escaped(facts) | (
            {"hydra.job.num": number, "hydra.job.id": str(number)} if counted else {}
        )

    def inherited_code(self) -> list[str]:
        """Return the user's code that the base run names, and that was not typed again."""
        stored = user_code(self.base) if self.base else []
        typed = {axis.key for axis in self.axes}
        kept = user_code(self.config(self.first)) if stored else []
        return [each for each in kept if each.partition("=")[0] not in typed]

    def check_helpers(self) -> None:
        """Refuse a typed key that is not a setting, unless a `${...}` refers to it as a helper."""
        typed = {axis.key for axis in self.axes}
        if not (helpers := [key for key in typed if key not in GROUPS and not holder_of(key)]):
            return
        texts: list[object] = [axis.values for axis in self.axes]
        for options in combinations([axis for axis in self.axes if axis.key in GROUPS]):
            texts.append(OmegaConf.to_container(self.hydra_settings(self.first | options).hydra))
            if options or not self.base:
                settings = self.composed(self.first | options).settings
                texts += [value for key, value in settings.items() if key not in typed]
        for key in sorted(helpers):
            if not is_referred_to(key, texts):
                find_setting(key)

    def _parse(self, arguments: Sequence[str], sweep: bool) -> None:
        axes = (parse_axis(each, sweep=sweep, loader=self.groups.loader) for each in arguments)
        self.axes = list({axis.key: axis for axis in axes}.values())

    def _is_multirun(self, arguments: Sequence[str]) -> bool:
        if not self.groups.is_customised:
            return False
        try:
            self._parse(arguments, False)
        except SeveralValuesError:
            self._parse(arguments, True)
        return self.hydra_settings().hydra.mode == RunMode.MULTIRUN

    def _sweeper_params(self) -> list[str]:
        """Return hydra.sweeper.params as overrides, which the command line may overrule."""

        def lines(tree: Tree, prefix: str = "") -> list[str]:
            return [
                line
                for key, value in tree.items()
                for line in (
                    lines(value, f"{prefix}{key}.")
                    if isinstance(value, dict)
                    else [f"{prefix}{key}={'null' if value is None else value}"]
                )
            ]

        sweeper = cast(Tree, OmegaConf.to_container(self.hydra_settings().hydra.sweeper))
        return lines(sweeper.get("params") or {})

    def _picked(self, overrides: Flat) -> Picked:
        """Return the options that the overrides and the base run choose from groups."""
        picked: dict[str, str | None] = dict(self.base.choices) if self.base else {}
        for group in overrides.keys() & GROUPS:
            picked[group] = None if overrides[group] is None else str(overrides[group])
        if None in picked.values():  # Hydra refuses to drop a group that has no option.
            there = self.groups.compose({g: o for g, o in picked.items() if o}).choices
            return {group: option for group, option in picked.items() if group in there}
        return picked

    def _for_optimizer(self, files: Flat, values: Flat, over_variants: set[str]) -> Flat:
        """Return the settings that suit the optimizer, except those that the user has given."""
        name = values.get("optimizer.name", written := files.get("optimizer.name"))
        if not (suiting := suiting_optimizer(name)) or name != written:
            return suiting
        chosen = files.keys() if self.base else over_variants
        stated = chosen if "optimizer.name" in chosen else files
        return {key: value for key, value in suiting.items() if key not in stated}

    def _inherits_start(self, overrides: Flat) -> bool:
        return bool(self.base) and "model.init_from" not in overrides

    def _filled_in(self, flat: Flat, overrides: Flat, number: int) -> Flat:
        """Return the settings with `${...}` resolved. In typed free text, only helper keys are."""
        helpers = [key for key in flat if key not in SETTINGS]
        text = [key for key in overrides if key in SETTINGS and SETTINGS[key].takes_text]
        if not helpers and "${" not in str([flat[key] for key in flat if key not in text]):
            return flat
        flat = DEFAULTS | flat | {key: escaped(flat[key], helpers) for key in text}
        if "${hydra" in str(flat):
            hydra = OmegaConf.to_container(self.hydra_settings(overrides).hydra)
            flat |= {"hydra": hydra} | self.job_facts(overrides, number)
        return resolved(flat)

    def _changed_before(self, overrides: Flat) -> Flat:
        """Return what the earlier run had changed, outside the groups that are now chosen again."""
        if not self.base:
            return {}
        before = DEFAULTS | self.groups.compose(self.base.choices).settings
        kept = {
            k: v
            for k, v in to_flat(self.base).items()
            if k.partition(".")[0] not in overrides.keys() & GROUPS
        }
        return escaped({key: value for key, value in kept.items() if value != before[key]})


def parse_values(arguments: Sequence[str], stages: Stage, command: str) -> Flat:
    """Parse the overrides of a command that may change only the settings of these stages."""
    allowed = keys_of(stages)
    if hydras := next(filter(is_for_hydra, arguments), None):
        raise UsageError(f"{hydras} has no effect on {command} here.")
    axes = [parse_axis(argument, sweep=False) for argument in arguments]
    for axis in axes:
        if axis.key not in GROUPS:
            find_setting(axis.key)
        if axis.key not in allowed:
            raise UsageError(
                f"{command} cannot change {axis.key}. It can change: {listed(allowed)}",
                f"For a new run with other settings: mlpx train --from RUN {axis.key}=...",
            )
    return {axis.key: axis.values[0] for axis in axes}


def combinations(axes: Sequence[Axis]) -> list[Flat]:
    """Return the axes' combinations, up to one more than a sweep may have."""
    keys, product = [axis.key for axis in axes], itertools.product(*(a.values for a in axes))
    return [dict(zip(keys, p, strict=True)) for p in itertools.islice(product, MAX_TRIALS + 1)]


def _check_files(composed: Composed, overrides: Flat) -> None:
    """Check the files' settings. An unknown key is a typo unless a `${...}` refers to it."""
    for key, value in composed.settings.items():
        try:
            if key not in SETTINGS:
                texts = composed.settings, overrides, OmegaConf.to_container(composed.node.hydra)
                if not is_referred_to(key, texts):
                    find_setting(key)
            elif key not in overrides and "${" not in str(value) and value != MISSING:
                SETTINGS[key].check(value)
        except UsageError as error:
            file = (layer := composed.origin(key)) and layer.file
            raise UsageError(f"{file}: {error}" if file else str(error)) from None


def _values(files: Flat, overrides: Flat) -> Flat:
    """Return the typed values by key. A mapping, or one of its entries, adds to the files'."""
    values: Flat = {}
    for key, value in overrides.items():
        if key not in GROUPS:
            holder = holder_of(key) or key
            old, inner = values.get(holder, files.get(holder)), key[len(holder) + 1 :]
            if inner and not SETTINGS[holder].takes_mapping:
                value = _with_item(DEFAULTS[holder] if old is None else old, key, value)
            elif inner:
                value = as_tree({inner: value})
            values[holder] = merged(old, value)
    return values


def _with_item(items: Any, key: str, value: Any) -> list[Any]:
    """Change one item of a list, as Hydra does for model.hidden.0=64."""
    holder, _, index = key.rpartition(".")
    if not isinstance(items, list) or int(index) >= len(items):
        raise UsageError(f"there is no {key}: {holder} is {items}, and its items count from 0.")
    return [value if position == int(index) else item for position, item in enumerate(items)]
