"""Each of Hydra's own settings works as Hydra documents it, or is refused here by name."""

import re
from typing import cast

from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf

from mlpx.config.hydra.compose import Composer
from mlpx.config.needs import Command
from mlpx.config.paths import is_inside
from mlpx.config.settings import Tree
from mlpx.errors import UsageError

# The prefixes of the keys and groups that may be typed.
EVERYWHERE = ("mode", "searchpath", "job.name", "job.chdir", "job.config", "help", "hydra_help")
FOR_JOBS = ("callbacks", "output_subdir", "job.env_set", "job.env_copy", "job_logging", "verbose")
TAKES: dict[Command, tuple[str, ...]] = {
    "run": (*EVERYWHERE, *FOR_JOBS, "hydra_logging", "run"),
    "sweep": (*EVERYWHERE, *FOR_JOBS, "hydra_logging", "sweep", "sweeper", "launcher"),
    "search": (*EVERYWHERE, "sweep.dir", "sweeper", "launcher"),
}
NUMBERED = "${hydra.job.num}"  # Hydra's default hydra.sweep.subdir.


def _launcher(composer: Composer) -> str:
    return composer.hydra_settings().hydra.runtime.choices["hydra/launcher"]


def launches_here(composer: Composer) -> bool:
    """Return whether this process hands out the trials, and not a process for each Hydra job."""
    return _launcher(composer) in ("mlpx", "dask")


def dask_options(composer: Composer) -> Tree | None:
    if _launcher(composer) != "dask":
        return None
    launcher = composer.hydra_settings().hydra.launcher
    address, workers = launcher.address, launcher.workers
    if workers is not None and (address or type(workers) is not int or workers < 1):
        raise UsageError("hydra.launcher.workers is the number of a local cluster's processes.")
    return {"address": address and str(address), "workers": workers}


def names_subdirs(hydra: DictConfig) -> bool:
    return OmegaConf.to_container(hydra.sweep)["subdir"] != NUMBERED  # type: ignore[index,call-overload]


def logs(hydra: DictConfig) -> bool:
    """Return whether hydra/job_logging sets up a handler."""
    return bool(OmegaConf.select(hydra, "job_logging.root.handlers"))


def check_hydra(composer: Composer, command: Command) -> None:
    for override in composer.hydra_overrides:
        _check_typed(re.split("[=@]", override.lstrip("+~"))[0], command)
    if not composer.groups.is_customised:
        return
    hydra = composer.hydra_settings().hydra
    _check_mode(composer, hydra, command)
    _check_parts(composer, hydra, command)
    if hydra.job.chdir:
        raise UsageError(
            "hydra.job.chdir is not supported: paths stay relative to where you run mlpx."
        )
    if hydra.verbose and not logs(hydra):
        raise UsageError("hydra.verbose needs a log to write to.", "Add hydra/job_logging=default")
    if hydra.output_subdir is not None and not is_inside(hydra.output_subdir):
        raise UsageError("hydra.output_subdir must name a folder inside the run's, such as .hydra")
    if command == "sweep" and hydra.job.env_set and launches_here(composer):
        raise UsageError(
            "hydra.job.env_set and env_copy need a process for each trial, and these share one.",
            "Set the variables in your shell, or choose another hydra/launcher.",
        )
    of_jobs = {
        "callbacks": hydra.callbacks,
        "output_subdir": hydra.output_subdir not in (None, ".hydra"),  # Hydra's own default.
        "job.env_set": hydra.job.env_set,
        "job_logging": logs(hydra),
        "sweep.subdir": names_subdirs(hydra),
    }
    for key in filter(of_jobs.get, of_jobs) if command == "search" else ():
        raise UsageError(
            f"hydra.{key} has no effect on a search, whose trials are not Hydra's jobs."
        )


def _check_typed(key: str, command: Command) -> None:
    def taken_by(each: Command) -> bool:
        return f"{key[len('hydra.') :].replace('/', '.')}.".startswith(
            tuple(f"{k}." for k in TAKES[each])
        )

    if taken_by(command):
        return
    if command == "run" and taken_by("sweep"):
        raise UsageError(f"{key} is for sweeps.", "Add -m. A run's folder is set by hydra.run.dir")
    if taken_by("run") or taken_by("sweep"):
        raise UsageError(
            f"{key} has no effect on a {command}.",
            "Its folder is set by hydra.sweep.dir" * ("run" in key),
        )
    raise UsageError(f"{key} cannot be set in mlpx.", "docs/configuration.md lists what can.")


def _check_mode(composer: Composer, hydra: DictConfig, command: Command) -> None:
    if command == "run" and hydra.mode == RunMode.MULTIRUN:
        raise UsageError(
            "hydra.mode=MULTIRUN asks for a sweep, and this starts one run.",
            "Add hydra.mode=RUN. In Python, a sweep is mlpx.sweep(...)",
        )
    typed = any(each.lstrip("+").startswith("hydra.mode=") for each in composer.hydra_overrides)
    if command != "run" and typed and hydra.mode == RunMode.RUN:
        raise UsageError(f"hydra.mode=RUN asks for one run, and this is a {command}.")


def _check_parts(composer: Composer, hydra: DictConfig, command: Command) -> None:
    """Refuse changes to the parts of Hydra whose work mlpx does itself."""
    choices = hydra.runtime.choices
    if command != "run" and choices["hydra/sweeper"] != "basic":
        raise UsageError("mlpx takes no other hydra/sweeper.", "For a search, use: mlpx tune")
    if command != "run" and hydra.sweeper.max_batch_size is not None:
        raise UsageError(
            "hydra.sweeper.max_batch_size is not supported.",
            "sweep.workers sets how many trials train at a time.",
        )
    unused = ["help", "hydra_help"]
    if choices["hydra/hydra_logging"] not in ("none", "disabled") and launches_here(composer):
        unused.append("hydra_logging")
    for part in unused:
        usual = composer.groups.loader.repository.load_config(f"hydra/{part}/default")
        given = cast(Tree, OmegaConf.to_container(hydra[part])).items()
        stated = {key: value for key, value in given if value != MISSING}
        if usual and stated != OmegaConf.to_container(usual.config):
            raise UsageError(f"hydra.{part} has no effect: mlpx prints its own help and progress.")
