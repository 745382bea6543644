"""Hands a sweep's trials to the workers of a Dask cluster.

The client reads and encodes the data, so the workers need none of its files.
"""

import logging
import math
import secrets
import signal
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from mlpx.config.schema import Config
from mlpx.config.settings import user_code
from mlpx.console import print_note
from mlpx.errors import MlpxError, RunError, UsageError, import_extra
from mlpx.host import Host
from mlpx.runs.untrusted import cluster_receipt
from mlpx.sweeps.cluster_files import code_of, pickled_data, receive, trial_of
from mlpx.sweeps.cluster_worker import Batch, Outcome, train_batch
from mlpx.sweeps.pool import Pool
from mlpx.sweeps.stacks import data_key
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.version import __version__

CONNECT_SECONDS, POLL_SECONDS, CENSUS_SECONDS = 5, 0.02, 1
# Quick trials are sent in batches that take about this long. It is all that a lost worker wastes
# beyond its trials in progress.
BATCH_SECONDS = 2
MAX_LOSSES = 3  # A trial that has been on this many lost workers is taken to be the cause.
# This runs on a worker whose mlpx may be absent or different, so it is text and not a function.
VERSION_PROBE = (
    "__import__('importlib.util').util.find_spec('mlpx') and __import__('mlpx').__version__"
)


@contextmanager
def connected(host: Host, address: str | None, workers: int | None) -> Iterator["Cluster"]:
    """Connect to a scheduler or, with no address, start a cluster that listens on loopback only."""
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        target = address or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(
                f"no Dask scheduler answers at {address}: {error}",
                "Start one with `dask scheduler`, or train here with hydra/launcher=mlpx",
            ) from None
        stack.enter_context(client)
        if address:
            with suppress(OSError):
                cluster_receipt(address).parent.mkdir(parents=True, exist_ok=True)
                cluster_receipt(address).touch()
        else:  # Ctrl-C reaches the workers too, but they must live to save their trials.
            client.run(lambda: bool(signal.signal(signal.SIGINT, signal.SIG_IGN)))
        cluster = Cluster(client, host)
        cluster.take_census()
        yield cluster


@dataclass
class Sent:
    """A batch that a worker has."""

    future: Any
    group: int
    configs: dict[int, Config]
    locks: ExitStack
    download: Future[Outcome] | None = None

    def is_back(self, downloads: Executor) -> bool:
        """Fetch the outcome in a thread. If its worker dies meanwhile, Dask waits for ever."""
        if self.download is None and self.future.done():
            self.download = downloads.submit(self.future.result)
        return self.download is not None and self.download.done()

    def outcome(self) -> Outcome | None:
        """Return the outcome, or None if the worker or its data has been lost."""
        from distributed import KilledWorker

        try:
            if self.download and self.download.done():
                return self.download.result()
        except (KilledWorker, CancelledError):
            pass
        except Exception as error:
            raise RunError(f"a worker failed: {type(error).__name__}: {error}") from error
        return None

    def close(self) -> None:
        self.locks.close()
        with suppress(Exception):  # The scheduler may be gone.
            if not (self.download and self.download.done()):
                self.future.cancel()


@dataclass
class Work:
    """The trials that wait for a worker, in groups that share a program."""

    waiting: list[deque[int]]
    sizes: dict[tuple[str, int], int] = field(default_factory=dict)  # By worker and group.
    losses: Counter[int] = field(default_factory=Counter)

    @property
    def left(self) -> int:
        return sum(map(len, self.waiting))

    def take(self, worker: str, threads: int, workers: int) -> tuple[int, list[int]]:
        """Return a group, and the next batch of it. No worker gets more than its share."""
        group, numbers = next((n, each) for n, each in enumerate(self.waiting) if each)
        share = math.ceil(self.left / workers)
        size = min(self.sizes.get((worker, group), threads), share, len(numbers))
        size = 1 if self.losses[numbers[0]] else size  # It may be what ends its workers.
        return group, [numbers.popleft() for _ in range(size)]


class Cluster:
    """A connection to a Dask cluster. Each worker has one batch at a time."""

    def __init__(self, client: Any, host: Host) -> None:
        self._client, self._host = client, host
        self._threads: dict[str, int] = {}  # By each worker's address.
        self._counted = -math.inf
        self._shared: dict[Hashable, Any] = {}

    def take_census(self) -> None:
        """Learn which workers there are now, and refuse any that has another mlpx."""
        try:
            threads = self._client.nthreads()
            new = list(threads.keys() - self._threads.keys())
            found = new and self._client.run(
                eval, VERSION_PROBE, {}, workers=new, on_error="ignore"
            )
        except Exception as error:  # Dask has many, for a connection that is lost.
            raise RunError(
                f"the cluster does not answer: {error}",
                "Start it again, and then go on with: mlpx resume FOLDER",
            ) from None
        for address, version in (found or {}).items():
            if version != __version__:
                raise UsageError(
                    f"the worker at {address} has {f'mlpx {version}' if version else 'no mlpx'}, "
                    f"and this machine has {__version__}.",
                    "Install the same version on every worker, and start them again.",
                )
        if not threads and (self._threads or self._counted < 0):
            print_note("waiting for the cluster to have a worker")
        self._threads = {a: n for a, n in threads.items() if a not in new or a in found}
        self._counted = time.monotonic()

    def run(self, pool: Pool, groups: list[list[int]]) -> Iterator[Event | Refusal]:
        """Train groups of trials that share a program. Yield each one's events when it is back."""
        from distributed import Event as Flag

        work, sent = Work([deque(group) for group in groups]), dict[str, Sent]()
        stop, told = Flag(f"mlpx-{secrets.token_hex(8)}", self._client), False
        downloads = ThreadPoolExecutor()
        try:
            while sent or (work.left and not pool.stop.is_set()):
                if time.monotonic() > self._counted + CENSUS_SECONDS:
                    self.take_census()
                if pool.stop.is_set() and not told:
                    stop.set()
                    told = True
                for worker in [each for each in self._threads if each not in sent]:
                    if work.left and not told:
                        taken = work.take(worker, self._threads[worker], len(self._threads))
                        if batch := (yield from self._send(pool, worker, *taken, stop.name)):
                            sent[worker] = batch
                back = [w for w in sent if sent[w].is_back(downloads) or w not in self._threads]
                for worker in back:
                    with closing(sent.pop(worker)) as batch:
                        yield from self._settle(pool, work, worker, batch)
                time.sleep(0 if back else POLL_SECONDS)
        finally:
            for batch in sent.values():
                batch.close()
            downloads.shutdown(wait=False)

    def _settle(
        self, pool: Pool, work: Work, worker: str, batch: Sent
    ) -> Iterator[Event | Refusal]:
        if outcome := batch.outcome():
            yield from receive(pool, batch.configs, outcome)
            quick = int(BATCH_SECONDS / outcome.seconds * len(batch.configs))
            work.sizes[worker, batch.group] = max(quick, outcome.at_once)
            return
        self.take_census()
        print_note(f"lost the worker at {worker}; its trials go to another")
        work.losses.update(batch.configs.keys())
        for number in batch.configs:
            if work.losses[number] < MAX_LOSSES:
                work.waiting[batch.group].appendleft(number)
            else:
                yield pool.refusal(
                    number, RunError(f"{MAX_LOSSES} workers died while they trained it.")
                )

    def _send(
        self, pool: Pool, worker: str, group: int, numbers: list[int], stop_name: str
    ) -> Generator[Refusal, None, Sent | None]:
        import cloudpickle

        locks, experiments, trials = ExitStack(), dict[int, Experiment](), {}
        for number in numbers:
            try:
                experiment, folder = pool.experiment(number), pool.folder(number)
                locks.enter_context(folder.locked())
                trials[number], experiments[number] = trial_of(experiment, folder), experiment
            except (MlpxError, MemoryError) as error:
                yield pool.refusal(number, error)
        if not trials:
            locks.close()
            return None
        first = next(iter(experiments.values()))
        code = self._share(tuple(user_code(first.config)), lambda: code_of(first.config))
        data = self._share(data_key(first), lambda: pickled_data(first.data))
        batch = Batch(trials, self._host, pool.fail_fast, pool.prune, pool.extra_metrics, stop_name)
        given = code, data, cloudpickle.dumps(batch)
        future = self._client.submit(train_batch, *given, workers=[worker], pure=False)
        return Sent(future, group, {n: each.config for n, each in experiments.items()}, locks)

    def _share(self, key: Hashable, make: Callable[[], object]) -> Any:
        """Put something on the cluster, unless it is there. Its last holder may have been lost."""
        future = self._shared.get(key)
        if future is None or future.status != "finished":
            [future] = self._client.scatter([make()], hash=False)
            self._shared[key] = future
        return future
