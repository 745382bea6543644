"""From a command line to configs.

Later ones win: the schema's defaults; the groups, as Hydra composes them; what is taken from an
earlier run, for `--from` or `model.init_from`; the values that were typed.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mlpx.config.formats import holds_arrays, user_path
from mlpx.config.groups import Composed, Groups, Picked
from mlpx.config.init_from import FindRun, inherited_settings
from mlpx.config.interpolation import as_tree, escaped, is_referred_to, resolved
from mlpx.config.kinds import kind_configs, yielding_to
from mlpx.config.overrides import (
    MAX_TRIALS,
    Axis,
    SeveralValuesError,
    for_hydra,
    hydra_line,
    is_for_hydra,
    parse_axis,
)
from mlpx.config.schema import GROUPS, Config
from mlpx.config.settings import (
    DEFAULTS,
    SETTINGS,
    Flat,
    Tree,
    build,
    find_setting,
    holder_of,
    merged,
    own_code,
    to_flat,
)
from mlpx.errors import UsageError, listed
from mlpx.user_code import check_trust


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
    ) -> None:
        """If `sweep` is None, `hydra.mode` decides. `find_run` serves `model.init_from`."""
        self.base, self._find_run, self._trust_code = base, find_run, trust_code
        self.defaults: Flat = {}  # A sweep's own, which win over the files but count as not typed.
        self.in_base: set[str] = set()  # Overrides that `base` already has, and that are skipped.
        self.notes: list[str] = []  # For the user, on what the order of the files has decided.
        self.hydra_overrides = [for_hydra(a) for a in arguments if is_for_hydra(a)]
        self.groups = Groups(config_dir, config_name, self.hydra_overrides)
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
            if axis.interval and not holder_of(axis.key)  # A helper has no default to start from.
        }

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
        points = _combinations(self.axes)
        if len(points) > MAX_TRIALS:
            raise UsageError(f"a sweep can have {MAX_TRIALS:,} trials, and this grid has more.")
        return [fold for point in points for fold in self.over_folds(point)]

    def over_folds(self, overrides: Flat) -> list[Flat]:
        dataset = self.config(overrides).dataset
        if dataset.folds and dataset.fold is None:
            return [overrides | {"dataset.fold": fold} for fold in range(dataset.folds)]
        return [overrides]

    def config(self, overrides: Flat, number: int = 0) -> Config:
        """The config of a run, or of the trial with this number."""
        overrides = {key: value for key, value in overrides.items() if key not in self.in_base}
        if self.base and not overrides.keys() & GROUPS:
            files, choices, is_composed = escaped(to_flat(self.base)), self.base.choices, False
        else:
            composed, is_composed = self.composed(overrides), True
            files, choices = composed.settings | self._changed_before(overrides), composed.choices
            self._check_files(composed, overrides)
        values = _values(files, overrides)
        implied = _implied_values(files, values)
        flat = self._filled_in(files | self.defaults | implied | values, overrides, number)
        if self._find_run and flat.get("model.init_from") and not self._inherits_start(overrides):
            flat["model.init_from"] = str(self._find_run(flat["model.init_from"])[0])
        if flat.get("model.kinds"):
            chosen = self._chosen_over_kinds(files, choices) if is_composed else ()
            flat = yielding_to(flat, {*values, *implied, *chosen})
        earlier = set(self.base.typed if self.base else ())
        config = build(flat, choices, sorted(earlier | (values.keys() & SETTINGS.keys())))
        kind_configs(config)  # Checks them.
        return replace(config, inherited=tuple(earlier - values.keys() - self.in_base))

    def composed(self, overrides: Flat) -> Composed:
        """With the dataset and the model that follow from the data, if nothing chooses them."""
        picked = self._picked(overrides)
        chosen, settings = {group: option for group, option in picked.items() if option}, overrides
        if self.groups.primary or chosen.keys() & {"dataset", "experiment"}:
            so_far = self.groups.compose(picked)
            chosen, settings = so_far.choices, so_far.settings | overrides
        implied, start = _implied_options(settings, chosen), settings.get("model.init_from")
        if self.base or not (self._find_run and start) or "${" in str(start):
            return self.groups.compose(picked, implied)

        path, earlier = self._find_run(str(start))
        taken = inherited_settings(
            earlier, settings, chosen, self._stated(chosen) | overrides.keys()
        )
        code = (each for each in own_code(earlier) if each.partition("=")[0] in taken)
        check_trust(path, code, self._trust_code)
        if "model" in implied:  # Its option brings the recipe that suits its network.
            option = earlier.choices.get("model", "mlp")
            implied["model"] = option if self.groups.exists("model", option) else "mlp"
        if "dataset.name" in taken:
            implied["dataset"] = earlier.dataset.name
        composed = self.groups.compose(picked, implied)
        return replace(composed, settings=composed.settings | escaped(taken))

    def hydra_settings(self, overrides: Flat | None = None) -> DictConfig:
        """An earlier run's own groups may be gone by now, and Hydra's settings do not need them."""
        overrides = self.first if overrides is None else overrides
        return (self.groups.compose({}) if self.base else self.composed(overrides)).node

    def job_facts(self, overrides: Flat | None, number: int = 0) -> Flat:
        """What Hydra fills in for a job. With no `overrides`, for the command as a whole."""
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

    def folder(self, kind: Any) -> Path:
        from mlpx.config.jobs import output_folder

        return output_folder(self, kind)

    def inherited_code(self) -> list[str]:
        """The user's code that would run because the base run names it, and was not typed again."""
        stored = own_code(self.base) if self.base else []
        typed = {axis.key for axis in self.axes}
        kept = own_code(self.config(self.first)) if stored else []
        return [each for each in kept if each.partition("=")[0] not in typed]

    def check_helpers(self) -> None:
        """A typed key that is no setting is a typo, unless some trial's `${...}` refers to it."""
        typed = {axis.key for axis in self.axes}
        if not (helpers := [key for key in typed if key not in GROUPS and not holder_of(key)]):
            return
        texts: list[object] = [axis.values for axis in self.axes]
        for options in _combinations([axis for axis in self.axes if axis.key in GROUPS]):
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
        """As in Hydra, they come before the command line's overrides, which win."""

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
        """The options that the overrides and the base run choose from groups."""
        picked: dict[str, str | None] = dict(self.base.choices) if self.base else {}
        for group in overrides.keys() & GROUPS:
            picked[group] = None if overrides[group] is None else str(overrides[group])
        if None in picked.values():  # Hydra refuses to drop a group that has no option.
            there = self.groups.compose({g: o for g, o in picked.items() if o}).choices
            return {group: option for group, option in picked.items() if group in there}
        return picked

    def _inherits_start(self, overrides: Flat) -> bool:
        return bool(self.base) and "model.init_from" not in overrides

    def _filled_in(self, flat: Flat, overrides: Flat, number: int) -> Flat:
        """The settings alone, with `${...}` resolved. In typed free text, only a helper's is."""
        helpers = [key for key in flat if key not in SETTINGS]
        text = [key for key in overrides if key in SETTINGS and SETTINGS[key].takes_text]
        if not helpers and "${" not in str([flat[key] for key in flat if key not in text]):
            return flat
        flat = DEFAULTS | flat | {key: escaped(flat[key], helpers) for key in text}
        if "${hydra" in str(flat):
            hydra = OmegaConf.to_container(self.hydra_settings(overrides).hydra)
            flat |= {"hydra": hydra} | self.job_facts(overrides, number)
        return resolved(flat)

    def _stated(self, choices: dict[str, str]) -> set[str]:
        """The keys that the experiment and the user's primary config write down themselves."""
        names = [
            self.groups.primary,
            choices.get("experiment") and f"experiment/{choices['experiment']}",
        ]
        return {key for name in names if name for key in self.groups.written_in(name)}

    def _check_files(self, composed: Composed, overrides: Flat) -> None:
        """Refuse their typos, and see what they leave of each typed option."""
        settings, choices = composed.settings, composed.choices
        if helpers := [key for key in settings if key not in SETTINGS]:
            texts = settings, overrides, OmegaConf.to_container(composed.node.hydra)
            for key in (key for key in helpers if not is_referred_to(key, texts)):
                find_setting(key)
        if not (self.groups.primary or "experiment" in choices):
            return
        winner = (
            f"experiment={choices['experiment']}"
            if "experiment" in choices
            else "the primary config"
        )
        for group in sorted(overrides.keys() & choices.keys() - {"experiment"}):
            option = f"{group}={choices[group]}"
            own = self.groups.written_in(option.replace("=", "/"))
            own = {key: value for key, value in own.items() if key.startswith(f"{group}.")}
            lost = [key for key in own if key not in overrides and settings.get(key) != own[key]]
            if (name := f"{group}.name") in lost:
                raise UsageError(
                    f"{option} has no effect: {winner} sets {name}={settings.get(name)}.",
                    f"In its defaults list, choose an option instead: - override /{group}: OPTION",
                )
            note = f"{winner} sets {listed(lost)}, and wins over {option}"
            if lost and note not in self.notes:
                self.notes.append(note)

    def _chosen_over_kinds(self, settings: Flat, choices: dict[str, str]) -> set[str]:
        """The keys that hold for all kinds, as the optimizer or a user's file sets them."""
        chosen = self._stated(choices)
        if choices.get("optimizer", "auto") != "auto":
            chosen |= self.groups.alone("optimizer", choices["optimizer"]).keys()
        if "experiment" in choices:  # It may include others.
            alone = DEFAULTS | self.groups.alone("model", choices["model"])
            chosen |= {key for key, value in settings.items() if value != alone.get(key)}
        return chosen

    def _changed_before(self, overrides: Flat) -> Flat:
        """What the earlier run had changed, outside the groups that are now chosen anew."""
        if not self.base:
            return {}
        before = DEFAULTS | self.groups.compose(self.base.choices).settings
        kept = {
            k: v
            for k, v in to_flat(self.base).items()
            if k.partition(".")[0] not in overrides.keys() & GROUPS
        }
        return escaped({key: value for key, value in kept.items() if value != before[key]})


def parse_values(arguments: Sequence[str], allowed: Sequence[str], command: str) -> Flat:
    """The overrides of a command that may change only a few settings."""
    if hydras := next(filter(is_for_hydra, arguments), None):
        raise UsageError(f"{hydras} has no effect on {command} here.")
    axes = [parse_axis(argument, sweep=False) for argument in arguments]
    for axis in axes:
        if axis.key not in GROUPS and not holder_of(axis.key):
            find_setting(axis.key)
        if axis.key not in allowed:
            raise UsageError(
                f"{command} cannot change {axis.key}. It can change: {listed(allowed)}",
                f"For a new run with other settings: mlpx train --from RUN {axis.key}=...",
            )
    return {axis.key: axis.values[0] for axis in axes}


def _combinations(axes: Sequence[Axis]) -> list[Flat]:
    """At most one more than a sweep may have."""
    keys, product = [axis.key for axis in axes], itertools.product(*(a.values for a in axes))
    return [dict(zip(keys, p, strict=True)) for p in itertools.islice(product, MAX_TRIALS + 1)]


def _implied_options(settings: Flat, chosen: dict[str, str]) -> dict[str, str]:
    path, implied = settings.get("dataset.path"), {}
    if "dataset" not in chosen:
        has_rows = path or settings.get("dataset.loader") or settings.get("dataset.name")
        implied["dataset"] = "file" if has_rows else "mnist"
    if "model" not in chosen:
        dataset = settings.get("dataset.name", implied.get("dataset"))
        implied["model"] = _default_model(dataset, path, settings.get("dataset.target"))
    return implied


def _default_model(dataset: str | None, path: str | None, target: object) -> str:
    if dataset in ("mnist", "fashion_mnist"):
        return "mnist_mlp"
    if path:
        return "mlp" if holds_arrays(user_path(str(path))) else "tabular"
    return "tabular" if dataset == "penguins" or target else "mlp"


def _values(files: Flat, overrides: Flat) -> Flat:
    """The typed values by setting or helper. A mapping, or an entry of one, adds to the files'."""
    values: Flat = {}
    for key, value in overrides.items():
        if key not in GROUPS:
            holder = holder_of(key) or key
            value = as_tree({key[len(holder) + 1 :]: value}) if holder != key else value
            values[holder] = merged(values.get(holder, files.get(holder)), value)
    return values


def _implied_values(files: Flat, typed: Flat) -> Flat:
    """What must follow from some values if they are to mean what they say."""
    implied: Flat = {}
    if "model.folds" in typed:
        implied["model.few_folds_above"] = None
    if "optimizer.learning_rate" in typed:
        implied["model.rate_multiplier"] = 1.0
    if typed.get("trainer.max_steps"):
        implied |= {"trainer.epochs": None, "trainer.patience": None}
    elif files.get("trainer.max_steps"):
        implied |= {"trainer.max_steps": None} if typed.get("trainer.epochs") else {}
        implied |= {} if "trainer.patience" in files else {"trainer.patience": None}
    for key, split in (("dataset.order_by", "ordered"), ("dataset.group", "group")):
        if (files | typed).get(key):
            implied["dataset.split"] = split
    return implied
