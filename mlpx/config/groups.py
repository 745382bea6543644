"""Has Hydra compose one option from each config group, built in or the user's own."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from mlpx import conf  # type: ignore[attr-defined]
from mlpx.config.schema import GROUPS
from mlpx.config.settings import Flat, flatten
from mlpx.errors import UsageError, install_hint, listed, nearest, quoted

BUILT_IN = Path(conf.__file__).parent


@contextmanager
def hydra_restored() -> Iterator[None]:
    """Hydra keeps its state in globals. Put back those of a program that uses Hydra itself."""
    base, job = version.VersionBase.instance(), HydraConfig.instance()
    before = base.version_base, job.cfg, dict(BaseContainer._resolvers)
    try:
        yield
    finally:
        base.version_base, job.cfg, BaseContainer._resolvers = before


@dataclass(frozen=True)
class Composed:
    """What Hydra made of one choice of options."""

    node: DictConfig
    settings: Flat
    choices: dict[str, str]


class Groups:
    """Hydra takes a tenth of a second to compose, so each composition is kept."""

    def __init__(self, config_dir: Path | None, hydra_overrides: Sequence[str]) -> None:
        if config_dir and not config_dir.is_dir():
            raise UsageError(f"--config-dir must be a folder, and {config_dir} is not.")
        self._folders = [f.absolute() for f in (config_dir, Path("conf")) if f and _is_users(f)]
        self._hydra_overrides = tuple(hydra_overrides)
        self._composed: dict[tuple[str, ...], Composed] = {}
        version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("mlpx_unique", lambda: secrets.token_hex(3), replace=True)
        search_path = create_config_search_path(f"file://{BUILT_IN}")
        for folder in self._folders:
            search_path.prepend("user", f"file://{folder}", SearchPathQuery(provider="schema"))
        self.loader = ConfigLoaderImpl(search_path)

    def compose(self, picked: dict[str, str]) -> Composed:
        arguments = (f"{group}='{option}'" for group, option in sorted(picked.items()))
        return self._load(picked, "config", *arguments, *self._hydra_overrides)

    def alone(self, group: str, option: str) -> Flat:
        """What one option's own file says about its group."""
        settings = self._load({group: option}, f"{group}/{option}").settings
        return {key: value for key, value in settings.items() if key.startswith(f"{group}.")}

    def written_in(self, group: str, option: str) -> set[str]:
        """The keys in an option's own file, if that is of the global package."""
        found = self.loader.repository.load_config(f"{group}/{option}")
        tree = OmegaConf.to_container(found.config) if found else {}
        return set(flatten(cast(dict[str, Any], tree)))

    def own_file(self, group: str, name: str) -> Path | None:
        return next((f for folder in self._folders if (f := folder / group / name).is_file()), None)

    def _load(self, picked: dict[str, str], name: str, *arguments: str) -> Composed:
        if (name, *arguments) not in self._composed:
            for group, option in picked.items():
                self._check_exists(group, option)
            try:
                node = self.loader.load_configuration(name, list(arguments), RunMode.RUN)
            except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
                raise _explained(error) from None
            chosen = node.hydra.runtime.choices
            choices = {group: chosen[group] for group in GROUPS if chosen.get(group)}
            for group, option in choices.items():
                self._check_clash(group, option)
            ours = OmegaConf.masked_copy(node, [str(key) for key in node if key != "hydra"])
            settings = flatten(cast(dict[str, Any], OmegaConf.to_container(ours)))
            self._composed[name, *arguments] = Composed(node, settings, choices)
        return self._composed[name, *arguments]

    def _check_exists(self, group: str, option: str) -> None:
        if self.loader.repository.config_exists(f"{group}/{option}"):
            return
        if file := self.own_file(group, f"{option}.yml"):
            raise UsageError(f"Hydra reads only .yaml files. Rename {file} to {option}.yaml")
        options = self.loader.get_group_options(group)
        raise UsageError(
            f"there is no {group} {quoted(option)}.{nearest(option, options)}",
            f"The options: {listed(options)}",
            f"For a file, type: dataset.path={option}" if "." in option else "",
        )

    def _check_clash(self, group: str, option: str) -> None:
        file = self.own_file(group, f"{option}.yaml")
        if file and (BUILT_IN / group / file.name).exists():
            raise UsageError(
                f"{file} has the name of a built-in {group}, which would hide it.",
                f"Rename it, for example to my_{option}.yaml, and type {group}=my_{option}",
            )


def _is_users(folder: Path) -> bool:
    """In a clone of mlpx, ./conf is the built-in folder or the source of it."""
    return folder.is_dir() and not (folder / "hydra" / "launcher" / "mlpx.yaml").exists()


def _explained(error: Exception) -> UsageError:
    if isinstance(error, UnicodeError):
        return UsageError("one of your chosen YAML files is not UTF-8 text. Save it as UTF-8.")
    # Hydra's advice to add a + would only make it accept the typo.
    text = str(error).partition("Config search path")[0].partition("To append")[0]
    lines = text.strip().splitlines()
    return UsageError(*lines[:6], install_hint("slurm") if "launcher/submitit" in lines[0] else "")
