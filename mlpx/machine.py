"""What this process may use of its machine: cores, memory and a folder for caches."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    """The machine's memory, or the cap of this process's container or cluster job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            root = Path("/sys/fs/cgroup", controller)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):
                    limits.append(int((root / folder.relative_to("/") / name).read_text()))
    return min(limits)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("MLPX_CACHE") or user_cache_path("mlpx")) / name
