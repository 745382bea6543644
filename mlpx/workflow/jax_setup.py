"""Imports JAX beside other work, and gives it a compilation cache."""

import functools
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlpx.machine import cache_folder

CACHE_BYTES = 2**28
CACHE_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"


@contextmanager
def loading_jax() -> Iterator[None]:
    """Import JAX on another thread while the block, which must not need it, reads data."""
    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(load_jax)
        yield
    loading.result()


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
