"""What `train` and `resume` share for a single run: start or continue it, and show its end."""

from collections.abc import Iterator
from pathlib import Path

from mlpx.commands.arguments import typed
from mlpx.config.metrics import check_requirements
from mlpx.config.schema import DEVICE_KEYS, Config
from mlpx.config.settings import Flat, changed
from mlpx.errors import INTERRUPTED, RunError
from mlpx.report import summary
from mlpx.report.events import Event
from mlpx.report.live import watch_run
from mlpx.report.sketches import loss_curves
from mlpx.report.text import say, tell, warn
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import ENDED, RunRecord
from mlpx.workflow.earlier import check_same_config, earlier_config, find_data_again
from mlpx.workflow.trial import run_trial


def start_run(config: Config, path: Path, *, resume: bool, base: RunFolder | None) -> int:
    folder = RunFolder(path)
    if resume and folder.exists():
        check_same_config(path, earlier_config(folder), config)
        return _continue(folder, config, extended=False, check_data=True)
    events = run_trial(config, folder)
    return _close(folder, watch_run(_compared(events, base) if base else events))


def resume_run(folder: RunFolder, changes: Flat) -> int:
    before = earlier_config(folder)
    config = changed(before, changes)
    if changes.keys() & DEVICE_KEYS:
        from mlpx.learn.devices import find_devices

        find_devices(config.trainer.device, changes.get("trainer.devices", 1))
    now, then = config.trainer, before.trainer
    extended = now.epochs != then.epochs or now.patience != then.patience
    return _continue(folder, config, extended=extended, check_data=config.dataset != before.dataset)


def _continue(folder: RunFolder, config: Config, *, extended: bool, check_data: bool) -> int:
    record = folder.record()
    if record["status"] == "diverged" or (record["status"] in ENDED and not extended):
        if check_data:
            find_data_again(folder, config)
        tell(f"{folder.path} has already {record['status']}.")
        return _close(folder, record)
    with folder.locked():
        pass  # Refuses a second resume now, before the data is loaded.
    return _close(folder, watch_run(run_trial(config, folder, resumed=True)))


def _compared(events: Iterator[Event], base: RunFolder) -> Iterator[Event]:
    """Say why a run will not repeat the one that it starts from."""
    first, before = next(events), base.record()
    data, old = first.record["data"], before["data"]
    if data["path"] and data["path"] == old["path"] and data["fingerprint"] != old["fingerprint"]:
        warn([f"the data has changed since {base.path} was trained, so the result will differ."])
    if before["extended"]:
        warn([f"{base.path} was extended, and a run planned for all its epochs may differ."])
    yield first
    yield from events


def _close(folder: RunFolder, record: RunRecord) -> int:
    path = typed(folder.path)
    if record["status"] == "interrupted":
        tell(summary.outcome(record), f"next     mlpx resume {path}")
        return INTERRUPTED
    if record["status"] != "finished":
        raise RunError(record["error"], f"The log: {folder.log}")
    say(*loss_curves(folder.history()), *summary.closing(record), f"folder   {folder.path}")
    say(f"next     mlpx {f'predict {path} FILE' if record['columns'] else f'report {path}'}")
    check_requirements(record["config"]["trainer"]["require"], record["test"])
    return 0
