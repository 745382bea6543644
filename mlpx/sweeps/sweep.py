"""A sweep: many trials, checked together and then trained side by side."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mlpx.config.hydra.compose import Composer
from mlpx.config.hydra.rules import dask_options, launches_here
from mlpx.config.schema import Config
from mlpx.config.settings import (
    SETTINGS,
    Flat,
    anchored,
    build,
    flatten,
    from_tree,
    keys_of,
    to_flat,
    to_tree,
)
from mlpx.config.stages import Stage
from mlpx.data.load import dataset_key
from mlpx.errors import UsageError
from mlpx.host import LIBRARY, Host
from mlpx.plugins import metric_name
from mlpx.records import ENDED, DataRecord, SweepRecord, trial_settings
from mlpx.runs.files import DamagedError
from mlpx.runs.folder import RunFolder, SweepFolder, now
from mlpx.runs.user_modules import check_same_code, code_hashes
from mlpx.sweeps.cluster import Cluster, connected
from mlpx.sweeps.pool import Pool
from mlpx.sweeps.stacks import ALONE, in_batches, limits_of, on_a_cluster
from mlpx.tracking.follower import Tracking, check_trackers
from mlpx.training.cache import DataCache
from mlpx.training.checks import check_memory
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.fit import Pruner
from mlpx.training.train import build_experiment
from mlpx.training.unused_settings import unused_keys
from mlpx.training.watch import trial_label
from mlpx.version import __version__


@dataclass
class Sweep:
    """A sweep's folder and record, and what its trials share in this process."""

    folder: SweepFolder
    record: SweepRecord
    cache: DataCache = field(default_factory=DataCache)
    host: Host = LIBRARY
    stop: threading.Event = field(default_factory=threading.Event)
    refused: list[int] = field(default_factory=list)  # Trials that could not start.
    unwritable: bool = False  # Whether a trial has failed because a file could not be written.
    # For each typed key and reason, the checked trials on which it has no effect.
    unused: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    resumed: bool = False
    added: list[int] = field(default_factory=list)  # The trials that this command gave a grid.
    # Whether this may be a different machine from the one that it started on.
    allow_other_devices: bool = False
    elsewhere: bool = False  # Whether another launcher trains the trials, on other machines.
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        self.tracking = Tracking(self.folder)

    @classmethod
    def new(
        cls, path: Path, base: Config, hydra: list[str], metric: str | None, varied: list[str]
    ) -> "Sweep":
        record = SweepRecord(
            started=now(),
            directory=str(Path.cwd()),
            hydra=hydra,
            config=to_tree(base),
            parent=base.parent,
            trials=[],
            metric=metric and metric_name(metric),
            varied=varied,
            version=__version__,
        )
        return cls(SweepFolder(path), record)

    @classmethod
    def open(cls, path: Path, host: Host = LIBRARY) -> "Sweep":
        folder = SweepFolder(path)
        return cls(folder, folder.record(), host=host, resumed=True, allow_other_devices=True)

    @property
    def base(self) -> Config:
        return from_tree(self.record["config"])

    def add(self, configs: Sequence[Config], overrides: Sequence[Flat]) -> list[int]:
        """Add trials, each stored as its differences from the sweep's config."""
        base, trials = to_flat(self.base), self.record["trials"]
        for config, typed in zip(configs, overrides, strict=True):
            changes = {key: value for key, value in to_flat(config).items() if value != base[key]}
            trials.append({"overrides": typed, "changes": changes, "choices": config.choices})
        return list(range(len(trials) - len(configs), len(trials)))

    @contextmanager
    def placed(self, composer: Composer) -> Iterator[None]:
        """Connect to any Dask cluster. Its machines, or Slurm's, may have other devices."""
        options = dask_options(composer)
        self.elsewhere = options is not None or not launches_here(composer)
        self.allow_other_devices |= self.elsewhere
        with nullcontext() if options is None else connected(self.host, **options) as self.cluster:
            yield

    def config(self, number: int) -> Config:
        trial = self.record["trials"][number]
        typed = sorted({*self.record["config"]["typed"], *trial["overrides"]} & SETTINGS.keys())
        config = build(trial_settings(self.record, number), trial["choices"], typed)
        return anchored(replace(config, parent=self.record.get("parent")), self.record["directory"])

    def status(self, number: int) -> str:
        if record := self.folder.trial_record(number):
            return record["status"]
        return "damaged" if self.folder.trial(number).exists() else "missing"

    def statuses(self) -> list[str]:
        return [self.status(number) for number in range(len(self.record["trials"]))]

    def unfinished(self) -> list[int]:
        return [
            number
            for number, status in enumerate(self.statuses())
            if status not in (*ENDED, "damaged")
        ]

    def trial(self, number: int) -> Experiment:
        return self.prepare(self.config(number), self.folder.trial(number))

    def prepare(self, config: Config, folder: RunFolder | None = None) -> Experiment:
        like = self._guessed_earlier.get(_reading(config))
        if config.trainer.hosts != 1:
            raise UsageError(
                "trainer.hosts is for one run.", "For a sweep on many machines: hydra/launcher=dask"
            )
        check_trackers(config)
        experiment = build_experiment(
            config, self.cache, folder, allow_other_devices=self.allow_other_devices, like=like
        )
        if not self.elsewhere:  # A cluster's node has memory of its own.
            check_memory(experiment)
        return experiment

    @cached_property
    def _guessed_earlier(self) -> dict[str, RunFolder]:
        """The trials whose guesses new trials reuse, if another version of mlpx made them."""
        if self.record.get("version") == __version__:
            return {}
        trials = map(self.folder.trial, range(len(self.record["trials"])))
        saved = (each for each in trials if each.last.exists() and not each.damage())
        return {_reading(self.config(each.number)): each for each in saved}

    def batches(self, numbers: Sequence[int]) -> tuple[list[list[int]], int]:
        """Check the trials. Return their batches, and how many batches run at once."""
        every = range(len(self.record["trials"]))
        self.host.will_use({trial_settings(self.record, n)["trainer.device"] for n in every})
        limits = dict.fromkeys(numbers, ALONE)
        for number in numbers:
            # The experiments are not kept, as together they might not fit in memory. A damaged
            # trial is refused when its turn comes, and the rest continue.
            with suppress(DamagedError):
                limits[number] = (on_a_cluster if self.cluster else limits_of)(
                    self._checked(number)
                )
        return in_batches(limits)

    def _checked(self, number: int) -> Experiment:
        try:
            experiment = self.trial(number)
        except UsageError as error:
            raise type(error)(f"{trial_label(self.record, number)}: {error}") from None
        self._check_data(number, experiment.data.record)
        self.check_code(experiment.config)
        for key_and_reason in unused_keys(experiment, "sweep").items():
            self.unused.setdefault(key_and_reason, set()).add(number)
        return experiment

    def check_code(self, config: Config) -> None:
        """Check that all trials run the same version of each of the user's modules."""
        known = self.record.setdefault("code", {})
        check_same_code(self.folder.path, known, config, sweep=True)
        known |= code_hashes(config)

    def _check_data(self, number: int, data: DataRecord) -> None:
        """Check that all trials that were given one file see the same bytes, wherever it now is."""
        given = flatten(self.record["config"]) | self.record["trials"][number]["changes"]
        name = " ".join(str(given[key]) for key in ("dataset.name", *keys_of(Stage.PATH)))
        name += f" {given['dataset.loader']}" if given["dataset.loader"] else ""
        known = self.record.setdefault("fingerprints", {})
        if known.setdefault(name, data["fingerprint"]) != data["fingerprint"] and data["path"]:
            raise UsageError(f"{data['path']} is not the data that trial {number} was to train on.")

    def run(
        self, batches: list[list[int]], workers: int, prune: Pruner | None = None
    ) -> Iterator[Event | Refusal]:
        """Train the batches, here or on the cluster, and yield their events as they happen."""
        metrics = [self.record["metric"]] if prune and self.record["metric"] else []
        pool = Pool(
            self.folder.trial,
            self.trial,
            self.cache,
            self.stop,
            self.base.sweep.fail_fast,
            prune,
            metrics,
            self.tracking,
        )
        try:
            for event in (
                self.cluster.run(pool, batches) if self.cluster else pool.run(batches, workers)
            ):
                if isinstance(event, Refusal):
                    self.refused.append(event.folder.number)
                yield event
        finally:
            self.unwritable |= pool.unwritable


def _reading(config: Config) -> str:
    return repr((dataset_key(config.dataset), config.task.asked))
