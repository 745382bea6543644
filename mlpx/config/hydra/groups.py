"""Has Hydra compose one option from each config group, built in or the user's own."""

import pickle
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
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

from mlpx.config.hydra.overrides import parse_axis
from mlpx.config.layers import Layer, Layered
from mlpx.config.paths import BUILT_IN
from mlpx.config.schema import GROUPS
from mlpx.config.settings import Tree, flatten
from mlpx.console import for_shell
from mlpx.errors import UsageError, install_hint, listed, nearest, quoted

_BUILT_IN_NODES: dict[tuple[str | None, ...], bytes] = {}

Picked = Mapping[str, str | None]  # An option for each group, or None to drop the group.
# Is called with hydra.searchpath before it is used, and may refuse it.
Vet = Callable[[list[str]], None]


@contextmanager
def hydra_restored() -> Iterator[None]:
    """Restore Hydra's global state afterwards, for a program that uses Hydra itself."""
    base, job = version.VersionBase.instance(), HydraConfig.instance()
    before = base.version_base, job.cfg, dict(BaseContainer._resolvers)
    try:
        yield
    finally:
        base.version_base, job.cfg, BaseContainer._resolvers = before


@dataclass(frozen=True)
class Composed(Layered):
    """Hydra's composition of one choice of options."""

    node: DictConfig


class RecordingLoader(ConfigLoaderImpl):
    """Hydra's loader, which also records each file that it merges."""

    layers: list[Layer]

    def compose(self, name: str | None, overrides: Sequence[str]) -> tuple[DictConfig, list[Layer]]:
        self.layers = []
        return self.load_configuration(name, list(overrides), RunMode.RUN), self.layers[:]

    def _parse_overrides_and_create_caching_repo(self, *arguments: Any, **named: Any) -> Any:
        overrides, repository = super()._parse_overrides_and_create_caching_repo(
            *arguments, **named
        )
        for source in repository.get_sources():
            if source.scheme() == "file" and source.provider != "main":
                source.load_config = partial(_with_package, source.load_config, source.path)  # type: ignore[method-assign]
        return overrides, repository

    def _load_single_config(self, default: Any, repo: Any) -> Any:
        loaded, name = super()._load_single_config(default, repo), default.config_path
        if not name.startswith("hydra/") and hasattr(self, "layers"):
            tree = cast(Tree, OmegaConf.to_container(loaded.config))
            file = Path(loaded.path.removeprefix("file://"), f"{name.removesuffix('.yaml')}.yaml")
            user_file = file if loaded.provider in ("user", "searchpath") else None
            self.layers.append(Layer(name, flatten(tree), user_file))
        return loaded


def _with_package(load: Callable[[str], Any], folder: str, config_path: str) -> Any:
    """Find `# @package` below other comments, such as an editor's. Hydra stops at the first."""
    loaded = load(config_path)
    text = Path(folder, f"{config_path.removesuffix('.yaml')}.yaml").read_text("utf-8-sig")
    if found := re.match(r"(?:\s*#.*\n)*?\s*#\s*@package +(\S+)", text):
        loaded.header["package"] = found[1]
    return loaded


class Groups:
    """Composes config groups, and caches each result, as Hydra takes a tenth of a second."""

    def __init__(
        self,
        config_dir: Path | None,
        primary: str | None,
        hydra_overrides: Sequence[str],
        vet: Vet | None = None,
    ) -> None:
        """`primary` names the user's primary config, as `--config-name` does."""
        if config_dir and not config_dir.is_dir():
            raise UsageError(f"the config folder must be a folder, and {config_dir} is not.")
        given = [f.absolute() for f in (config_dir, Path("conf")) if f and f.is_dir()]
        self._folders = [folder for folder in given if not _belongs_to_clone(folder)]
        # A clone's own options yield to the installed ones. Those that a user adds there count.
        self._clone_folders = [
            f for f in given if _belongs_to_clone(f) and not f.samefile(BUILT_IN)
        ]
        self.config_dir, self.hydra_overrides = config_dir, tuple(hydra_overrides)
        self.primary = self._find_primary(primary.removesuffix(".yaml")) if primary else None
        self._composed: dict[tuple[str | None, ...], Composed] = {}

        version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("mlpx_unique", lambda: secrets.token_hex(3), replace=True)
        search_path = create_config_search_path(f"file://{BUILT_IN}")
        # The user's primary config may be called config.yaml, and must then hide ours.
        before = SearchPathQuery(provider="main" if self.primary else "schema")
        for folder in self._folders:
            search_path.prepend("user", f"file://{folder}", before)
        for folder in self._clone_folders:
            search_path.prepend("clone", f"file://{folder}", SearchPathQuery(provider="schema"))
        self.loader = RecordingLoader(search_path)
        if further := self._search_path():
            if vet:
                vet(further)
            for path in further:
                search_path.prepend("searchpath", path, SearchPathQuery(provider="schema"))
            self.loader = RecordingLoader(search_path)

    @property
    def is_customised(self) -> bool:
        """Whether Hydra's own settings may differ from mlpx's in more than the output's folder."""
        folders = "hydra.run.dir=", "hydra.sweep.dir="
        has_files = bool(self._folders or self._clone_folders)
        return has_files or not all(o.startswith(folders) for o in self.hydra_overrides)

    def compose(self, picked: Picked, implied: Mapping[str, str] | None = None) -> Composed:
        """Compose the options. Those `implied` by the data yield to a primary config."""
        implied = implied or {}
        if not self.primary:
            picked = {**picked, **implied}
            return self._load(picked, "config", *_arguments(picked), *self.hydra_overrides)
        composed = self._with_primary(picked)
        for group, option in reversed(list(implied.items())):
            below = self._load({group: option}, None, *_arguments({group: option}, [group]))
            composed = replace(
                composed,
                settings=below.settings | composed.settings,
                choices=composed.choices | {group: option},
                layers=below.layers + composed.layers,
            )
        return composed

    def exists(self, group: str, option: str) -> bool:
        return self.loader.repository.config_exists(f"{group}/{option}")

    def user_file(self, group: str, name: str) -> Path | None:
        return next((f for folder in self._folders if (f := folder / group / name).is_file()), None)

    def _find_primary(self, name: str) -> str | None:
        if self.user_file("", f"{name}.yaml"):
            return name
        if name == "config":
            return None
        folders = listed(self._folders) or "./conf"
        found = sorted(file.stem for folder in self._folders for file in folder.glob("*.yaml"))
        raise UsageError(
            f"there is no {name}.yaml in {folders}.{nearest(name, found)}",
            "For a file in another folder, add: --config-path FOLDER",
        )

    def _search_path(self) -> list[str]:
        """Read hydra.searchpath now, since `exists` needs it before any composition."""
        with _explaining():
            found = self.loader.repository.load_config(self.primary) if self.primary else None
            paths = OmegaConf.select(found.config, "hydra.searchpath") if found else None
        for override in self.hydra_overrides:
            if override.startswith("hydra.searchpath="):
                paths = parse_axis(override, sweep=False).values[0]
        with _explaining():
            return [str(path) for path in paths] if isinstance(paths, Iterable) else []

    def _with_primary(self, picked: Picked) -> Composed:
        """Compose with a primary config. A group that it lacks is added, as by `+group=option`."""
        assert self.primary
        added: set[str] = set()
        while True:
            arguments = "hydra/env=mlpx", *_arguments(picked, added), *self.hydra_overrides
            try:
                return self._load(picked, self.primary, *arguments)
            except UsageError as error:
                lacking = re.match(r"Could not override '(\w+)'", str(error))
                if not lacking or lacking[1] not in picked.keys() - added:
                    raise
                added.add(lacking[1])

    def _load(self, picked: Picked, name: str | None, *arguments: str) -> Composed:
        if (name, *arguments) not in self._composed:
            for group, option in picked.items():
                if option:
                    self._check_exists(group, option)
            with _explaining():
                node, layers = self._node(name, arguments)
            chosen = node.hydra.runtime.choices
            choices = {group: chosen[group] for group in GROUPS if chosen.get(group)}
            for group, option in choices.items():
                self._check_clash(group, option)
            ours = OmegaConf.masked_copy(node, [str(key) for key in node if key != "hydra"])
            settings = flatten(cast(Tree, OmegaConf.to_container(ours)))
            self._composed[name, *arguments] = Composed(
                settings, choices, tuple(layers), self.primary, node
            )
        return self._composed[name, *arguments]

    def _node(self, name: str | None, arguments: tuple[str, ...]) -> tuple[DictConfig, list[Layer]]:
        """Compose, and cache mlpx's own files for the process, since they never change."""
        if self.is_customised:
            return self.loader.compose(name, arguments)
        options = [each for each in arguments if each not in self.hydra_overrides]
        if (key := (name, *options)) not in _BUILT_IN_NODES:
            _BUILT_IN_NODES[key] = pickle.dumps(self.loader.compose(name, options))
        node, layers = pickle.loads(_BUILT_IN_NODES[key])  # Far quicker than a deep copy.
        node.hydra.runtime.cwd = str(Path.cwd())
        for folder in (parse_axis(each, sweep=False) for each in self.hydra_overrides):
            OmegaConf.update(node, folder.key, folder.values[0])
            node.hydra.overrides.hydra.append(folder.line)
        return node, layers

    def _check_exists(self, group: str, option: str) -> None:
        if self.exists(group, option):
            return
        if file := self.user_file(group, f"{option}.yml"):
            raise UsageError(f"Hydra reads only .yaml files. Rename {file} to {option}.yaml")
        options = self.loader.get_group_options(group)
        raise UsageError(
            f"there is no {group} {quoted(option)}.{nearest(option, options)}",
            f"The options: {listed(options)}",
            "For a file, type: " + for_shell(f"dataset.path={option}") if "." in option else "",
        )

    def _check_clash(self, group: str, option: str) -> None:
        file = self.user_file(group, f"{option}.yaml")
        if file and (BUILT_IN / group / file.name).exists():
            raise UsageError(
                f"{file} has the name of a built-in {group}, which would hide it.",
                f"Rename it, for example to my_{option}.yaml, and type {group}=my_{option}",
            )


def _arguments(picked: Picked, added: Collection[str] = ()) -> list[str]:
    return [
        f"{'+' * (group in added)}{group}='{option}'" if option else f"~{group}"
        for group, option in sorted(picked.items())
    ]


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise _explained(error) from None


def _belongs_to_clone(folder: Path) -> bool:
    """Return whether a folder is the conf of a clone of mlpx, which has the built-in options."""
    return (folder / "hydra" / "launcher" / "mlpx.yaml").exists()


def _explained(error: Exception) -> UsageError:
    if isinstance(error, UnicodeError):
        return UsageError("one of your chosen YAML files is not UTF-8 text. Save it as UTF-8.")
    # Hydra's advice to add a + would only make it accept the typo.
    text = (
        str(error if str(error) else error.__cause__)
        .partition("Config search path")[0]
        .partition("To append")[0]
    )
    if swept := re.match(r"(?:Sweep parameters|Ambiguous value for argument) '(.*?)=(.*)'", text):
        return UsageError(  # Hydra would ask for --multirun, which does not help.
            f"Hydra's own settings cannot be swept, and {swept[1]} has several values.",
            f"If {swept[2]} is one value, quote it: \"{swept[1]}='{swept[2]}'\"",
        )
    lines = text.strip().splitlines()
    return UsageError(*lines[:6], install_hint("slurm") if "launcher/submitit" in lines[0] else "")
