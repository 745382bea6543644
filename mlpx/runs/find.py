"""Finds runs and sweeps, by path or as `latest`, and snapshots as RUN@STEP."""

from collections.abc import Callable, Iterator
from pathlib import Path

from mlpx.config.paths import user_path
from mlpx.errors import UsageError, listed, nearest
from mlpx.runs.files import DamagedError
from mlpx.runs.folder import ForeignError, RunFolder, SweepFolder
from mlpx.runs.snapshots import SnapshotFolder

OUTPUTS = Path("outputs")


def folders_under(path: Path) -> Iterator[RunFolder | SweepFolder]:
    """Yield the run or sweep at `path`, or else all those below it."""
    for folder in (RunFolder(path), SweepFolder(path)):
        if folder.exists():
            yield folder
            return
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        if child.is_dir() and not child.is_symlink():
            yield from folders_under(child)


def find_folder(
    name: str | Path, warn: Callable[[list[str]], None] = lambda _: None
) -> RunFolder | SweepFolder:
    path = user_path(name)
    run, at, step = str(name).rpartition("@")
    if at and step.isdecimal() and not path.exists():
        return _snapshot(find_folder(run, warn), int(step))
    if name == "latest":
        found = {}
        for each in folders_under(OUTPUTS):
            try:
                found[each.record()["started"]] = each
            except DamagedError as error:
                warn([] if isinstance(error, ForeignError) else [f"left out: {error}"])
        if not found:
            raise UsageError(
                f"there is no run under {OUTPUTS.absolute()}.", "Start one: mlpx train"
            )
        return found[max(found)]
    for folder in (RunFolder(path), SweepFolder(path)):
        if folder.exists():
            return folder
    if path.exists():
        raise UsageError(f"{path} is not the folder of a run: it has no {RunFolder.RECORD}.")
    neighbours = [str(p) for p in path.parent.iterdir()] if path.parent.is_dir() else []
    raise UsageError(f"there is no run {path}.{nearest(str(path), [*neighbours, 'latest'])}")


def _snapshot(folder: RunFolder | SweepFolder, step: int) -> SnapshotFolder:
    if isinstance(folder, SweepFolder):
        raise UsageError(
            f"{folder.path} is a sweep, and a snapshot belongs to one trial.",
            f"Name it, as in: {folder.trial(0).path}@{step}",
        )
    if step not in (steps := folder.snapshot_steps()):
        raise UsageError(
            f"{folder.path} has no snapshot at step {step}.",
            f"It has: {listed(steps, 60)}"
            if steps
            else "To keep some, train with trainer.snapshot_every.",
        )
    return SnapshotFolder(folder.path, step=step)
