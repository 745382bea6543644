"""One run, from its config to its folder."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlpx.config.schema import Config
from mlpx.data.prepare import prepare
from mlpx.data.sources import load_source
from mlpx.errors import UsageError
from mlpx.machine import cores
from mlpx.report.events import Event
from mlpx.runs.folder import RunFolder
from mlpx.workflow.earlier import earlier_encoder
from mlpx.workflow.jax_setup import loading_jax
from mlpx.workflow.signals import stop_on_signals

if TYPE_CHECKING:
    from mlpx.workflow.plan import Trial


def prepare_trial(config: Config, resumed: RunFolder | None = None) -> "Trial":
    """All that can be done, and refused, before anything is written."""
    if config.dataset.folds and config.dataset.fold is None:
        raise UsageError(
            "dataset.folds is a sweep over the folds.", "Add -m, or choose one: dataset.fold=0"
        )
    with loading_jax():
        source = load_source(config.dataset, config.task.name)
        encoder = earlier_encoder(resumed, source) if resumed and resumed.last.exists() else None
        data = prepare(source, config, encoder)  # Splits, fits an encoder if need be, encodes.
    from mlpx.workflow.plan import plan_trial

    return plan_trial(config, data, moved=bool(resumed))  # Finds the devices, and sizes the model.


def run_trial(config: Config, folder: RunFolder, *, resumed: bool = False) -> Iterator[Event]:
    """Train, save and score; from the folder's checkpoint if `resumed`."""
    if not resumed:
        folder.check_free()
    trial = prepare_trial(config, folder if resumed else None)
    from mlpx.workflow.tracker import Tracker
    from mlpx.workflow.training import train

    with folder.locked(), stop_on_signals(stop := threading.Event()):
        if not resumed:
            folder.check_free()  # Again, now that no other process can take it.
        tracker = Tracker(trial, folder)  # Takes up the folder's checkpoint, if it has one.
        yield from train([tracker], stop, threads=cores())  # Trains, saves and scores.
