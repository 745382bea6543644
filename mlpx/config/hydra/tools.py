"""The parts of Hydra that mlpx hands work to: launchers and `--info`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hydra_plugins.mlpx_launcher import MlpxLauncher
from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.interpolation import escaped
from mlpx.config.hydra.jobs import command_node
from mlpx.config.hydra.overrides import for_grammar, for_hydra
from mlpx.config.hydra.rules import launches_here
from mlpx.config.schema import GROUPS
from mlpx.config.settings import Tree

BARE_JOB = ["hydra/env=mlpx", "hydra.output_subdir=null"]


def launch(
    composer: Composer,
    sweep: Path,
    subdirs: Mapping[int, str],
    here: Callable[[], None],
    away: Callable[[int], None],
) -> None:
    """Launch trials. mlpx's launcher calls `here` once, and any other calls `away` for each."""
    Plugins.instance().register(MlpxLauncher)  # Hydra's own scan misses editable installs.
    node = command_node(composer)
    node.hydra.sweep.dir = escaped(str(sweep.absolute()))
    # A job's settings are in the sweep's folder, so the launcher composes only its number.
    node.hydra.job.config_name, node.hydra.overrides.hydra = None, BARE_JOB
    HydraConfig.instance().set_config(node)
    context = HydraContext(config_loader=composer.groups.loader, callbacks=Callbacks())
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=partial(_job, away), config=node
    )
    # isinstance would fail, because Hydra's scan imports a plugin's module again.
    if launches_here(composer):
        cast(MlpxLauncher, launcher).train_batch = here
    folder = for_hydra(f"hydra.sweep.dir={escaped(str(sweep.absolute()))}")
    overrides = [
        [f"+trial={number}", folder, for_hydra(f"hydra.sweep.subdir={escaped(subdir)}")]
        for number, subdir in subdirs.items()
    ]
    for job in launcher.launch(overrides, initial_job_idx=0):
        _ = job.return_value  # This raises what the job raised.


def _job(train: Callable[[int], None], config: DictConfig) -> None:
    train(config.trial)


def hydra_tree(composer: Composer, *, resolve: bool) -> Tree:
    """Return what `--cfg hydra` prints."""
    node = command_node(composer)
    HydraConfig.instance().set_config(node)
    keys = [str(key) for key in node.hydra if key not in ("help", "hydra_help")]
    tree = {key: _plain(node.hydra, key, resolve) for key in keys}
    return {"hydra": tree}


def _plain(node: DictConfig, key: str, resolve: bool) -> Any:
    """Convert a node to plain values. What only a running job knows stays unresolved."""
    raw = cast(Tree, OmegaConf.to_container(node, enum_to_str=True))[key]
    if not resolve or "${" not in str(raw):
        return raw
    if isinstance(raw, dict):
        return {name: _plain(node[key], name, resolve) for name in raw}
    with suppress(OmegaConfBaseException):
        value = node[key]
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    return raw


def show_info(composer: Composer, topic: str) -> None:
    """Print Hydra's `--info` for the first trial."""
    groups, first = composer.groups, composer.first
    overrides = list(composer.composed(first).node.hydra.overrides.hydra)
    overrides += composer.composed(first).node.hydra.overrides.task
    overrides += [f"++{key}={for_grammar(first[key])}" for key in first if key not in GROUPS]
    Hydra("mlpx", groups.loader).show_info(topic, groups.primary or "config", overrides)
