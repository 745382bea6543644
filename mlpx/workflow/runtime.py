"""The process around the work: importing JAX, its compilation cache, cores and signals."""

import functools
import os
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlpx.data.store import cache_folder

CACHE_BYTES = 2**28
CACHE_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def loading_jax() -> Iterator[None]:
    """Import JAX on another thread while the block, which must not need it, reads data."""
    loader = threading.Thread(target=_try_load)
    loader.start()
    try:
        yield
    finally:
        loader.join()
    load_jax()


def _try_load() -> None:
    with suppress(Exception):  # It is raised again on the thread that can report it.
        load_jax()


@functools.cache
def load_jax() -> None:
    import jax

    import mlpx.learn.loop  # noqa: F401

    # Each epoch is waited for anyway, and handing it to another thread costs a small one a tenth.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    folder = cache_folder("compiled")
    if jax.config.values["jax_compilation_cache_dir"]:  # The user has a cache of their own.
        return
    with suppress(OSError):  # A home that cannot be written costs only the time to compile.
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _heal_cache(folder)


def _heal_cache(folder: Path) -> None:
    """JAX only warns of a damaged entry, and never replaces it. Once it is gone, JAX does."""
    show = warnings.showwarning

    def heal(message: Warning | str, *details: Any, **more: Any) -> None:
        trouble = re.match(CACHE_TROUBLE, str(message))
        if not trouble:
            return show(message, *details, **more)
        for entry in folder.glob(f"{trouble[2]}-*" if trouble[1] == "reading" else "jit_*"):
            with suppress(OSError):
                entry.unlink()
        return None

    warnings.filterwarnings("always", CACHE_TROUBLE)
    warnings.showwarning = heal


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Turn a first Ctrl-C or SIGTERM into a request to save and stop. A second stops at once."""

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {s: signal.signal(s, request) for s in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
