"""A run or a trial as one of Hydra's jobs: its folder, its callbacks and its `.hydra` files."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.interpolation import escaped
from mlpx.config.hydra.rules import check_hydra, logs, names_subdirs
from mlpx.config.needs import Command
from mlpx.config.paths import is_inside, user_path
from mlpx.config.schema import GROUPS, Config
from mlpx.config.settings import Flat, holder_of, to_flat
from mlpx.errors import RunError, UsageError
from mlpx.plugins import running

Record = TypeVar("Record", bound=Mapping[str, Any] | None)  # A run's result.json.
LONGEST_NAME = 255  # The longest folder name, in bytes.


def output_folder(composer: Composer, command: Command, resume: bool = False) -> Path:
    """Return the command's output folder, after refusing Hydra's unsupported settings."""
    check_hydra(composer, command)
    section, node = "run" if command == "run" else "sweep", composer.hydra_settings()
    template = str(OmegaConf.to_container(node.hydra[section])["dir"] or "")  # type: ignore[index,call-overload]
    if not template:
        raise UsageError(f"hydra.{section}.dir is empty. For the current folder, type a dot.")
    if resume and "${mlpx_unique:" in template:
        raise UsageError("--resume needs a folder to look in.", f"Add hydra.{section}.dir=FOLDER")
    if template.count("${") > template.count("${now:") + template.count("${mlpx_unique:"):
        node = command_node(composer)
    return user_path(_folder_name(node, f"hydra.{section}.dir"))


def trial_folders(
    composer: Composer, points: Sequence[Flat], configs: Sequence[Config], before: Sequence[str]
) -> list[str]:
    """Return the folders of the trials `before` and of these new ones, or [] if all are numbers."""
    numbers = range(len(before), len(before) + len(points))
    if names_subdirs(composer.hydra_settings().hydra):
        nodes = (_node(composer, *each) for each in zip(configs, points, numbers, strict=True))
        names = [*before, *(Path(_folder_name(n, "hydra.sweep.subdir")).as_posix() for n in nodes)]
    elif (names := [*before, *map(str, numbers)]) == list(map(str, range(len(names)))):
        return []
    for name, count in Counter(map(str.casefold, names)).items():
        if not is_inside(name):
            raise UsageError(
                f"hydra.sweep.subdir must lie inside the sweep's folder, unlike {name}.",
                "To leave a path out of it: hydra.job.config.override_dirname.exclude_keys=[KEY]",
            )
        if count > 1:
            raise UsageError(
                f"hydra.sweep.subdir gives {count} trials the same folder, {name}.",
                "Add ${hydra.job.num} to it.",
            )
    return names


def command_node(composer: Composer) -> DictConfig:
    """Return Hydra's own config together with the first trial's settings, which it may refer to."""
    return _node(composer, composer.config(composer.first), None, 0)


def _node(composer: Composer, config: Config, overrides: Flat | None, number: int) -> DictConfig:
    node = composer.hydra_settings(overrides).copy()
    OmegaConf.set_struct(node, False)
    OmegaConf.set_readonly(node.hydra, False)
    typed = (composer.first if overrides is None else overrides).items()
    values = {key: value for key, value in typed if key not in GROUPS and not holder_of(key)}
    values |= escaped(to_flat(config)) | composer.job_facts(overrides, number)
    for key, value in values.items():
        OmegaConf.update(node, key, value, merge=False)
    node.hydra.runtime.choices.update(config.choices)
    node.hydra.mode = RunMode.MULTIRUN if composer.sweep else RunMode.RUN
    return node


def _folder_name(node: DictConfig, key: str) -> str:
    HydraConfig.instance().set_config(node)  # For ${hydra:...}.
    try:
        name = str(OmegaConf.select(node, key, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise UsageError(f"{key}: {str(error).splitlines()[0]}") from None
    if any(len(part.encode()) > LONGEST_NAME for part in Path(name).parts):
        raise UsageError(f"{key} gives a name of over {LONGEST_NAME} bytes: {name}")
    return name


@dataclass(frozen=True)
class Job:
    """One run as a Hydra job. It is pickled for another launcher's process."""

    node: DictConfig
    context: HydraContext

    def run(self, train: Callable[[], Record]) -> Record:
        return self.run_and_report(train, lambda _: None)

    def run_and_report(
        self, train: Callable[[], Record], report: Callable[[JobReturn], None]
    ) -> Record:
        """Run the job. Callbacks get the run's record as its return value, or else its error."""
        records: list[Record] = []
        errors: list[Exception] = []

        def task(_: DictConfig) -> Record:
            try:
                records.append(record := train())
            except Exception as error:
                errors.append(error)
                raise
            _check_finished(record)
            return record

        setup_globals()
        hydra = self.node.hydra
        sweeping = hydra.mode == RunMode.MULTIRUN
        folder = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
        subdir = "hydra.sweep.subdir" if sweeping else None
        report(run_job(task, self.node, folder, subdir, self.context, logs(hydra)))
        if errors:
            raise errors[0]
        return records[0]


def _check_finished(record: Mapping[str, Any] | None) -> None:
    if record and record["status"] != "finished":
        raise RunError(record["error"] or record["status"])


class Jobs:
    """The jobs of one command, which writes into `folder`."""

    def __init__(self, composer: Composer, folder: Path) -> None:
        self._composer, self._folder = composer, folder
        hydra = composer.hydra_settings().hydra
        # These settings apply while one job runs, so no other job may run at the same time.
        self.one_at_a_time = bool(hydra.callbacks or hydra.job.env_set or logs(hydra))
        self.are_needed = self.one_at_a_time or hydra.output_subdir is not None
        if self.are_needed:
            self._node = self._placed(command_node(composer))
            self._context = HydraContext(composer.groups.loader, _callbacks(self._node))
            self._about = {"config": self._node, "config_name": self._node.hydra.job.config_name}

    def run(self, train: Callable[[], Record]) -> Record:
        """Run the command's single job."""
        if not self.are_needed:
            return train()
        callbacks = self._context.callbacks
        callbacks.on_run_start(**self._about)
        return Job(self._node, self._context).run_and_report(
            train, lambda outcome: callbacks.on_run_end(**self._about, job_return=outcome)
        )

    @contextmanager
    def multirun(self) -> Iterator[None]:
        if not self.are_needed:
            yield
            return
        self._context.callbacks.on_multirun_start(**self._about)
        yield
        self._context.callbacks.on_multirun_end(**self._about)

    def trial(self, config: Config, overrides: Flat, number: int, folder: Path) -> Job:
        node = self._placed(_node(self._composer, config, overrides, number))
        node.hydra.sweep.subdir = escaped(folder.relative_to(self._folder).as_posix())
        return Job(node, self._context)

    def _placed(self, node: DictConfig) -> DictConfig:
        """Fix the output folder, whose name may be random and must not be drawn again."""
        command = "sweep" if node.hydra.mode == RunMode.MULTIRUN else "run"
        node.hydra[command].dir = escaped(str(self._folder.absolute()))
        return node


def _callbacks(node: DictConfig) -> Callbacks:
    HydraConfig.instance().set_config(node)
    with running("hydra.callbacks", ",".join(node.hydra.callbacks)):
        try:
            return Callbacks(node)
        except (HydraException, OmegaConfBaseException) as error:
            raise UsageError(
                f"hydra.callbacks: {str(error).splitlines()[0]}", str(error.__cause__ or "")
            ) from None
