"""What `train` and `resume` share for a single run: start or continue it, and show its end."""

from pathlib import Path

from mlpx.commands.arguments import typed
from mlpx.config.metrics import check_requirements
from mlpx.config.schema import Config
from mlpx.config.settings import Flat, changed, to_flat
from mlpx.errors import INTERRUPTED, RunError
from mlpx.report import summary
from mlpx.report.live import watch_run
from mlpx.report.sketches import loss_curves
from mlpx.report.text import say, tell
from mlpx.runs.folder import ENDED, Record, RunFolder
from mlpx.workflow.earlier import check_same_config, earlier_config
from mlpx.workflow.trial import run_trial


def start_run(config: Config, path: Path, *, resume: bool) -> int:
    folder = RunFolder(path)
    if resume and folder.exists():
        check_same_config(path, earlier_config(folder.record()), config)
        return _continue(folder, config, extended=False)
    return _close(folder, watch_run(run_trial(config, folder)))


def resume_run(folder: RunFolder, changes: Flat) -> int:
    record = folder.record()
    config = changed(earlier_config(record), changes)
    before, now = record["config"]["trainer"], to_flat(config)
    extended = any(before[key] != now[f"trainer.{key}"] for key in ("epochs", "patience"))
    return _continue(folder, config, extended=extended)


def _continue(folder: RunFolder, config: Config, *, extended: bool) -> int:
    record = folder.record()
    if record["status"] == "diverged" or (record["status"] in ENDED and not extended):
        tell(f"{folder.path} has already {record['status']}.")
        return _close(folder, record)
    with folder.locked():
        pass  # Refuses a second resume now, before the data is loaded.
    return _close(folder, watch_run(run_trial(config, folder, resumed=True)))


def _close(folder: RunFolder, record: Record) -> int:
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
