"""One run from top to bottom: load, split, encode, build, train, save, score."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.host import LIBRARY, Host
from mlpx.inference.predictor import with_loss
from mlpx.machine import cores
from mlpx.report.events import Event
from mlpx.run import checks, resume, transfer
from mlpx.run.cache import DataCache
from mlpx.run.effects import refuse_idle_settings
from mlpx.run.folds import partition
from mlpx.run.networks import placed
from mlpx.run.plan import Trial, check_memory, plan_trial
from mlpx.run.prepared import Prepared, Stored, encode_parts, fit_features, fit_task
from mlpx.run.scoring import score
from mlpx.run.text import with_text_scores
from mlpx.run.writer import RunWriter, closing_on_error
from mlpx.storage import files
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import Line
from mlpx.tasks.choice import choose_task

# Given a run and its newest epoch, says whether a search should give it up.
Pruner = Callable[[RunWriter, Line], bool]


def train_run(
    config: Config,
    folder: RunFolder,
    cache: DataCache,
    host: Host = LIBRARY,
    *,
    resumed: bool = False,
) -> Iterator[Event]:
    """Train one run in its folder, from the checkpoint there if it is `resumed`."""
    host.will_use([config.trainer.device])
    trial = prepare(config, cache, folder if resumed else None, moved=resumed)
    if not resumed:
        refuse_idle_settings([trial])
    cache.forget_source()  # From here on, only the encoded rows need memory.
    with folder.locked(), host.stopping_on_signals(stop := threading.Event()):
        if not resumed:
            folder.check_free()
        yield from train([RunWriter(trial, folder)], stop, threads=cores())


def prepare(
    config: Config,
    cache: DataCache,
    folder: RunFolder | None = None,
    *,
    moved: bool = False,
    elsewhere: bool = False,
) -> Trial:
    """Whatever can be refused is refused here, before anything is written."""
    checks.check_config(config)
    stored = resume.stored_encoder(folder, config) if folder else None
    if config.model.init_from:
        trial = _plan_from_earlier(config, cache, stored, moved)
    else:
        data = cache.prepared(config, stored, lambda: load_split_encode(config, cache, stored))
        trial = plan_trial(config, data, moved=moved)  # Builds the networks' programs.
    checks.check_trial(trial)
    if not elsewhere:  # A cluster's node has memory of its own.
        check_memory(trial)
    return trial


def _plan_from_earlier(
    config: Config, cache: DataCache, stored: Stored | None, moved: bool
) -> Trial:
    """Once the run has a checkpoint, its own folder holds all that it needs."""
    if stored:
        data = cache.prepared(config, stored, lambda: load_split_encode(config, cache, stored))
        record = stored.folder.record()
    else:
        (earlier := cache.earlier(config.model.init_from or "")).check_fit(config)
        data = cache.prepared(config, None, lambda: transfer.load_like(earlier, config, cache))
        record = earlier.record
    kinds = [kind["name"] for kind in record["model"]["kinds"]]
    trial = replace(
        plan_trial(transfer.with_kinds(config, kinds), data, moved=moved), config=config
    )
    if data.start:
        transfer.check_start(trial, data.start)
    return trial


def load_split_encode(config: Config, cache: DataCache, stored: Stored | None) -> Prepared:
    """A run with a checkpoint keeps the encoder and the task that are `stored` beside it."""
    source = cache.source(config, stored.encoder.layout if stored else None)
    if stored:
        stored.folder.check_data(source.fingerprint)
    else:
        checks.check_source(source, config)
    task_type, reason = choose_task(source, stored.task.name if stored else config.task.name)
    learnt = stored.learnt if stored else None
    split = partition(source, task_type, config, learnt.barred if learnt else None)
    task = stored.task if stored else fit_task(split, task_type, config)
    split = with_text_scores(split, task, config, stored.encoder if stored else None)
    encoder = stored.encoder if stored else fit_features(split, task, config)
    return encode_parts(split, encoder, with_loss(task), reason, config, learnt)


def train(
    runs: Sequence[RunWriter], stop: threading.Event, *, threads: int, prune: Pruner | None = None
) -> Iterator[Event]:
    """Train, save and score runs that share their data and program. Their folders are locked."""
    yield from closing_on_error(runs, _train(runs, stop, threads, prune))


def _train(
    runs: Sequence[RunWriter], stop: threading.Event, threads: int, prune: Pruner | None
) -> Iterator[Event]:
    for run in runs:
        with run.failing_alone():
            run.begin()
            files.write_arrays(run.folder.learnt, run.trial.data.learnt.to_arrays())
        yield run.event("started")
    with placed(runs, threads) as networks:
        pruned: set[RunWriter] = set()
        while runs := [run for run in runs if run.running]:
            stopping = stop.is_set()
            for run in runs:
                ending = run.reason_to_end() or ("pruning" if run in pruned else None)
                with run.failing_alone():
                    if ending or stopping or run.save_is_due:
                        run.save(networks.states(run))
                    if ending:
                        run.finish(ending, *score(run.trial, run.progress, run.record))
                    elif stopping:
                        run.end("interrupted")
                if not run.running:
                    yield run.event("ended")
            for run, epochs, seconds in networks.train_epoch([run for run in runs if run.running]):
                line = None
                with run.failing_alone():
                    line = run.add_epoch(epochs, seconds)
                yield run.event("epoch", line)
                if line and prune and prune(run, line):
                    pruned.add(run)
