"""A sweep: many trials, checked together and then trained side by side."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from mlpx.config.schema import GROUPS, PATH_KEYS, Config
from mlpx.config.settings import Flat, build, flatten, from_tree, to_flat, to_tree
from mlpx.data.prepare import prepared_key
from mlpx.errors import MlpxError, UsageError
from mlpx.report.events import Event
from mlpx.runs.folder import ENDED, Record, SweepFolder, now
from mlpx.workflow.datasets import Datasets
from mlpx.workflow.earlier import anchored
from mlpx.workflow.runtime import cores, loading_jax

if TYPE_CHECKING:
    from mlpx.workflow.tracker import Tracker
    from mlpx.workflow.training import Pruner

LARGEST_STACK = 256


@dataclass
class Sweep:
    folder: SweepFolder
    record: Record
    datasets: Datasets = field(default_factory=Datasets)
    stop: threading.Event = field(default_factory=threading.Event)
    resumed: bool = False
    settle: bool = False  # Whether trials take the devices that there are for those that are not.

    @classmethod
    def new(cls, path: Path, base: Config, hydra_overrides: list[str], **more: Any) -> "Sweep":
        record = {"started": now(), "directory": str(Path.cwd()), "hydra": hydra_overrides}
        return cls(SweepFolder(path), record | {"config": to_tree(base), "trials": [], **more})

    @classmethod
    def open(cls, path: Path) -> "Sweep":
        folder = SweepFolder(path)
        return cls(folder, folder.record(), resumed=True, settle=True)

    @property
    def base(self) -> Config:
        return from_tree(self.record["config"])

    def add(self, configs: Sequence[Config], overrides: Sequence[Flat]) -> list[int]:
        """Each trial is stored as its differences from the sweep's config."""
        base, trials = to_flat(self.base), self.record["trials"]
        for config, typed in zip(configs, overrides, strict=True):
            changes = {key: value for key, value in to_flat(config).items() if value != base[key]}
            trials.append({"overrides": typed, "changes": changes, "choices": config.choices})
        return list(range(len(trials) - len(configs), len(trials)))

    def config(self, number: int) -> Config:
        trial = self.record["trials"][number]
        typed = sorted({*self.record["config"]["typed"], *trial["overrides"]} - set(GROUPS))
        settings = (
            flatten(self.record["config"]) | trial["changes"] | self.record.get("changes", {})
        )
        config = build(settings, trial["choices"], typed)
        return anchored(config, self.record["directory"])

    def status(self, number: int) -> str:
        folder = self.folder.trial(number)
        return folder.record()["status"] if folder.exists() else "missing"

    def statuses(self) -> list[str]:
        return [self.status(number) for number in range(len(self.record["trials"]))]

    def unfinished(self) -> list[int]:
        return [number for number, status in enumerate(self.statuses()) if status not in ENDED]

    def check(self, config: Config) -> Record:
        """Refuse a config that could not train, or give the record that it would start with."""
        with loading_jax():
            data = self.datasets.get(config)
        from mlpx.workflow.tracker import Tracker

        return Tracker(config, data, self.folder.trial(0), settle=self.settle).record

    def tracker(self, number: int) -> "Tracker":
        from mlpx.workflow.tracker import Tracker

        config, folder = self.config(number), self.folder.trial(number)
        return Tracker(
            config,
            self.datasets.get(config),
            folder,
            settle=self.settle,
            watch=[self.record["metric"]] if "search" in self.record else [],
        )

    def batches(self, numbers: Sequence[int]) -> tuple[list[list[int]], int]:
        """Check the trials. Give those that train together, and how many batches run at once."""
        with loading_jax():
            self.datasets.get(self.config(numbers[0]))
        from mlpx.workflow.plan import memory_of, training_bytes
        from mlpx.workflow.training import stacks

        alike: dict[object, list[list[int]]] = {}
        workers = cores()
        for number in numbers:
            tracker = self.tracker(number)
            self._check_data(number, tracker.record["data"])
            config, plan = tracker.config, tracker.plan
            fit = max(
                int(memory_of(tracker.devices) / 2 / training_bytes(tracker.program, plan)), 1
            )
            size = min(config.sweep.workers or LARGEST_STACK, fit)
            # Rows that come in blocks come in an order of the trial's own.
            size = size if stacks(tracker) and not plan.block_batches else 1
            shared = stacks(tracker) or len(tracker.devices.all) > 1
            workers = 1 if shared else min(config.sweep.workers or workers, fit)
            key = prepared_key(config), tracker.program, plan.batch_size, tracker.devices
            batches = alike.setdefault(key, [[]])
            if len(batches[-1]) >= size:
                batches.append([])
            batches[-1].append(number)
        return [batch for batches in alike.values() for batch in batches], workers

    def _check_data(self, number: int, data: Record) -> None:
        """All the trials that were given one file must see the same bytes, wherever it now is."""
        given = flatten(self.record["config"]) | self.record["trials"][number]["changes"]
        name = " ".join(str(given[key]) for key in ("dataset.name", *PATH_KEYS))
        known = self.record.setdefault("fingerprints", {})
        if data["path"] and known.setdefault(name, data["fingerprint"]) != data["fingerprint"]:
            raise UsageError(f"{data['path']} is not the data that trial {number} was to train on.")

    def run(
        self, batches: list[list[int]], workers: int, prune: "Pruner | None" = None
    ) -> Iterator[Event]:
        """Train the batches on `workers` threads, and yield their events as they happen."""
        events: SimpleQueue[Event | None] = SimpleQueue()
        threads, fail_fast = (
            max(cores() // min(workers, len(batches)), 1),
            self.base.sweep.fail_fast,
        )

        def work(numbers: list[int]) -> None:
            try:
                if self.stop.is_set():
                    return
                for event in self._train(numbers, threads, prune):
                    if fail_fast and event.record["status"] in ("failed", "diverged"):
                        self.stop.set()
                    events.put(event)
            finally:
                events.put(None)

        with ThreadPoolExecutor(workers) as pool:
            jobs = [pool.submit(work, batch) for batch in batches]
            try:
                for _ in jobs:
                    yield from iter(events.get, None)
            except BaseException:
                self.stop.set()
                raise
        for job in jobs:
            job.result()

    def _train(self, numbers: list[int], threads: int, prune: "Pruner | None") -> Iterator[Event]:
        from mlpx.workflow.training import train

        with ExitStack() as locks:
            trials = []
            for number in numbers:
                try:
                    tracker = self.tracker(number)
                    locks.enter_context(tracker.folder.locked())
                    tracker.restore()
                    trials.append(tracker)
                except (MlpxError, MemoryError) as error:
                    record = {"status": "failed", "error": str(error)}
                    yield Event("ended", self.folder.trial(number), record)
            if trials:
                yield from train(trials, self.stop, threads=threads, prune=prune)
