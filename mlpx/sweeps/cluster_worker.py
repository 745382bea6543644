"""What a Dask worker does with a batch of trials. It has none of the client's files."""

import functools
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mlpx.config.schema import Config
from mlpx.engine.state import State, forget_user_code
from mlpx.errors import MlpxError
from mlpx.host import Host
from mlpx.plugins import OBJECTS
from mlpx.runs.folder import RunFolder
from mlpx.sweeps.pool import Pool
from mlpx.sweeps.stacks import ALONE, in_batches, limits_of
from mlpx.training.cache import DataCache
from mlpx.training.checks import check_memory
from mlpx.training.events import Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.fit import Pruner
from mlpx.training.plan import Widths, plan
from mlpx.training.training_data import TrainingData

Files = dict[str, bytes]  # By their paths within a folder.
POLL_SECONDS = 0.5
# A process holds one version of a user's module, so it trains one client's batch at a time.
_busy = threading.Lock()


class Code(NamedTuple):
    """The user's code. Like the data, it travels once to each worker."""

    modules: Files
    # Each module's plain global values, which a program may have set since it imported the module.
    values: dict[str, dict[str, Any]]
    objects: bytes  # The parts that were given as objects, pickled.


class Trial(NamedTuple):
    """A trial that the client has prepared."""

    config: Config
    variants: Widths
    states: list[list[State]] | None  # The weights that a fine-tuned trial starts from.
    files: Files  # Its folder, if it is resumed.


@dataclass
class Batch:
    """Trials that share their data and their compiled programs."""

    trials: dict[int, Trial]
    host: Host
    fail_fast: bool
    prune: Pruner | None
    extra_metrics: Sequence[str]
    stop_name: str  # That of the cluster's event by which the client asks to save and stop.


@dataclass
class Outcome:
    """What comes back for a batch."""

    folders: dict[int, Files] = field(default_factory=dict)
    refusals: dict[int, str] = field(default_factory=dict)
    seconds: float = 0
    at_once: int = 1  # How many such trials this worker can train side by side.


def train_batch(code: Code, data: bytes, pickled: bytes) -> Outcome:
    """The task. The data and the batch are pickles that cannot be opened without the code."""
    from distributed import get_worker

    with _busy, tempfile.TemporaryDirectory() as scratch:
        _MODULES.use(code)
        batch, worker = pickle.loads(pickled), get_worker()
        batch.host.set_up_jax()
        task, over, stop = worker.get_current_task(), threading.Event(), threading.Event()
        threading.Thread(target=_watch, args=(worker, task, batch.stop_name, over, stop)).start()
        try:
            return _train(batch, _opened(data), Path(scratch), stop, worker.state.nthreads)
        finally:
            over.set()


def _train(
    batch: Batch, data: TrainingData, scratch: Path, stop: threading.Event, threads: int
) -> Outcome:
    started, outcome = time.perf_counter(), Outcome()

    def folder(number: int) -> RunFolder:
        return RunFolder(scratch / str(number), number)

    @functools.cache
    def experiment(number: int) -> Experiment:
        config, variants, states, _ = batch.trials[number]
        check_memory(planned := plan(config, data, stored=variants, resumed=True))
        return replace(planned, initial_states=(lambda: states) if states else None)

    limits = dict.fromkeys(batch.trials, ALONE)
    for number, trial in batch.trials.items():
        _write(folder(number).path, trial.files)
        with suppress(MlpxError):  # It is refused when its turn comes.
            limit, on_cpu = (
                limits_of(experiment(number)),
                experiment(number).devices.platform == "cpu",
            )
            # A machine's cores may be shared among several workers.
            limits[number] = (
                limit._replace(workers=min(limit.workers, threads)) if on_cpu else limit
            )
            outcome.at_once = limits[number].stack * limits[number].workers
    given = batch.fail_fast, batch.prune, batch.extra_metrics
    for event in Pool(folder, experiment, DataCache(), stop, *given).run(*in_batches(limits)):
        if isinstance(event, Refusal):
            outcome.refusals[event.folder.number] = event.error
        elif event.type == "ended" and event.folder.exists():
            outcome.folders[event.folder.number] = files_of(event.folder)
        elif event.type == "ended":
            outcome.refusals[event.folder.number] = str(event.record["error"])
    outcome.seconds = time.perf_counter() - started
    return outcome


def files_of(folder: RunFolder) -> Files:
    """Read the files that training writes. The user's labels are not among them."""
    snapshots = map(folder.snapshot, folder.snapshot_steps())
    return {
        file.relative_to(folder.path).as_posix(): file.read_bytes()
        for file in (*folder.stored_files(), *snapshots)
        if file.exists() and file != folder.labels
    }


def _write(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _watch(worker: Any, task: str, name: str, over: threading.Event, stop: threading.Event) -> None:
    """Stop training if the client asks for that, or is gone."""
    from distributed.utils import sync

    with suppress(Exception):  # The scheduler may be gone too.
        while not over.wait(POLL_SECONDS):
            wanted = getattr(worker.state.tasks.get(task), "state", None) == "executing"
            if not wanted or sync(worker.loop, worker.scheduler.event_is_set, name=name):
                break
    stop.set()


@functools.lru_cache(maxsize=1)
def _opened(data: bytes) -> TrainingData:
    return pickle.loads(data)


class _UserModules:
    """An import hook that finds the client's modules before any that this machine has."""

    code: Code | None = None
    packages: frozenset[str] = frozenset()

    def use(self, code: Code) -> None:
        """Put this code in place of an earlier sweep's."""
        if code == self.code:
            return
        before, self._folder = self.packages, tempfile.TemporaryDirectory()
        _write(Path(self._folder.name), code.modules)
        self.packages = frozenset(Path(name).parts[0].removesuffix(".py") for name in code.modules)
        for name in [n for n in sys.modules if n.partition(".")[0] in before | self.packages]:
            del sys.modules[name]
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        forget_user_code()
        _opened.cache_clear()
        self.code = None  # Until all of it is in place.
        self._values = code.values
        OBJECTS.update(pickle.loads(code.objects))
        self.code = code

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.packages:
            return None
        spec = PathFinder.find_spec(name, path or [self._folder.name])
        if spec and spec.origin and name in self._values:
            spec.loader = _WithValues(name, spec.origin, self._values[name])
        return spec


class _WithValues(SourceFileLoader):
    """Runs a module, and then gives its globals the values that they have on the client."""

    def __init__(self, name: str, path: str, values: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._values = values

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).update(self._values)


_MODULES = _UserModules()
