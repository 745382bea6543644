"""Gathers the runs that a command names: runs, sweeps, or folders of them."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mlpx.comparison.candidates import Entry, runs_in
from mlpx.comparison.ranking import Ranking, rank
from mlpx.comparison.where import matching
from mlpx.config.paths import user_path
from mlpx.console import warn
from mlpx.errors import UsageError
from mlpx.runs.find import OUTPUTS, find_folder, folders_under
from mlpx.runs.folder import RunFolder, SweepFolder

Folders = list[RunFolder | SweepFolder]
Find = Callable[[str], RunFolder | SweepFolder]


def folders_named(
    names: Iterable[str | Path], find: Find = find_folder, *, empty: bool = False
) -> Folders:
    """Return the runs and sweeps at or below these paths, or with none, below outputs/.

    With `empty`, a folder that holds no run is not an error.
    """
    folders = [] if (names := list(names)) else list(folders_under(OUTPUTS))
    for name in names:
        below = [] if name == "latest" else list(folders_under(user_path(name)))
        allowed = empty and name != "latest" and user_path(name).is_dir()
        folders += below if below or allowed else [find(str(name))]
    return folders


def runs_of(folders: Folders) -> list[Entry]:
    """Read each run once. Among several folders, one that cannot be read is left out."""
    runs: dict[str, Entry] = {}
    for folder in folders:
        try:
            runs |= {os.path.realpath(run.path): run for run in runs_in(folder)}
        except UsageError as error:
            if len(folders) == 1:
                raise
            warn([f"left out: {error}"])
    return list(runs.values())


def ranked(folders: Folders, where: Sequence[str], metric: str | None) -> list[Ranking]:
    """Rank the runs that meet the conditions, by default as their sweep was ranked."""
    if not (runs := runs_of(folders)):
        place = " ".join(str(each.path) for each in folders) or OUTPUTS.absolute()
        raise UsageError(f"there is no run under {place}.", "Start one: mlpx train")
    if not metric and len(folders) == 1 and isinstance(folders[0], SweepFolder):
        metric = folders[0].record()["metric"]
    return rank(matching(runs, where), metric)
