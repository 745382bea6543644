"""The parts of Hydra that mlpx hands work to: launchers, shell completion and `--info`."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from hydra_plugins.mlpx_launcher import MlpxLauncher
from mlpx.config.compose import DEFAULTS, Composer
from mlpx.config.overrides import for_hydra
from mlpx.config.schema import GROUPS
from mlpx.config.settings import nest
from mlpx.errors import UsageError

# Trains a sweep's trials, given the sweep's folder and their numbers.
Work = Callable[[Path, Sequence[int]], None]


def launches_here(composer: Composer) -> bool:
    return composer.hydra_settings().hydra.runtime.choices["hydra/launcher"] == "mlpx"


def launch(composer: Composer, sweep: Path, trials: Sequence[int], here: Work, away: Work) -> None:
    """Run trials through the chosen launcher: all `here` with mlpx's own, else each `away`."""
    Plugins.instance().register(MlpxLauncher)  # Hydra's own scan misses editable installs.
    node = composer.hydra_node()
    node.hydra.sweep.dir = str(sweep.absolute())
    HydraConfig.instance().set_config(node)
    context = HydraContext(config_loader=composer.groups.loader, callbacks=Callbacks(node))
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=partial(_job, away), config=node
    )
    if launches_here(composer):  # Not isinstance: Hydra's scan runs a plugin's module anew.
        cast(MlpxLauncher, launcher).work = here
    folder = for_hydra(f"hydra.sweep.dir={sweep.absolute()}")
    jobs: Sequence[JobReturn] = launcher.launch(
        [[folder, f"hydra.sweep.subdir={number}"] for number in trials], initial_job_idx=0
    )
    for job in jobs:
        _ = job.return_value  # Raises what the job raised.


def _job(work: Work, _: DictConfig) -> None:
    """A job's settings are in the sweep's folder, so it needs only to know where it is."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    work(folder.parent, [int(folder.name)])


def hydra_yaml(composer: Composer) -> str:
    return OmegaConf.to_yaml(OmegaConf.masked_copy(composer.hydra_node(), "hydra"))


def show_info(composer: Composer, topic: str) -> None:
    groups = [f"{key}={value}" for key, value in composer.first.items() if key in GROUPS]
    Hydra("mlpx", composer.groups.loader).show_info(
        topic, "config", groups + composer.hydra_overrides
    )


def complete(arguments: Sequence[str]) -> None:
    """Install, remove or answer shell completion."""
    # Hydra expects overrides straight after the program's name.
    line = os.environ.get("COMP_LINE", "")
    os.environ["COMP_LINE"] = re.sub(r"^(\s*\S+)\s+[a-z]+ ", r"\1 ", line)
    node = {"defaults": ["_self_", "config"], **nest(DEFAULTS)}
    ConfigStore.instance().store("mlpx_completion", node)
    try:
        Hydra("mlpx", Composer([]).groups.loader).shell_completion(
            "mlpx_completion", list(arguments)
        )
    except ValueError as error:
        raise UsageError(str(error), 'For bash: eval "$(mlpx -sc install=bash)"') from None
