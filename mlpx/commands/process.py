"""The process-wide state that mlpx sets when it is the program: JAX's settings, and signals."""

import functools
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


class OwnProcess(Host):
    """The `mlpx` program."""

    def set_up_jax(self) -> None:
        set_up_jax()

    def will_use(self, devices: Collection[str]) -> None:
        """JAX would start every back end, and take most of a GPU's memory, even for CPU work."""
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
        cache.source(config)
    set_up_jax()
    return cache


@functools.cache
def set_up_jax() -> None:
    import flax.nnx  # noqa: F401
    import jax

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
        if "Timeout" in str(message):  # Another process has the lock. Each program would wait anew.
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
