"""One run from top to bottom: load, split, encode, build, train, save, score."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.data.split.split import partition
from mlpx.host import LIBRARY, Host
from mlpx.inference.own_rows import OwnRows
from mlpx.inference.predictor import with_loss
from mlpx.machine import cores
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import Line
from mlpx.training import checks, resume
from mlpx.training.cache import DataCache
from mlpx.training.events import Event
from mlpx.training.finetune import experiment as transfer
from mlpx.training.guesses import Decisions, decide, recall
from mlpx.training.networks import placed
from mlpx.training.plan import Trial, check_memory, plan_trial
from mlpx.training.prepare import Prepared, encode_parts, fit_features, fit_task
from mlpx.training.score import score
from mlpx.training.text import with_text_scores
from mlpx.training.unused_settings import refuse_idle_settings
from mlpx.training.writer import RunWriter, closing_on_error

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
            folder.claim()
        yield from train([RunWriter(trial, folder)], stop, threads=cores())


def prepare(
    config: Config,
    cache: DataCache,
    folder: RunFolder | None = None,
    *,
    moved: bool = False,
    elsewhere: bool = False,
    like: RunFolder | None = None,
) -> Trial:
    """Whatever can be refused is refused here, before anything is written.

    A run with a checkpoint in `folder` has all its data's decisions there. Another may take them
    from a run that it is to be `like`.
    """
    checks.check_config(config)
    kinds = None
    begun = folder and folder.exists() and folder.last.exists()
    if folder and begun:
        digest = resume.stored_digest(folder)
        data = cache.prepared(config, digest, lambda: resume.load_as_stored(folder, config, cache))
        kinds = folder.record()["model"]["kinds"] if config.model.init_from else None
    elif config.model.init_from:
        (earlier := cache.earlier(config.model.init_from)).check_fit(config)
        data = cache.prepared(config, None, lambda: transfer.load_like(earlier, config, cache))
        kinds = earlier.record["model"]["kinds"]
    else:
        data = cache.prepared(
            config, like, lambda: split_and_encode(_load(config, cache, like), config)
        )
    own = transfer.with_kinds(config, [kind["name"] for kind in kinds]) if kinds else config
    trial = replace(plan_trial(own, data, moved=moved), config=config)  # Builds the programs.
    if data.start:
        transfer.check_start(trial, data.start)
    checks.check_trial(trial)
    if not begun:
        checks.check_new_trial(trial)
    if not elsewhere:  # A cluster's node has memory of its own.
        check_memory(trial)
    return trial


def _load(config: Config, cache: DataCache, like: RunFolder | None) -> Decisions:
    if like:
        return recall(OwnRows.read(like, config, cache.load))
    checks.check_source(source := cache.source(config), config)
    return decide(source, config)


def split_and_encode(decisions: Decisions, config: Config) -> Prepared:
    split = partition(decisions.source, decisions.holdout, decisions.task_type.strata, config)
    task = fit_task(split, decisions.task_type, config)
    split = with_text_scores(split, task, config)
    encoder = fit_features(split, task, config)
    return encode_parts(split, encoder, with_loss(task), decisions, config)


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
        yield run.event("started")
    with placed(runs, threads) as networks:
        # A run may have been saved just as it was given up.
        saved = ((run, line) for run in runs if prune for line in run.folder.history()[-1:])
        pruned = {run for run, line in saved if prune and run.running and prune(run, line)}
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
