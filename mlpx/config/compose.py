"""From a command line to configs. Hydra composes the groups; values are laid over them here.

Hydra takes a tenth of a second to compose, so a sweep composes once for each choice of groups.
"""

import itertools
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlpx import conf  # type: ignore[attr-defined]
from mlpx.config.formats import holds_arrays
from mlpx.config.overrides import Axis, for_hydra, is_for_hydra, parse_axis
from mlpx.config.schema import GROUPS, Config
from mlpx.config.settings import SETTINGS, Flat, build, flatten, nest, to_flat
from mlpx.errors import UsageError, install_hint, listed, nearest, quoted

BUILT_IN = Path(conf.__file__).parent
DEFAULTS = to_flat(Config())
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Composed:
    node: DictConfig
    settings: Flat
    choices: dict[str, str]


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
        if config_dir and not config_dir.is_dir():
            raise UsageError(f"--config-dir must be a folder, and {config_dir} is not.")
        self.folders = [f.absolute() for f in (config_dir, Path("conf")) if f and _is_users(f)]
        self.loader = _loader(self.folders)
        self.base = base
        self.hydra_overrides = [for_hydra(a) for a in arguments if is_for_hydra(a)]
        ours = (a for a in arguments if not is_for_hydra(a))
        axes = (parse_axis(argument, sweep=sweep, loader=self.loader) for argument in ours)
        self.axes = list({axis.key: axis for axis in axes}.values())
        self._composed: dict[tuple[tuple[str, str], ...], Composed] = {}

    @property
    def first(self) -> Flat:
        """The overrides of a single run, or of a sweep's first trial."""
        return {axis.key: axis.values[0] for axis in self.axes if axis.values}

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
        values = {key: value for key, value in overrides.items() if key not in GROUPS}
        values |= _implied_split(values)
        if self.base and not any(key in GROUPS for key in overrides):
            return build(to_flat(self.base) | values, self.base.choices)
        composed = self._compose_for(overrides)
        settings = self._over_base(composed, overrides) if self.base else composed.settings
        return build(_resolved(settings, values), composed.choices)

    def composed(self) -> Composed:
        """An earlier run's own groups may be gone by now, and Hydra's settings do not need them."""
        return self._compose({}) if self.base else self._compose_for(self.first)

    def hydra_node(self) -> DictConfig:
        """Hydra's own config, beside the first trial's settings, which it may refer to."""
        node = self.composed().node.copy()
        OmegaConf.set_struct(node, False)
        node.merge_with(nest(_escaped(to_flat(self.config(self.first)))))
        return node

    def folder(self, kind: str) -> Path:
        """Where the `run` or the `sweep` goes."""
        node = self.composed().node
        template = OmegaConf.to_container(node.hydra[kind])["dir"]  # type: ignore[index,call-overload]
        if "${" in str(template) and not str(template).endswith("${mlpx_unique:}"):
            node = self.hydra_node()
        try:
            return Path(str(node.hydra[kind].dir)).expanduser()
        except OmegaConfBaseException as error:
            raise UsageError(f"hydra.{kind}.dir: {str(error).splitlines()[0]}") from None

    def _compose_for(self, overrides: Flat) -> Composed:
        picked = {key: str(value) for key, value in overrides.items() if key in GROUPS and value}
        if self.base:
            picked = self.base.choices | picked
        if not picked.keys() & {"dataset", "experiment"}:
            path = overrides.get("dataset.path")
            picked["dataset"] = "file" if path else "mnist"
            picked.setdefault("model", _default_model(picked["dataset"], path))
        composed = self._compose(picked)
        if "model" in composed.choices:
            return composed
        settings = composed.settings | overrides
        model = _default_model(settings.get("dataset.name"), settings.get("dataset.path"))
        return self._compose(picked | {"model": model})

    def _over_base(self, composed: Composed, overrides: Flat) -> Flat:
        """The newly chosen groups, with what the earlier run had changed outside them."""
        assert self.base
        before = DEFAULTS | self._compose(self.base.choices).settings
        return composed.settings | _escaped(
            {
                key: value
                for key, value in to_flat(self.base).items()
                if value != before[key] and key.partition(".")[0] not in overrides
            }
        )

    def _compose(self, picked: dict[str, str]) -> Composed:
        key = tuple(sorted(picked.items()))
        if key not in self._composed:
            for group, option in key:
                self._check_option(group, option)
            arguments = [f"{group}='{option}'" for group, option in key] + self.hydra_overrides
            try:
                node = self.loader.load_configuration("config", arguments, RunMode.RUN)
            except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
                lines = str(error).partition("Config search path")[0].strip().splitlines()
                needs_extra = "hydra/launcher/submitit" in lines[0]
                raise UsageError(*lines[:6], install_hint("slurm") * needs_extra) from None
            ours = OmegaConf.masked_copy(node, [str(name) for name in node if name != "hydra"])
            chosen = node.hydra.runtime.choices
            choices = {group: chosen[group] for group in GROUPS if chosen.get(group)}
            for group, option in choices.items():
                self._check_clash(group, option)
            settings = flatten(cast(dict[str, Any], OmegaConf.to_container(ours)))
            self._composed[key] = Composed(node, settings, choices)
        return self._composed[key]

    def _own_files(self, group: str, name: str) -> list[Path]:
        return [file for folder in self.folders if (file := folder / group / name).is_file()]

    def _check_option(self, group: str, option: str) -> None:
        if self.loader.repository.config_exists(f"{group}/{option}"):
            return
        for file in self._own_files(group, f"{option}.yml"):
            raise UsageError(f"Hydra reads only .yaml files. Rename {file} to {option}.yaml")
        options = self.loader.get_group_options(group)
        raise UsageError(
            f"there is no {group} {quoted(option)}.{nearest(option, options)}",
            f"The options: {listed(options)}",
            f"For a file, type: dataset.path={option}" * (group == "dataset" and "." in option),
        )

    def _check_clash(self, group: str, option: str) -> None:
        if (BUILT_IN / group / f"{option}.yaml").exists():
            for file in self._own_files(group, f"{option}.yaml"):
                raise UsageError(
                    f"{file} has the name of a built-in {group}, which would hide it.",
                    f"Rename it, for example to my_{option}.yaml, and type {group}=my_{option}",
                )


def parse_values(arguments: Iterable[str], allowed: Sequence[str], command: str) -> Flat:
    """The overrides of a command that may change only a few settings."""
    axes: list[Axis] = [parse_axis(argument, sweep=False) for argument in arguments]
    for axis in axes:
        if axis.key not in allowed:
            raise UsageError(
                f"{command} cannot change {axis.key}. It can change: {listed(allowed)}",
                f"For a new run with other settings: mlpx train --from RUN {axis.key}=...",
            )
    return {axis.key: axis.values[0] for axis in axes}


def _is_users(folder: Path) -> bool:
    """In a clone of mlpx, ./conf is the built-in folder or the source of it."""
    return folder.is_dir() and not (folder / "hydra" / "launcher" / "mlpx.yaml").exists()


def _loader(folders: Iterable[Path]) -> ConfigLoaderImpl:
    version.setbase("1.3")
    setup_globals()
    OmegaConf.register_new_resolver("mlpx_unique", lambda: secrets.token_hex(3), replace=True)
    search_path = create_config_search_path(f"file://{BUILT_IN}")
    for folder in folders:
        search_path.prepend("user", f"file://{folder}", SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


def _default_model(dataset: str | None, path: str | None) -> str:
    if dataset in ("mnist", "fashion_mnist"):
        return "mnist_mlp"
    if path:
        return "mlp" if holds_arrays(Path(path).expanduser()) else "tabular"
    return "tabular" if dataset == "penguins" else "mlp"


def _implied_split(values: Flat) -> Flat:
    implied = {"dataset.group": "group", "dataset.order_by": "ordered"}
    splits = [split for key, split in implied.items() if values.get(key)]
    return {"dataset.split": splits[0]} if splits and "dataset.split" not in values else {}


def _escaped(settings: Flat) -> Flat:
    def escape(value: Any) -> Any:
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
