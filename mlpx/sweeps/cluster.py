"""Hands a sweep's trials to the workers of a Dask cluster, and stores the folders that come back.

The client reads and encodes the data, so the workers need none of its files.
"""

import json
import logging
import math
import secrets
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from mlpx.comparison.gate import configured_checks, gate_of
from mlpx.comparison.paired import Sample
from mlpx.config.paths import is_inside
from mlpx.config.schema import Config
from mlpx.config.settings import to_flat, user_code
from mlpx.console import print_note
from mlpx.errors import MlpxError, RunError, UsageError, import_extra
from mlpx.host import Host
from mlpx.plugins import given_part
from mlpx.records import RunRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.untrusted import cluster_receipt
from mlpx.runs.user_modules import module_files
from mlpx.sweeps.cluster_worker import Batch, Code, Files, Outcome, Trial, files_of, train_batch
from mlpx.sweeps.pool import Pool
from mlpx.sweeps.stacks import data_key
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.provenance import against_parent, origin_of
from mlpx.training.training_data import TrainingData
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
                "Start one with `dask scheduler`. For a local cluster, give no address.",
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


class Sent(NamedTuple):
    """A batch that a worker has."""

    future: Any
    group: int
    configs: dict[int, Config]
    locks: ExitStack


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
                f"the cluster does not answer: {error}", "Then resume the sweep."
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

        waiting, sent = [deque(group) for group in groups], dict[str, Sent]()
        sizes, losses = dict[tuple[str, int], int](), dict[int, int]()
        stop, told = Flag(f"mlpx-{secrets.token_hex(8)}", self._client), False
        try:
            while sent or (any(waiting) and not pool.stop.is_set()):
                if time.monotonic() > self._counted + CENSUS_SECONDS:
                    self.take_census()
                if pool.stop.is_set() and not told:
                    told = stop.set() is None
                idle = [] if pool.stop.is_set() else [w for w in self._threads if w not in sent]
                for position, worker in enumerate(idle):
                    if not (left := sum(map(len, waiting))):
                        break
                    group = next(n for n, numbers in enumerate(waiting) if numbers)
                    fair = math.ceil(left / (len(sent) + len(idle) - position))
                    size = min(sizes.get((worker, group), self._threads[worker]), fair)
                    numbers = [
                        waiting[group].popleft() for _ in range(min(size, len(waiting[group])))
                    ]
                    if batch := (yield from self._send(pool, worker, group, numbers, stop.name)):
                        sent[worker] = batch
                back = [w for w in sent if sent[w].future.done() or w not in self._threads]
                for worker in back:
                    batch = sent.pop(worker)
                    with batch.locks:
                        if outcome := _outcome(batch.future):
                            yield from _receive(pool, batch, outcome)
                            rounds = BATCH_SECONDS / outcome.seconds * len(batch.configs)
                            sizes[worker, batch.group] = max(int(rounds), outcome.at_once)
                            continue
                    self._counted = 0
                    print_note(f"lost the worker at {worker}; its trials go to another")
                    for number in batch.configs:
                        losses[number] = losses.get(number, 0) + 1
                        if losses[number] < MAX_LOSSES:
                            waiting[batch.group].appendleft(number)
                        else:
                            yield pool.refusal(
                                number, RunError(f"{MAX_LOSSES} workers died on it.")
                            )
                time.sleep(0 if back else POLL_SECONDS)
        finally:
            for batch in sent.values():
                batch.locks.close()

    def _send(
        self, pool: Pool, worker: str, group: int, numbers: list[int], stop_name: str
    ) -> Generator[Refusal, None, Sent | None]:
        import cloudpickle

        locks, experiments, trials = ExitStack(), dict[int, Experiment](), {}
        for number in numbers:
            try:
                experiment, folder = pool.experiment(number), pool.folder(number)
                locks.enter_context(folder.locked())
                trials[number], experiments[number] = _trial(experiment, folder), experiment
            except (MlpxError, MemoryError) as error:
                yield pool.refusal(number, error)
        if not trials:
            locks.close()
            return None
        first = next(iter(experiments.values()))
        code = self._share(tuple(user_code(first.config)), lambda: _code(first.config))
        data = self._share(data_key(first), lambda: _pickled_data(first.data))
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


def _code(config: Config) -> Code:
    import cloudpickle

    paths = (each.partition("=")[2] for each in user_code(config))
    objects = {path: part for path in paths if (part := given_part(path))}
    return Code(module_files(config), cloudpickle.dumps(objects))


def _pickled_data(data: TrainingData) -> bytes:
    import cloudpickle

    _ = data.trained_row_arrays  # These are hashed here, as the key must not leave this machine.
    return cloudpickle.dumps(data)


def _trial(experiment: Experiment, folder: RunFolder) -> Trial:
    return Trial(
        replace(experiment.config, parent=None),
        [variant.name for variant in experiment.variants],
        experiment.initial_states() if experiment.initial_states else None,
        files_of(folder) if folder.exists() else {},
    )


def _outcome(future: Any) -> Outcome | None:
    """Return a batch's outcome, or None if its worker or its data has been lost."""
    from distributed import KilledWorker

    try:
        if future.done():
            return future.result(CONNECT_SECONDS * 60)
    except (KilledWorker, CancelledError, TimeoutError):
        pass
    except Exception as error:
        raise RunError(f"a worker failed: {type(error).__name__}: {error}") from error
    future.cancel()
    return None


def _receive(pool: Pool, batch: Sent, outcome: Outcome) -> Iterator[Event | Refusal]:
    def replayed(folder: RunFolder, record: RunRecord) -> Generator[Event, None, None]:
        yield Event("started", folder, record)
        yield Event("ended", folder, record)

    for number, reason in outcome.refusals.items():
        yield pool.refusal(number, RunError(reason))
    for number, returned in outcome.folders.items():
        try:
            record = _store(pool, pool.folder(number), batch.configs[number], returned)
        except MlpxError as error:
            yield pool.refusal(number, error)
            continue
        events = replayed(pool.folder(number), record)
        for event in pool.tracking.follow(events) if pool.tracking else events:
            if pool.fail_fast and event.went_wrong:
                pool.stop.set()
            yield event


def _store(pool: Pool, folder: RunFolder, config: Config, returned: Files) -> RunRecord:
    """Write a trial's folder. Its record comes last, with what only this machine knows."""
    record = json.loads(returned.pop(folder.RECORD))
    for name in filter(is_inside, returned):
        with files.writing(folder.path):
            (folder.path / name).parent.mkdir(exist_ok=True)
        files.write_bytes(folder.path / name, returned[name])
    before = folder.record() if folder.exists() else None
    record |= origin_of(config, pool.cache, before)
    if config.parent and not before:
        record["warnings"] += against_parent(config.parent, record)[1]
    if config.trainer.baseline and record["status"] == "finished":
        sample = Sample.stored(record, folder.stored_predictions(record))
        record["gate"] = gate_of(configured_checks([sample], to_flat(config)))
    folder.write_record(record)
    return record
