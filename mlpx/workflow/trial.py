"""One run, from its config to its folder."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlpx.config.schema import Config
from mlpx.data.prepare import prepare
from mlpx.data.sources import load_source
from mlpx.errors import UsageError
from mlpx.report.events import Event
from mlpx.runs.folder import RunFolder
from mlpx.workflow.runtime import cores, loading_jax, stop_on_signals

if TYPE_CHECKING:
    from mlpx.workflow.tracker import Tracker


def plan_trial(config: Config, folder: RunFolder, *, resumed: bool = False) -> "Tracker":
    """Load, split, fit the encoder, encode, and size the model. Nothing is written."""
    if config.dataset.folds and config.dataset.fold is None:
        raise UsageError(
            "dataset.folds is a sweep over the folds.", "Add -m, or choose one: dataset.fold=0"
        )
    with loading_jax():
        source = load_source(config.dataset, config.task.name)
        data = prepare(source, config)  # Chooses the task, splits, fits the encoder, encodes.
    from mlpx.workflow.tracker import Tracker

    return Tracker(config, data, folder, settle=resumed)


def run_trial(config: Config, folder: RunFolder, *, resumed: bool = False) -> Iterator[Event]:
    """Train, save and score; from the folder's checkpoint if `resumed`."""
    if not resumed:
        folder.check_free()
    tracker = plan_trial(config, folder, resumed=resumed)
    from mlpx.workflow.training import train

    with folder.locked(), stop_on_signals(stop := threading.Event()):
        if not resumed:
            folder.check_free()  # Again, now that no other process can take it.
        tracker.restore()  # From the folder's checkpoint, if it has one.
        yield from train([tracker], stop, threads=cores())  # Trains, saves and scores.
