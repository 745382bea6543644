"""The resources that this process may use: cores, memory, libraries and a cache folder."""

import functools
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from mlpx.version import __version__

# Linux lists the limits of a container or a cluster job in these places.
PROCESS_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Count the cores that this process may run on, capped by any CPU quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        limits += [math.ceil(quota / period) for quota, period in _cgroup_limits(*files)]
    return min(limit or 1 for limit in limits)


def memory_bytes() -> int:
    """The machine's memory, or the cap of this process's container or cluster job."""
    import psutil

    caps = [*_cgroup_limits("memory.max"), *_cgroup_limits("memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(cap for (cap,) in caps)])


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each cgroup of this process and its ancestors.

    In cgroups version 1 each controller has its own tree. In version 2 they share one.
    """
    lines = []
    with suppress(OSError):
        lines = PROCESS_CGROUPS.read_text("utf-8", "surrogateescape").splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and names[0].partition(".")[0] not in controllers.split(","):
            continue
        cgroup = PurePosixPath(group.lstrip("/"))
        for folder in (CGROUPS / controllers / each for each in (cgroup, *cgroup.parents)):
            with suppress(OSError, ValueError):  # An unlimited cgroup has "max", -1 or no file.
                numbers = [int(n) for name in names for n in (folder / name).read_bytes().split()]
                if min(numbers) > 0:
                    yield numbers


@functools.cache
def versions() -> dict[str, str]:
    """The versions of the software that decides a run's numbers."""
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("jax", "flax", "optax", "numpy")}
    return {"mlpx": __version__, "python": platform.python_version(), **libraries}


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("MLPX_CACHE") or user_cache_path("mlpx")) / name
