"""One run from top to bottom: load, guess, split, encode, plan, and then `fit`."""

import threading
from collections.abc import Generator

from mlpx.config.schema import Config
from mlpx.data.split.make import make_split
from mlpx.data.split.subsets import with_label_noise
from mlpx.host import LIBRARY, Host
from mlpx.machine import cores
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run
from mlpx.training.cache import DataCache
from mlpx.training.checks import check_config, check_memory
from mlpx.training.events import Event
from mlpx.training.experiment import Experiment
from mlpx.training.finetune.experiment import finetuned_experiment
from mlpx.training.fit import fit
from mlpx.training.guesses import Guesses, make_guesses
from mlpx.training.hosts import check_hosts_agree
from mlpx.training.plan import plan
from mlpx.training.prepare import encode_parts, fit_encoder, fit_task
from mlpx.training.resume import resumed_experiment
from mlpx.training.text import with_text_scores
from mlpx.training.training_data import TrainingData
from mlpx.training.unused_settings import refuse_unused_settings
from mlpx.training.writer import RunWriter


def train(
    config: Config, folder: RunFolder, cache: DataCache, host: Host = LIBRARY, resume: bool = False
) -> Generator[Event, None, None]:
    """Train one run in its folder. With `resume`, continue from the checkpoint there."""
    host.will_use([config.trainer.device])
    experiment = build_experiment(
        config, cache, folder if resume else None, allow_other_devices=resume
    )
    if not resume:
        refuse_unused_settings([experiment])
    check_memory(experiment)
    check_hosts_agree(experiment, folder)
    cache.forget_dataset()  # From here on, only the encoded rows need memory.
    with folder.locked(), host.stopping_on_signals(stop := threading.Event()):
        if not resume:
            folder.claim()
        yield from fit([RunWriter(experiment, folder, cache)], stop, threads=cores())


def build_experiment(
    config: Config,
    cache: DataCache,
    folder: RunFolder | None = None,
    *,
    allow_other_devices: bool = False,
    like: RunFolder | None = None,
) -> Experiment:
    """Build a resumed, fine-tuned or new experiment. Nothing is written if it cannot run."""
    check_config(config)
    if folder and folder.exists() and folder.last.exists():
        return resumed_experiment(Run.open(folder), config, cache, allow_other_devices)
    if config.model.init_from:
        return finetuned_experiment(config, cache, allow_other_devices)
    data = cache.prepared(config, like, lambda: prepare(config, cache, like))
    return plan(config, data, allow_other_devices)


def prepare(config: Config, cache: DataCache, like: RunFolder | None = None) -> TrainingData:
    """Load, split and encode the data. A sweep's trial may reuse the guesses of the run `like`."""
    if like:
        run = Run.open(like)
        dataset, guesses = run.load_data(config, cache.load), Guesses.of(run)
    else:
        dataset, guesses = make_guesses(cache.dataset(config), config)
    split = make_split(dataset, guesses.task_type.strata, config)
    dataset = with_label_noise(dataset, split, guesses.task_type.strata, config.dataset)
    task = fit_task(guesses.task_type, dataset, split, config)
    dataset = with_text_scores(dataset, split, task, config)
    encoder = fit_encoder(dataset, split, task, config)
    return encode_parts(dataset, split, encoder, task, guesses, config)
