"""The checks on a folder that may have come from anyone: links, and overrides that run code."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mlpx.errors import UsageError
from mlpx.machine import cache_folder

# Beside a folder's own files: locks, drafts, copies, trials, and what Hydra and trackers write.
_WRITTEN = re.compile(r"\.(lock|mlflow.*|.*\.part|hydra|submitit)|after_epoch_.*|\d+|.*\.log")
_RESOURCES = (
    "timeout_min|nodes|tasks_per_node|(cpus|gpus|mem)_per_(task|node|gpu|cpu)|mem_gb|gres|name|"
    "partition|qos|account|comment|constraint|exclude|array_parallelism|signal_delay_s|"
    "max_num_timeout|stderr_to_stdout|workers"
)
_HARMLESS_OVERRIDE = re.compile(
    r"hydra/launcher=(mlpx|dask|basic|submitit_local|submitit_slurm)"
    rf"|hydra\.(job\.name|launcher\.({_RESOURCES}))=[\w.:,+@'\[\] -]*"
)
_HARMLESS_SEARCH_PATH = re.compile(r"file://[^$]*")  # Hydra imports a pkg://, and resolves a $.


def risky_overrides(arguments: Iterable[str]) -> list[str]:
    """Return the stored Hydra overrides that do more than name a launcher and its resources."""
    for_hydra = (each for each in arguments if each.lstrip("+~").startswith("hydra"))
    unknown = (each for each in for_hydra if not _HARMLESS_OVERRIDE.fullmatch(each))
    return [each for each in unknown if not _names_a_known_cluster(each)]


def cluster_receipt(address: str) -> Path:
    """Return a file that exists once this user has sent trials to that cluster."""
    return cache_folder("clusters") / hashlib.sha256(address.encode()).hexdigest()


def _names_a_known_cluster(override: str) -> bool:
    """A cluster gets the data, and its answers are pickles, so a folder alone cannot choose one."""
    key, _, address = override.partition("=")
    return key == "hydra.launcher.address" and cluster_receipt(address.strip("'\"")).exists()


def risky_search_paths(paths: Iterable[str]) -> list[str]:
    return [f"hydra.searchpath={p}" for p in paths if not _HARMLESS_SEARCH_PATH.fullmatch(p)]


def check_no_links(folder: Path, stored_names: Collection[str]) -> None:
    """Refuse to write into a folder where that could follow a link out of it."""
    entries = folder.iterdir() if folder.is_dir() else ()
    for entry in entries:
        if entry.name.lower() in stored_names or _WRITTEN.fullmatch(entry.name.lower()):
            for link in _links(entry):
                raise UsageError(
                    f"{link} is a link, so writing there could change a file elsewhere.",
                    "Delete the link, or put a copy of what it points to in its place.",
                )


def _links(path: Path) -> Iterator[Path]:
    if not path.is_symlink():
        for child in path.iterdir() if path.is_dir() else ():
            yield from _links(child)
    elif not path.name.startswith(".submission_file"):  # submitit leaves these behind.
        yield path
