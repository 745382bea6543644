"""The process-wide state that mlpx sets when it is the program: JAX's settings, and signals."""

import functools
import os
import re
import signal
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpx.host import Host
from mlpx.machine import cache_folder

if TYPE_CHECKING:
    from mlpx.config.schema import Config
    from mlpx.training.cache import DataCache

CACHE_BYTES = 2**28
CACHE_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"


class MainProcess(Host):
    """The host when mlpx is the program, which may change process-wide state."""

    def set_up_jax(self) -> None:
        set_up_jax()

    def will_use(self, devices: Collection[str]) -> None:
        """Limit JAX to the CPU if possible. It would otherwise start on a GPU too."""
        if set(devices) == {"cpu"}:
            import jax

            jax.config.update("jax_platforms", "cpu")

    @contextmanager
    def stopping_on_signals(self, stop: threading.Event) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM asks to save and stop. A second stops at once."""

        def request(*_: object) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            stop.set()

        before = {each: signal.signal(each, request) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def preloaded(config: "Config | None") -> "DataCache":
    """Read a config's data before JAX is imported, so that a bad file is refused sooner.

    The two must not overlap: NumPy's import can fail if two threads start it at once.
    """
    from mlpx.training.cache import DataCache

    cache = DataCache()
    # A user's loader may need JAX, and an earlier run decides how the data is read.
    if config and not (config.dataset.loader or config.model.init_from):
        cache.dataset(config)
    set_up_jax()
    return cache


@functools.cache
def set_up_jax() -> None:
    # JAX would take three quarters of a GPU's memory at once, and other runs would then fail.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    import flax.nnx  # noqa: F401
    import jax

    # Each epoch is awaited anyway, and asynchronous dispatch adds a tenth to a small one.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    folder = cache_folder("compiled")
    if jax.config.values["jax_compilation_cache_dir"]:  # The user has a cache of their own.
        return
    with suppress(OSError):  # If the cache cannot be written, the only cost is the time to compile.
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _heal_cache(folder)


def _heal_cache(folder: Path) -> None:
    """Delete damaged cache entries. JAX only warns about one, and never replaces it."""
    show = warnings.showwarning

    def heal(message: Warning | str, *details: Any, **more: Any) -> None:
        trouble = re.match(CACHE_TROUBLE, str(message))
        if not trouble:
            return show(message, *details, **more)
        # Another process holds the lock, and each compilation would wait for it.
        if "Timeout" in str(message):
            import jax
            from jax.experimental.compilation_cache.compilation_cache import reset_cache

            jax.config.update("jax_enable_compilation_cache", False)
            return reset_cache()
        for entry in folder.glob(f"{trouble[2]}-*" if trouble[1] == "reading" else "jit_*"):
            with suppress(OSError):
                entry.unlink()
        return None

    warnings.filterwarnings("always", CACHE_TROUBLE)
    warnings.showwarning = heal
